// Package speculate is the drafting half of speculative decoding: it proposes draft tokens, and decides how many to verify.
//
// It can change only speed. Whoever verifies keeps a draft token only if it is the token that the sampler draws anyway.
package speculate

import "time"

// Drafter proposes draft tokens for one text.
type Drafter interface {
	// Propose returns a likely next token, and a grade below [Grades] that is higher for a surer draft token. The first known
	// tokens of the text are the same in every later call, and the others are earlier draft tokens.
	Propose(text []int32, known int) (token int32, grade int, ok bool)
	Close()
}

// Grades is how many there are.
const Grades = 6

// priors are how often each grade is taken to be right, until the text itself shows.
var priors = [Grades]float64{0.2, 0.3, 0.45, 0.6, 0.75, 0.9}

// Pacer drafts for one text, as far as that pays.
type Pacer struct {
	Drafter
	Now func() time.Time

	right, tried [Grades]float64 // recent draft tokens
	grades       []int           // of the last draft, with the draft tokens that were not offered
	text         []int32         // and its tokens
	known        int
	effort       time.Duration // of one draft token
	rest, rested int           // steps to go without a draft token, as they have not paid
}

// odds is how often a grade has lately been right.
func (p *Pacer) odds(grade int) float64 {
	const weight = 4 // of the prior, in draft tokens
	return (p.right[grade] + weight*priors[grade]) / (p.tried[grade] + weight)
}

// learn marks the last draft against what the text has become.
func (p *Pacer) learn(text []int32) {
	const memory = 0.96
	for i, grade := range p.grades[:min(len(p.grades), len(text)-p.known)] {
		p.right[grade], p.tried[grade] = p.right[grade]*memory, p.tried[grade]*memory+1
		if text[p.known+i] != p.text[p.known+i] {
			break
		}
		p.right[grade]++
	}
	p.grades, p.text, p.known = p.grades[:0], append(p.text[:p.known], text[p.known:]...), len(text)
}

// Draft returns the draft tokens, up to most, that promise the most tokens for their time. cost is the time of a step with n
// draft tokens, which are all right with the given odds. The result is valid until the next call.
func (p *Pacer) Draft(text []int32, most int, cost func(n int, odds float64) time.Duration) []int32 {
	if p.learn(text); p.rest > 0 || most < 1 {
		p.rest = max(p.rest-1, 0)
		return nil
	}
	plain := cost(0, 1)
	dear := func() bool { return p.effort > plain/50 }
	rate := func(tokens float64, n int, odds float64) float64 {
		return tokens / float64(cost(n, odds)+time.Duration(n)*p.effort)
	}
	best, bestRate, tokens, odds := 0, 1/float64(plain), 1.0, 1.0
	for n := 1; n <= most; n++ {
		start := p.Now()
		token, grade, ok := p.Propose(p.text, p.known)
		// A first draft token may also have had to catch up with the text.
		if took := p.Now().Sub(start); n > 1 && p.effort == 0 {
			p.effort = took
		} else if n > 1 || took < p.effort {
			p.effort += (took - p.effort) / 4
		}
		if !ok {
			break
		}
		p.text, p.grades, odds = append(p.text, token), append(p.grades, grade), odds*p.odds(grade)
		if tokens += odds; rate(tokens, n, odds) > bestRate {
			best, bestRate = n, rate(tokens, n, odds)
		}
		// A wider step's cost can be level for a few tokens, so cheap draft tokens go on past the best so far.
		if hope := odds * p.odds(grade); hope < 0.05 || dear() && n < most && rate(tokens+hope, n+1, hope) < bestRate {
			break
		}
	}
	const longestRest = 64
	if best > 0 || !dear() {
		p.rested /= 2
	} else {
		p.rested = min(2*p.rested+1, longestRest)
		p.rest = p.rested
	}
	return p.text[p.known:][:best]
}
