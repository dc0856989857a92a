package gpu

import (
	"cmp"
	"context"
	"errors"

	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/runtime/internal/graph"
)

// checkChosen checks the kernels that one token, a few and a prompt would use. Each batch wants all the logits that it
// may, as the output's matrix often has a format of its own, and so its own variant for each number of rows.
func (d *gpu) checkChosen(ctx context.Context) error {
	for _, tokens := range []int{1, 2, d.Tokens} {
		n := min(tokens, d.Tokens)
		d.batch = &graph.Batch{
			Tokens: make([]int32, n), Positions: make([]int32, n), Runs: []graph.Run{{To: n}},
			Selected: make([]int32, min(n, d.Selected)), Greedy: true,
		}
		d.cutSpans()
		steps, err := d.steps()
		for _, s := range steps {
			err = cmp.Or(err, ctx.Err())
			if err == nil && s.Kernel != nil {
				err = d.check(s.Kernel)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkOverrides loads and checks every edit that may run. A bad edit of a crowned variant would otherwise pass for a
// stale crown. Any other failure is left for whoever crowns the variant.
func (d *gpu) checkOverrides(ctx context.Context) error {
	for _, e := range d.usable(d.entries) {
		if !d.Overrides.Has(string(d.driver.Info().Target.Language), e.Name()) {
			continue
		}
		k, err := d.emit(e)
		if err == nil && k.File != "" {
			err = d.check(k)
		}
		if errors.As(err, new(override.Error)) || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

// check compares a kernel with the interpreter, once.
func (l *library) check(k *hal.Kernel) error {
	if _, ok := l.checked[k]; !ok {
		l.checked[k] = hal.CheckAtStart(l.driver, k)
	}
	return l.checked[k]
}
