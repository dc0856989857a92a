package engine_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
)

func TestMain(m *testing.M) { testenv.OnCPU(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLlama(t *testing.T, o runtime.Options) (*runtime.Model, engine.Model) {
	t.Helper()
	return openTiny(t, "llama", o)
}

func openTiny(t *testing.T, arch string, o runtime.Options) (*runtime.Model, engine.Model) {
	t.Helper()
	o.Tune = "off"
	m, err := runtime.Open(t.Context(), "random:tiny-"+arch+":Q4_0", o)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m, m.Engine().Model
}

// start makes another engine for a model whose own stays idle, so that a test can first change its passes.
func start(t *testing.T, m engine.Model, o engine.Options) *engine.Client {
	e := engine.New(m, 1)
	t.Cleanup(func() { e.Stop(engine.ErrClosed) })
	c, err := e.Attach(o)
	must(t, err)
	return c
}

func randomTokens(random *rand.Rand, n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = 3 + random.Int32N(200)
	}
	return tokens
}

// A choice is its events, with all that may depend on the load taken out.
type choice struct {
	Events []engine.Event
	cached int
}

func (c choice) end() engine.End { return *c.Events[len(c.Events)-1].End }

func (c choice) tokens() (tokens []int32) {
	for _, e := range c.Events {
		if e.Token != engine.NoToken {
			tokens = append(tokens, e.Token)
		}
	}
	return tokens
}

func (c choice) text() (text string) {
	for _, e := range c.Events {
		text += e.Text
	}
	return text
}

func collect(reply *engine.Reply) (map[int]choice, error) {
	choices := map[int]choice{}
	for e, err := range reply.Events() {
		if err != nil {
			return choices, err
		}
		c := choices[e.Choice]
		if e.End != nil {
			c.cached = e.End.Cached
			e.End.Cached, e.End.Prefill, e.End.Decode, e.End.Drafted, e.End.Accepted = 0, 0, 0, 0, 0
		}
		c.Events = append(c.Events, e)
		choices[e.Choice] = c
	}
	return choices, nil
}

func submit(t *testing.T, e *engine.Client, r engine.Request) *engine.Reply {
	t.Helper()
	reply, err := e.Submit(t.Context(), r)
	must(t, err)
	return reply
}

func ask(t *testing.T, e *engine.Client, r engine.Request) map[int]choice {
	t.Helper()
	choices, err := collect(submit(t, e, r))
	must(t, err)
	return choices
}

// settled waits until the engine has nothing to do, and wants it to hold no page.
func settled(t *testing.T, e *engine.Client) engine.Stats {
	t.Helper()
	for s := e.Stats(); s.Running+s.Waiting > 0; s = e.Stats() {
		time.Sleep(time.Millisecond)
	}
	s := e.Stats()
	if s.Held != 0 {
		t.Errorf("%d pages are still held", s.Held)
	}
	return s
}
