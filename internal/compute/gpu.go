package compute

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/gpuplan"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
)

// GPU is a driver that models may be using too.
type GPU interface {
	Info() hal.Info
	// Turn calls do while nothing else uses the driver.
	Turn(do func(hal.Driver) error) error
	// Reserve counts so many more bytes of the device's memory as taken, or fewer, unless there is no room for them.
	Reserve(bytes int) error
}

// OnGPU returns the device that a GPU is.
func OnGPU(g GPU, owner Owner) *Device { return &Device{backend: gpu{g}, owner: owner} }

type gpu struct{ GPU }

func (g gpu) String() string { return fmt.Sprintf("%s (%s)", g.Info().Box.Device, g.Info().Box.Model) }

func (g gpu) space(k *ir.Kernel, sizes map[string]int) (Space, error) {
	return gpuplan.For(k, g.Info().Target, sizes)
}

func (g gpu) compile(k *Kernel, s codegen.Schedule, trace func(string, *ir.Kernel)) (*Program, error) {
	code, err := k.space.(*gpuplan.Space).Compile(s, trace)
	if err != nil {
		return nil, err
	}
	p := &Program{Variant: code.Variant, GPU: code}
	p.Hash = contract.Stamp(code.Hash, k.description)
	if len(code.Program.Body) == 0 {
		return p, nil
	}
	if err := g.Turn(func(driver hal.Driver) error { return load(driver, code) }); err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.description.Name, err)
	}
	return p, nil
}

// load has the driver compile a kernel now, by recording a step that is never run.
func load(driver hal.Driver, k *hal.Kernel) error {
	b, err := driver.Alloc(hal.Alignment, hal.OnDevice)
	if err != nil {
		return err
	}
	defer b.Close()
	ranges := slices.Repeat([]hal.Range{{Buffer: b, Size: hal.Alignment}}, len(k.Program.Arguments()))
	r, err := driver.Record([]hal.Step{{Kernel: k, Ranges: ranges, Params: make([]uint32, len(k.Program.Params)), Grid: [3]int{1, 1, 1}}}, false)
	if err == nil {
		r.Close()
	}
	return err
}

func (g gpu) run(k *Kernel, p *Program, c call, timed bool) (time.Duration, error) {
	steps, workspace := k.space.(*gpuplan.Space).Steps(p.GPU, c.params)
	if len(steps) == 0 {
		return 0, nil
	}
	if strings.HasPrefix(g.Info().Box.Model, "llvmpipe") && turns(p.GPU.Program.Body, steps[0].Params) > lavapipeTurns {
		return 0, fmt.Errorf("%v stops a thread's loops after %d turns, and these sizes take more: use the CPU, or smaller sizes", g, lavapipeTurns)
	}
	var ranges []hal.Range
	for _, b := range c.buffers {
		ranges = append(ranges, b.memory.(*gpuMemory).Range)
	}
	if workspace > 0 {
		m, err := g.alloc(workspace)
		if err != nil {
			return 0, fmt.Errorf("the scratch of all its workgroups: %w", err)
		}
		defer m.free()
		ranges = append(ranges, m.(*gpuMemory).Range)
	}
	for i := range steps {
		steps[i].Ranges = ranges
	}
	if !timed {
		return 0, g.Turn(func(driver hal.Driver) error { return hal.RunOnce(driver, steps, nil) })
	}
	var costs dispatch.Costs
	err := g.Turn(func(driver hal.Driver) error { return hal.RunOnce(driver, steps, &costs) })
	return costs.Total().Time, err
}

// lavapipeTurns is how often Mesa's driver for the CPU lets a thread test the conditions of its loops. It then leaves them
// early, and reports nothing.
const lavapipeTurns = 1<<16 - 1

// turns counts those tests in one run of a body. An extent that the parameters do not fix counts as its bound if that is
// small, as a stage's is, and otherwise as 1.
func turns(body []*ir.Node, params []uint32) (sum float64) {
	const small = 256
	for _, n := range body {
		if n.Op != ir.OpLoop {
			continue
		}
		extent, inner := 1, turns(n.Loop.Body, params)
		switch {
		case n.Loop.Kind == ir.Grid:
			return inner
		case n.Args[0].KnownToCaller():
			extent = max(n.Args[0].In(params), 0)
		case n.Args[0].Range.Max <= small:
			extent = int(n.Args[0].Range.Max)
		}
		sum += float64(extent)*(inner+1) + 1
	}
	return sum
}

func (g gpu) release(p *Program) {
	_ = g.Turn(func(driver hal.Driver) error {
		driver.Release(p.GPU)
		return nil
	})
}
