package kv

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

func TestTextsReadOnlyWhatTheirOwnPrefixWrote(t *testing.T) {
	for name, l := range layouts(14, 4) {
		t.Run(name, func(t *testing.T) { readOwnPrefixes(t, l) })
	}
}

func readOwnPrefixes(t *testing.T, l graph.Layout) {
	type job struct {
		*Text
		salt   int32
		tokens []int32
	}
	d, random := newDevice(l), rand.New(rand.NewPCG(1, 0))
	cache := New(l, d.copyState, nil)
	jobs, skipped, starved := make([]*job, 4), 0, 0
	for range 3000 {
		var b graph.Batch
		for i, j := range jobs {
			if j == nil {
				j = &job{salt: random.Int32N(2)}
				for range 1 + random.IntN(6) { // few kinds of page, so that texts often start alike
					j.tokens = append(j.tokens, slices.Repeat([]int32{random.Int32N(2)}, kernels.Page)...)
				}
				j.Text, j.tokens, jobs[i] = cache.NewText(string('a'+j.salt), len(j.tokens)), j.tokens[:len(j.tokens)-random.IntN(kernels.Page)], j
			}
			skipped += j.Skip(j.tokens)
			from := len(j.Tokens)
			to := min(from+j.Reach(1+random.IntN(pass)), len(j.tokens))
			if to == from || !j.MakeRoom(to) {
				starved++
				continue
			}
			j.Append(&b, j.tokens[from:to])
			d.run(t, &b, j.salt, j.Tokens)
		}
		for i, j := range jobs {
			if j.Publish(); len(j.Tokens) == len(j.tokens) || random.IntN(8) == 0 {
				j.Release()
				jobs[i] = nil
			}
		}
	}
	for _, j := range jobs {
		if j != nil {
			j.Release()
		}
	}
	if cache.Available() != l.Pages || len(cache.nodes) != cache.Kept() || skipped == 0 || starved == 0 {
		t.Errorf("%d pages are left and %d of %d nodes, after %d tokens were skipped and %d texts starved",
			cache.Available(), cache.Kept(), len(cache.nodes), skipped, starved)
	}
	if left := len(cache.states) + cache.saved.Len(); left != l.States {
		t.Errorf("%d of %d states are left", left, l.States)
	}
	for k := range cache.nodes {
		if k.parent != nil && cache.nodes[k.parent.key] != k.parent {
			t.Error("a page has outlived its parent")
		}
	}
}
