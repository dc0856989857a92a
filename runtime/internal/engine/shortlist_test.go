package engine_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/sample"
	"github.com/crown/crown/runtime/internal/graph"
)

// listing gives shortlists of random lengths, as a GPU does, and counts how often all logits are read.
type listing struct {
	engine.Results
	random  *rand.Rand
	fetches int
}

func (l *listing) Logits(row int) []float32 {
	l.fetches++
	return l.Results.Logits(row)
}

func (l *listing) Shortlist(row int) (tokens []int32, logits []float32) {
	all := l.Results.Logits(row)
	bar := slices.Sorted(slices.Values(all))[len(all)-1-l.random.IntN(150)]
	for token, x := range all {
		if x > bar {
			tokens, logits = append(tokens, int32(token)), append(logits, x)
		}
	}
	return tokens, logits
}

func TestShortlistsGiveTheTokensOfAllLogits(t *testing.T) {
	const length = 40
	_, whole := openLlama(t, runtime.Options{})
	_, short := openLlama(t, runtime.Options{})
	random, pass := rand.New(rand.NewPCG(1, 1)), short.Pass
	l := &listing{random: random}
	short.Pass = func(b *graph.Batch, read func(engine.Results)) error {
		return pass(b, func(r engine.Results) {
			l.Results = r
			read(l)
		})
	}
	many := func(bias float32) map[int32]float32 {
		all := map[int32]float32{}
		for _, token := range randomTokens(random, 60) {
			all[token] = bias
		}
		return all
	}
	want, got := start(t, whole, engine.Options{}), start(t, short, engine.Options{})
	for i, c := range []struct {
		name   string
		saves  bool
		change func(*engine.Request)
	}{
		{"the defaults", true, func(*engine.Request) {}},
		{"penalties", true, func(r *engine.Request) { r.Sampling.RepeatPenalty, r.Sampling.FrequencyPenalty = 1.3, 0.2 }},
		{"greedy with a penalty", true, func(r *engine.Request) { r.Sampling.Temperature, r.Sampling.PresencePenalty = 0, 2 }},
		{"a negative bias", true, func(r *engine.Request) { r.Bias = many(-0.5) }},
		{"a grammar", true, func(r *engine.Request) { r.Constraint = func() engine.Constraint { return new(parity) } }},
		{"a positive bias", false, func(r *engine.Request) { r.Bias = many(3) }},
		{"a reward", false, func(r *engine.Request) { r.Sampling.PresencePenalty = -3 }},
		{"no top-k", false, func(r *engine.Request) { r.Sampling.TopK = 0 }},
		{"no top-p", false, func(r *engine.Request) { r.Sampling.TopP = 1 }},
		{"scores", false, func(r *engine.Request) { r.Scores = true }},
	} {
		r := engine.Request{Prompt: randomTokens(random, 9), MaxTokens: length, IgnoreEnd: true, Sampling: sample.Defaults()}
		r.Sampling.Seed, l.fetches = uint64(i), 0
		c.change(&r)
		if got, want := ask(t, got, r)[0].tokens(), ask(t, want, r)[0].tokens(); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.name, got, want)
		}
		if saved := l.fetches < length; saved != c.saves {
			t.Errorf("%s: all logits were read %d times for %d tokens", c.name, l.fetches, length)
		}
	}
}
