package kv

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

const (
	window = 20
	pass   = 45 // the most tokens in a run
)

// layouts have two states for each sequence, and no more.
func layouts(pages, sequences int) map[string]graph.Layout {
	ring := graph.Layout{Pages: pages, States: 2 * sequences, RingPages: 2, Slack: 2*kernels.Page - (window - 1)}
	both := ring
	both.Recurrent = true
	return map[string]graph.Layout{"pages": {Pages: pages}, "ring": ring, "state": {Pages: pages, States: 2 * sequences, Recurrent: true}, "both": both}
}

// A device stores for each token a number that depends on all the tokens before, as keys and states do.
type device struct {
	graph.Layout
	pages, rings, states []int32
}

func newDevice(l graph.Layout) *device {
	return &device{l, make([]int32, l.Pages*kernels.Page), make([]int32, l.States*l.RingPages*kernels.Page), make([]int32, l.States)}
}

func (d *device) copyState(from, to int32) {
	if d.states[to] = 0; from != graph.NoState {
		n := int32(d.RingPages * kernels.Page)
		d.states[to] = d.states[from]
		copy(d.rings[to*n:][:n], d.rings[from*n:])
	}
}

// run writes the batch's last run, which ends a text, and then checks all that its tokens read.
func (d *device) run(t *testing.T, b *graph.Batch, salt int32, text []int32) {
	t.Helper()
	r, sums := b.Runs[len(b.Runs)-1], []int32{0}
	for _, token := range text {
		sums = append(sums, 31*sums[len(sums)-1]+token+salt+1)
	}
	first := len(text) - (r.To - r.From)
	for i := r.From; i < r.To; i++ {
		if d.pages[b.Slots[i]] = sums[b.Positions[i]+1]; d.RingPages > 0 {
			d.rings[b.RingSlots[i]] = sums[b.Positions[i]+1]
		}
	}
	for at := range text {
		slot := func(pages []int32) int { return int(pages[at/kernels.Page])*kernels.Page + at%kernels.Page }
		if d.pages[slot(r.Pages)] != sums[at+1] || d.RingPages > 0 && at > first-window && d.rings[slot(r.Ring)] != sums[at+1] {
			t.Fatalf("position %d holds another text's keys, for a run from %d", at, first)
		}
	}
	if d.Recurrent {
		if d.states[r.State] != sums[first] {
			t.Fatalf("a run from %d goes on from another state", first)
		}
		d.states[r.State] = sums[len(text)]
	}
}

func TestSequencesReadOnlyTheirOwnPast(t *testing.T) {
	const length, count = 6*kernels.Page + 1, 3
	for name, l := range layouts(count*graph.PagesFor(length), count) {
		t.Run(name, func(t *testing.T) {
			d, random := newDevice(l), rand.New(rand.NewPCG(1, 0))
			pool, exact, marked := New(l, d.copyState, nil), 0, 0
			sequences := []*Sequence{pool.NewSequence(length), pool.NewSequence(length), pool.NewSequence(length)}
			for range 2000 {
				var b graph.Batch
				held := 0
				for _, s := range sequences {
					before, mark := slices.Clone(s.Tokens), s.mark.length
					if n := random.IntN(length); n < len(before) || len(before) == length {
						switch s.Truncate(n); {
						case len(s.Tokens) == n:
							exact++
						case mark > 0 && mark <= n && len(s.Tokens) == mark:
							marked++
						case len(s.Tokens) > 0 || l.States == 0 || mark > 0 && mark <= n:
							t.Fatalf("cutting %d tokens to %d, with a mark at %d, left %d", len(before), n, mark, len(s.Tokens))
						}
					}
					if random.IntN(3) == 0 {
						s.Mark()
					}
					tokens := make([]int32, 1+random.IntN(min(length-len(s.Tokens), pass)))
					for i := range tokens {
						tokens[i] = random.Int32()
					}
					s.Append(&b, tokens)
					d.run(t, &b, 0, s.Tokens)
					held += graph.PagesFor(len(s.Tokens))
				}
				if held+len(pool.free) != l.Pages {
					t.Fatalf("%d pages are needed and %d free, of %d", held, len(pool.free), l.Pages)
				}
			}
			if exact < 100 && !l.Recurrent || marked < 100 && l.States > 0 {
				t.Errorf("%d cuts were exact, and %d went back to a mark", exact, marked)
			}
		})
	}
}
