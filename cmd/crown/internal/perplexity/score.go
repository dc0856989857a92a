package perplexity

import (
	"math"
	"slices"
)

// A score is one token's sample for each of a [Result]'s means.
type score struct{ loss, otherLoss, divergence, sameTop float64 }

// scoreOf compares a row of logits with the token that came, and with another model's row unless that is nil.
func scoreOf(row, other []float32, next int32) (s score) {
	top := likeliest(row)
	var total float64
	for _, x := range row {
		total += math.Exp(float64(x) - float64(row[top]))
	}
	norm := float64(row[top]) + math.Log(total)
	s.loss = norm - float64(row[next])
	if other == nil {
		return s
	}

	// With p the other's probabilities, the divergence is the sum of p * (other - otherNorm - (row - norm)).
	otherTop := likeliest(other)
	var otherTotal, gap float64
	for i, x := range other {
		weight := math.Exp(float64(x) - float64(other[otherTop]))
		otherTotal, gap = otherTotal+weight, gap+weight*(float64(x)-float64(row[i]))
	}
	otherNorm := float64(other[otherTop]) + math.Log(otherTotal)
	s.otherLoss, s.divergence = otherNorm-float64(other[next]), max(0, gap/otherTotal+(norm-otherNorm))
	if top == otherTop {
		s.sameTop = 1
	}
	return s
}

// likeliest takes a row as a model gives it, with no NaN.
func likeliest(row []float32) int { return slices.Index(row, slices.Max(row)) }

// A Mean is that of the samples so far.
type Mean struct {
	Count        int
	sum, squares float64
}

func (m *Mean) add(x float64) { m.Count, m.sum, m.squares = m.Count+1, m.sum+x, m.squares+x*x }

// Value returns the mean.
func (m Mean) Value() float64 { return m.sum / float64(m.Count) }

// Exp returns the perplexity that a mean loss stands for.
func (m Mean) Exp() float64 { return math.Exp(m.Value()) }

// StandardError returns the mean's standard error if the samples were independent, or 0 for one sample.
func (m Mean) StandardError() float64 {
	variance := max(0, m.squares/float64(m.Count)-m.Value()*m.Value())
	return math.Sqrt(variance / float64(max(1, m.Count-1)))
}
