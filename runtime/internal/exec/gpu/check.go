package gpu

import (
	"cmp"
	"context"
	"errors"
	"slices"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/runtime/internal/graph"
)

// checkChosen checks the kernels that one token, a few and a prompt would use. Each batch wants all the logits that it
// may, as the output's matrix often has a format of its own, and so its own variant for each number of rows.
func (d *gpu) checkChosen(ctx context.Context) error {
	for _, tokens := range append(slices.Clip(batchSizes), d.Tokens) {
		n := min(tokens, d.Tokens)
		d.batch = &graph.Batch{
			Tokens: make([]int32, n), Positions: make([]int32, n), Runs: []graph.Run{{To: n}},
			Selected: make([]int32, min(n, d.Selected)), Greedy: true, Stage: graph.EveryStage,
		}
		d.cutSpans()
		steps, err := d.steps(nil)
		for _, s := range steps {
			err = cmp.Or(err, ctx.Err(), d.checkSize(s))
			if err == nil && s.Kernel != nil {
				err = blameMatrixUnit(s.Kernel, d.check(s.Kernel))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// MatrixError is the failure of a kernel on the matrix unit. The device may still serve a placement that has NoMatrixUnit.
type MatrixError struct{ Err error }

func (e MatrixError) Error() string { return e.Err.Error() }
func (e MatrixError) Unwrap() error { return e.Err }

func blameMatrixUnit(k *hal.Kernel, err error) error {
	if err == nil || k.Program.Matrix.K == 0 || errors.Is(err, hal.ErrOutOfMemory) || errors.As(err, new(override.Error)) {
		return err
	}
	return MatrixError{err}
}

// checkOverrides loads and checks every edit that may run. A bad edit of a crowned variant would otherwise pass for a
// stale crown. Any other failure is left for whoever crowns the variant.
func (d *gpu) checkOverrides(ctx context.Context) error {
	for _, f := range d.Overrides.Files() {
		e, ok := d.candidate(f.Variant)
		if !ok || f.Language != string(d.target.Language) {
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

// candidate makes a variant a candidate of each of the model's tunables that has it, if any does.
func (d *gpu) candidate(name string) (e catalogue.Entry, ok bool) {
	for _, t := range d.tunables {
		if v, _, err := t.Variant(name); err == nil {
			e, ok = d.table.Recipe(v), true
		}
	}
	return e, ok
}

// check compares a kernel with the interpreter, once.
func (l *library) check(k *hal.Kernel) error {
	if _, ok := l.checked[k.Name]; !ok {
		l.checked[k.Name] = hal.CheckAtStart(l.driver, k)
	}
	return l.checked[k.Name]
}
