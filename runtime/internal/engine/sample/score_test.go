package sample

import (
	"math"
	"testing"
)

func TestScoresAreTheLogOfTheSoftmax(t *testing.T) {
	logits := []float32{1, float32(math.Inf(-1)), 3, float32(math.NaN()), 3, -2}
	total := math.Log(math.Exp(1) + 2*math.Exp(3) + math.Exp(-2))
	s := ScoreOf(logits, 5, 3)
	for i, o := range append(s.Top, s.Odds) {
		if want := []int32{2, 4, 0, 5}[i]; o.Token != want || math.Abs(float64(o.Logprob-logits[want])+total) > 1e-6 {
			t.Errorf("got %+v, want token %d", o, want)
		}
	}
	for _, token := range []int32{1, 3} {
		if s := ScoreOf(logits, token, 0); s.Logprob != Impossible || len(s.Top) != 0 {
			t.Errorf("got %+v", s)
		}
	}
}
