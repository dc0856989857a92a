package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpuplan"
)

type gpu struct {
	kernel   *compute.Kernel
	trial    *compute.Trial
	compiled []*Program
}

// OnDevice returns the bench for a call of a kernel that a device has compiled. The caller must close it.
func OnDevice(kernel *compute.Kernel, args []any) (b *Bench, err error) {
	trial, err := kernel.Trial(args...)
	if err != nil {
		return nil, err
	}
	serving, k := kernel.Serving(), kernel.Description()
	if serving != nil && serving.CPU != nil {
		if err := trial.Close(); err != nil {
			return nil, err
		}
		return OnCPU(serving.CPU, k, contract.Call{Buffers: trial.Before, Params: trial.Params})
	}
	trial.Before = poison(k, trial.Before)
	g := &gpu{kernel: kernel, trial: trial}
	if b, err = g.bench(); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return b, nil
}

func (g *gpu) bench() (*Bench, error) {
	k := g.kernel.Description()
	bounds, err := contract.Analyze(k)
	if err != nil {
		return nil, err
	}
	info, _ := g.kernel.Device().GPU()
	language := string(info.Target.Language)
	standard, err := g.Compile(language, g.kernel.Default())
	if err != nil {
		return nil, err
	}
	b := newBench(g, k, bounds, contract.Call{Buffers: g.trial.Before, Params: g.trial.Params})
	b.Box, b.Sets, b.BuiltIn = info.Box, []string{language}, []*Program{standard}
	return b, nil
}

func (g *gpu) Space(string) (compute.Space, error) {
	return g.kernel.Space(sizesOf(g.kernel.Description(), g.trial.Params))
}

func (g *gpu) Serves(string) bool { return true }

func (g *gpu) Suits(*Program) bool { return true }

func (g *gpu) Compile(language string, s codegen.Schedule) (*Program, error) {
	p, err := g.kernel.Compile(s, nil)
	if err != nil {
		return nil, err
	}
	p.Name, g.compiled = emit.VariantName(p.Kernel, language, s), append(g.compiled, p)
	return p, nil
}

func (g *gpu) Edit(ctx context.Context, folder *override.Set, p *Program) (*Program, *override.Taken, error) {
	code, found, err := folder.GPU(ctx, p.ISA, p.Name, p.GPU.Code)
	if err != nil {
		return nil, nil, err
	}
	if !found {
		return nil, nil, fmt.Errorf("the file of %s is not in this GPU's language", p.Name)
	}
	edit, shader := *p, *p.GPU
	shader.Code, shader.Hash = code, gpuplan.Hash(code)
	edit.GPU, edit.Hash = &shader, contract.Stamp(shader.Hash, g.kernel.Description())
	g.compiled = append(g.compiled, &edit)
	return &edit, folder.Taken(p.ISA, p.Name), nil
}

func (g *gpu) Install(p *Program) error { return g.kernel.Install(p) }

func (g *gpu) Close() error {
	serving := g.kernel.Serving()
	for _, p := range g.compiled {
		if serving != nil && p.Hash != serving.Hash {
			g.kernel.Discard(p)
		}
	}
	return g.trial.Close()
}

// try follows each buffer with poison, since a GPU has no guard pages.
func (g *gpu) try(p *Program, t verify.Trial) ([][]byte, error) {
	margin := irtest.Poison(1 << 10)
	var padded [][]byte
	for _, data := range t.Before {
		padded = append(padded, slices.Concat(data, margin))
	}
	got, err := g.kernel.Result(p, padded, t.Params)
	if err != nil {
		return nil, err
	}
	for i, data := range t.Before {
		if !slices.Equal(got[i][len(data):], margin) {
			return nil, fmt.Errorf("it writes outside %s", t.Kernel.Arguments()[i].Name)
		}
		got[i] = got[i][:len(data)]
	}
	return got, nil
}

func (g *gpu) result(p *Program, _ verify.Trial, _ int64) ([][]byte, error) { return g.trial.Result(p) }

func (g *gpu) compare(p *Program, t verify.Trial, got [][]byte) error {
	if err := verify.Near(p.GPU.Program, got, t.After); err != nil {
		return fmt.Errorf("%w (parameters %v)", err, t.Params)
	}
	return nil
}

func (g *gpu) reset() error {
	if len(updated(g.kernel.Description())) == 0 {
		return nil
	}
	return g.trial.Reset()
}

func (g *gpu) time(p *Program, _ int64, calls int) (total time.Duration, err error) {
	for ; calls > 0 && err == nil; calls-- {
		var took time.Duration
		took, err = g.trial.Time(p)
		total += took
	}
	return total, err
}
