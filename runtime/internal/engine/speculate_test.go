package engine_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/speculate"
	"github.com/crown/crown/runtime/internal/graph"
)

// A cheat has seen the replies, and is wrong at every seventh position.
type cheat struct{ texts [][]int32 }

func (c cheat) Propose(text []int32, _ int) (int32, int, bool) {
	for _, whole := range c.texts {
		if len(whole) > len(text) && slices.Equal(whole[:len(text)], text) && len(text)%7 != 0 {
			return whole[len(text)], speculate.Grades - 1, true
		}
	}
	return 9, speculate.Grades - 1, true
}

func (cheat) Close() {}

// Each pass is held up, so that the widest costs hardly more than the narrowest, and draft tokens pay on any box.
func TestDraftTokensChangeNoTokenAndNoScore(t *testing.T) {
	for _, arch := range []string{"llama", "gemma3", "qwen35"} {
		t.Run(arch, func(t *testing.T) {
			requests, c := mixed(rand.New(rand.NewPCG(3, 3)), 8), cheat{}
			o := runtime.Options{Context: 416, MicroBatch: 24, Parallel: 3, DraftMax: -1}
			plain := start(t, second(openTiny(t, arch, o)), engine.Options{Queue: 1})
			var want []map[int]choice
			for i, r := range requests {
				want = append(want, ask(t, plain, r))
				for _, reply := range want[i] {
					c.texts = append(c.texts, slices.Concat(r.Prompt, reply.tokens()))
				}
			}
			for _, parallel := range []int{1, 3} {
				_, m := openTiny(t, arch, o)
				pass := m.Pass
				m.Drafter, m.MaxDraft = func() speculate.Drafter { return c }, 15
				m.Pass = func(b *graph.Batch, read func(engine.Results)) error {
					time.Sleep(time.Millisecond)
					return pass(b, read)
				}
				e, replies := start(t, m, engine.Options{Parallel: parallel, Queue: 16}), []*engine.Reply(nil)
				for _, r := range requests {
					replies = append(replies, submit(t, e, r))
				}
				for i, reply := range replies {
					got, err := collect(reply)
					if diff := cmp.Diff(want[i], got, cmp.Transformer("events", func(c choice) []engine.Event { return c.Events })); diff != "" || err != nil {
						t.Errorf("request %d of %d at once: %v: %.2000s", i, parallel, err, diff)
					}
				}
				if s := settled(t, e); s.Accepted == 0 || s.Accepted == s.Drafted || plain.Stats().Drafted != 0 {
					t.Errorf("some draft tokens were to be right and some wrong: %+v", s)
				}
			}
		})
	}
}
