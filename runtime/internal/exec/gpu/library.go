package gpu

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/codegen/abi"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/graph"
)

// A library emits a device's kernels when they are first wanted.
type library struct {
	driver   hal.Driver
	target   catalogue.Target
	entries  []catalogue.Entry
	kernels  map[string]*hal.Kernel
	checked  map[string]error // by name, like those
	searched []string         // the names of the kernels that are no base, the oldest first
}

// target is what a placement's variants may count on.
func (dev *Device) target(p graph.Placement) catalogue.Target {
	t := dev.Info().Target
	if p.NoMatrixUnit {
		t.Matrix, t.ByteMatrices = ir.Shape{}, [2]ir.Shape{}
	}
	return t
}

func newLibrary(driver hal.Driver, t catalogue.Target, g *graph.Graph) *library {
	return &library{driver: driver, target: t, entries: t.Entries(formatsOf(g)...), kernels: map[string]*hal.Kernel{}, checked: map[string]error{}}
}

func formatsOf(g *graph.Graph) (formats []quant.Format) {
	for _, m := range g.Matrices() {
		if !slices.ContainsFunc(formats, func(f quant.Format) bool { return f.Name == m.Format.Name }) {
			formats = append(formats, m.Format)
		}
	}
	return formats
}

// Variants returns what a model may run on a device: the bases of its kernels' spaces, and the defaults for its matrices.
func Variants(t catalogue.Target, file *gguf.File) ([]catalogue.Entry, error) {
	m, err := arch.Load(file, 0)
	if err != nil {
		return nil, err
	}
	d := &gpu{Plan: m.LowerChains(graph.Placement{Tokens: sureTokens, Context: sureTokens}, math.MaxInt)}
	d.planAttention(t)
	all := d.usable(t, d.withChains(t, t.Entries(formatsOf(m.Graph)...)))
	for l, tokens := range d.eachLaunch(math.MaxInt) {
		k, rows, columns := l.matMul()
		entries := []catalogue.Entry{t.MatMul(k, dispatch.ClassOf(tokens), t.ShapeOf(rows, columns, tokens))}
		if k.Joint != nil {
			entries = append(entries, t.Plans(k)...)
		}
		for _, e := range entries {
			if !slices.ContainsFunc(all, func(other catalogue.Entry) bool { return other.Name() == e.Name() }) {
				all = append(all, e)
			}
		}
	}
	return all, nil
}

// usable returns the bases of what some batch, crown or pin may run.
func (d *gpu) usable(t catalogue.Target, entries []catalogue.Entry) (all []catalogue.Entry) {
	used := map[*kernels.Kernel]abi.Classes{kernels.Shortlist: abi.One, kernels.Gather: abi.One}
	for _, u := range d.Uses {
		if u.Kind == graph.ProjectExperts && u.Kernel.Name == "MatMul" {
			all = append(all, t.Experts(u.Kernel.Weights)...)
			used[kernels.Tally], used[kernels.Group] = u.Classes, u.Classes
		} else {
			used[u.Kernel] |= u.Classes
		}
	}
	used[kernels.MergeBatch], used[kernels.ConvolveBatch] = used[kernels.Merge], used[kernels.Convolve]
	all = append(all, d.deltas()...)
	for _, op := range d.Ops {
		if op.Kind == graph.Attend && op.Chain != nil && len(d.spanningOf(op).variants) > onMatrixUnit { // then the chain has no merge
			for _, l := range op.Chain.Links[1:] {
				used[l.Kernel()] |= abi.Many
			}
		}
	}
	for _, e := range entries {
		if classes := used[e.Kernel]; classes != 0 && (e.Races == 0 || e.Default != 0 || e.Races&classes != 0) {
			all = append(all, e)
		}
	}
	for _, s := range d.spans {
		all = append(all, s.variants...)
	}
	return all
}

// emit gives an overridden variant its file's code. It keeps its hash, so that crowns still match.
func (d *gpu) emit(e catalogue.Entry) (*hal.Kernel, error) {
	if k := d.kernels[e.Name()]; k != nil {
		return k, nil
	}
	k, err := hal.Emit(d.target, e)
	if err != nil {
		return nil, err
	}
	if k.Program.Workspace() > 0 { // which no pass allocates
		return nil, fmt.Errorf("variant %s needs more than the device's %d KiB of shared memory", k.Name, d.target.Scratch>>10)
	}
	code, ok, err := d.Overrides.GPU(context.Background(), k.ISA, k.Name, k.Code) // its tools take milliseconds
	if err != nil {
		return nil, err
	}
	if t := d.Overrides.Taken(k.ISA, k.Name); ok && t.Edited {
		k.Code, k.Generated, k.File = code, k.Code, t.Path
	}
	d.kernels[k.Name] = k
	if e.Tag != "" {
		d.searched = append(d.searched, k.Name)
	}
	return k, nil
}

// keptKernels bounds how many of a search's candidates stay compiled. That is several heats.
var keptKernels = 64

// sweep frees the older half of the searched kernels that serve nowhere, once there are too many. A driver shares compiled
// code among models, so all of them must record their passes again.
func (d *gpu) sweep() {
	idle := slices.DeleteFunc(slices.Clone(d.searched), func(name string) bool {
		return slices.ContainsFunc(d.tunables, func(t *dispatch.Tunable) bool { return t.Selected.Name == name })
	})
	if len(idle) <= keptKernels {
		return
	}
	d.device.forgetPasses()
	for _, name := range idle[:keptKernels/2] {
		d.driver.Release(d.kernels[name])
		delete(d.kernels, name)
	}
	d.searched = slices.DeleteFunc(d.searched, func(name string) bool { return d.kernels[name] == nil })
}
