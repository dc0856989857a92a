package speculate

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestLookupFollowsTheLongestMatch(t *testing.T) {
	for _, c := range []struct {
		text  string
		token byte
		grade int
	}{{"", 0, 0}, {"abcb", 0, 0}, {"abxab", 'x', 0}, {"abxabyab", 'y', 0}, {"cabxdabycab", 'x', 1}, {"aaaaaaaaaaaaaaaaaaaa", 'a', 5}} {
		text := []int32(c.text)
		if token, grade, ok := new(Lookup).Propose(text, len(text)); ok != (c.token != 0) || ok && (token != int32(c.token) || grade != c.grade) {
			t.Errorf("after %q got %q, grade %d, %v", c.text, token, grade, ok)
		}
	}
}

// An oracle knows the text, is right with some odds, and takes some time on a clock of its own.
type oracle struct {
	random *rand.Rand
	odds   float64
	effort time.Duration
	clock  time.Time
}

func (o *oracle) Propose(text []int32, _ int) (int32, int, bool) {
	if o.clock = o.clock.Add(o.effort); o.random.Float64() < o.odds {
		return int32(len(text)), 3, true
	}
	return -1, 3, true
}

func (*oracle) Close() {}

// The box is simulated: a step takes 10 ms, and each more token some more.
func TestThePacerGainsWhatItCanAndLosesLittle(t *testing.T) {
	const step, length = 10 * time.Millisecond, 3000
	for name, c := range map[string]struct {
		odds         float64
		effort, more time.Duration
		least        float64
	}{
		"good draft tokens":   {0.95, 0, step / 10, 3.5},
		"fair draft tokens":   {0.6, 0, step / 10, 1.6},
		"bad draft tokens":    {0.02, 0, step / 3, 0.98},
		"a box with no room":  {0.95, 0, step, 0.95},
		"a small draft model": {0.85, step / 10, step / 10, 1.9},
		"a large draft model": {0.6, step, step / 10, 0.95},
		"a wrong draft model": {0.02, step / 5, step / 10, 0.97},
	} {
		o := &oracle{random: rand.New(rand.NewPCG(1, 1)), odds: c.odds, effort: c.effort}
		p, costs, text := Pacer{Drafter: o, Now: func() time.Time { return o.clock }}, new(Costs), []int32{0}
		costs.Note(1, 0, step)
		for len(text) < length {
			drafts := p.Draft(text, 15, func(n int, _ float64) time.Duration { return costs.Of(1 + n) })
			took := step + time.Duration(len(drafts))*c.more
			costs.Note(1+len(drafts), len(drafts), took)
			for o.clock = o.clock.Add(took); len(drafts) > 0 && int(drafts[0]) == len(text); drafts = drafts[1:] {
				text = append(text, drafts[0])
			}
			text = append(text, int32(len(text)))
		}
		gain := float64(length*step) / float64(o.clock.Sub(time.Time{}))
		if t.Logf("%s: %.2f times the speed", name, gain); gain < c.least {
			t.Errorf("%s: want at least %.2f", name, c.least)
		}
	}
}
