package engine_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
)

func TestAFailedPassFailsOnlyItsRequests(t *testing.T) {
	for _, arch := range []string{"llama", "qwen35"} {
		r := engine.Request{Prompt: randomTokens(rand.New(rand.NewPCG(1, 2)), 100), MaxTokens: 4, IgnoreEnd: true, Scores: true}
		_, cold := openTiny(t, arch, runtime.Options{MicroBatch: 32})
		want := ask(t, start(t, cold, engine.Options{}), r)[0]

		_, m := openTiny(t, arch, runtime.Options{MicroBatch: 32})
		var passes atomic.Int32
		pass, failure := m.Pass, graph.PassError{Err: errors.New("no disk")}
		m.Pass = func(b *graph.Batch, read func(engine.Results)) error {
			if passes.Add(1) != 2 {
				return pass(b, read)
			}
			clear(b.Tokens) // so that its pages and its state are wrong
			return errors.Join(pass(b, func(engine.Results) {}), failure)
		}
		e := start(t, m, engine.Options{Parallel: 1, Queue: 1})
		failed, waiting := submit(t, e, r), submit(t, e, r)
		if _, err := collect(failed); !errors.Is(err, failure) {
			t.Errorf("%s: got the error %v", arch, err)
		}
		got, err := collect(waiting)
		if must(t, errors.Join(err, e.Err())); !reflect.DeepEqual(got[0].Events, want.Events) || got[0].cached != 32 {
			t.Errorf("%s: got %v with %d tokens cached, want %v with the first pass's 32", arch, got[0].tokens(), got[0].cached, want.tokens())
		}
		settled(t, e)
	}
}
