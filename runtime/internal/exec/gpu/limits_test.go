package gpu

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/graph"
)

// limited is a card with other limits.
type limited struct {
	card
	change func(*hal.Info)
}

func (l *limited) Info() hal.Info {
	info := l.card.Info()
	l.change(&info)
	return info
}

// tryPass plans a full pass of so many tokens.
func tryPass(g *graph.Graph, driver hal.Driver, tokens int) error {
	d := newGPU(Open(driver), g, graph.Placement{Tokens: tokens, Selected: 1, Context: tokens, Layout: g.Layout(1, 1, tokens, tokens)})
	if err := d.allocate(); err != nil {
		return err
	}
	d.batch = new(graph.Batch)
	kv.New(d.Layout, nil, nil).NewSequence(tokens).Append(d.batch, make([]int32, tokens))
	d.cutSpans()
	steps, err := d.steps(nil)
	for _, s := range steps {
		err = cmp.Or(err, d.checkSize(s))
	}
	return err
}

func TestAPassThatIsTooLargeSaysWhatWouldFit(t *testing.T) {
	for _, c := range []struct {
		model  string
		tokens int
		change func(*hal.Info)
		cause  string
	}{
		{llamas[0], 16384, func(*hal.Info) {}, ""},
		{llamas[1], 4096, func(*hal.Info) {}, ""},
		{llamas[1], 4096, func(i *hal.Info) { i.BindingBytes = 128 << 20 }, "bytes in one buffer"},
		{llamas[1], 4096, func(i *hal.Info) { i.Discrete = false }, "products in one call"},
		{llamas[0], 4096, func(i *hal.Info) { i.MaxGroups[0] = 4000 }, "workgroups along an axis"},
	} {
		g, driver := weightless(t, c.model), &limited{change: c.change}
		err := tryPass(g, driver, c.tokens)
		if c.cause != "" {
			tooMany, ok := errors.AsType[TokensError](err)
			if !ok || !strings.Contains(tooMany.Cause, c.cause) || tooMany.Most < 1024 {
				t.Errorf("%s: got %#v, want too many %s", c.model, err, c.cause)
				continue
			}
			for ok && tooMany.Most < c.tokens { // a later buffer or call may be larger still
				c.tokens = tooMany.Most
				err = tryPass(g, driver, c.tokens)
				tooMany, ok = errors.AsType[TokensError](err)
			}
		}
		if err != nil {
			t.Errorf("%s, %d tokens: %v", c.model, c.tokens, err)
		}
	}
}
