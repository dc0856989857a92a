package irtest

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Kernels returns every kernel, in each of [Formats].
func Kernels() []*kernels.Kernel { return kernels.All(entries()) }

// Find returns the kernel of a name and a format, or nil.
func Find(name, format string) *kernels.Kernel { return kernels.Find(name, format, entries()) }

func entries() (all []quant.Format) {
	for _, f := range Formats() {
		all = append(all, f.Format)
	}
	return all
}

// Draw returns arguments for a call of a kernel. They follow from its declaration: sizes are small and as ragged as the
// source's steps allow, no buffer is longer than its shape, and gaps and fresh outputs are poisoned. What a shape cannot
// say is in [draw.special].
func Draw(t T, k *kernels.Kernel, s *Source) Args {
	d := newDraw(t, k, s, Args{})
	d.complete()
	return d.args
}

// A draw fills in the arguments that are not there yet.
type draw struct {
	*Source
	t      T
	kernel *kernels.Kernel
	ir     *ir.Kernel
	args   Args
}

func newDraw(t T, k *kernels.Kernel, s *Source, args Args) *draw {
	return &draw{s, t, k, IR(t, k), args}
}

// IR builds a kernel that must be right.
func IR(t T, k *kernels.Kernel) *ir.Kernel {
	t.Helper()
	built, err := k.IR()
	if err != nil {
		t.Fatal(err)
	}
	return built
}

func (d *draw) complete() {
	d.special()
	d.params()
	read := map[*ir.Buffer]bool{}
	for n := range ir.Walk(d.ir.Body) {
		read[n.Buffer] = read[n.Buffer] || n.Op.Loads()
	}
	for _, buf := range d.ir.Arguments() {
		switch layout := buf.Layout; {
		case d.args[buf.Name] != nil:
		case !read[buf]:
			d.args[buf.Name] = Poison(layout.Bytes(d.params()))
		case layout.Limit != nil:
			d.indexes(buf.Name, layout.Limit.In(d.params()))
		case layout.Elem == ir.F32:
			d.normal(buf.Name, 1)
		default:
			d.fill(buf.Name, func(int) float64 { return d.integer(layout.Range) })
		}
	}
}

// run interprets another kernel on these arguments and on what else it needs, and keeps what that writes.
func (d *draw) run(k *kernels.Kernel) {
	other := newDraw(d.t, k, d.Source, d.args)
	other.complete()
	maps.Copy(d.args, Run(d.t, other.ir, d.args))
}

// set gives an argument a value, unless it has one.
func (d *draw) set(name string, value any) {
	if d.args[name] == nil {
		d.args[name] = value
	}
}

// size draws a parameter from 1 to most, and goes on to the first value that suits the steps of the axes that it decides.
func (d *draw) size(name string, most int) int {
	if d.args[name] != nil {
		return d.args.Int(name)
	}
	index, params := slices.IndexFunc(d.ir.Params, func(p ir.Param) bool { return p.Name == name }), make([]uint32, len(d.ir.Params))
	decided := ir.Dependents(d.ir.Body, func(n *ir.Node) bool { return n.Op == ir.OpParam && int(n.Imm) == index })
	others := ir.Dependents(d.ir.Body, func(n *ir.Node) bool { return n.Op == ir.OpParam && int(n.Imm) != index })
	loops := slices.DeleteFunc(slices.Collect(ir.Walk(d.ir.Body)), func(n *ir.Node) bool {
		return n.Op != ir.OpLoop || !decided[n.Args[0]] || others[n.Args[0]] || !n.Args[0].KnownToCaller()
	})
	unsuited := func(n *ir.Node) bool {
		extent, step := n.Args[0].In(params), max(d.Steps[n.Loop.Axis], 1)
		return extent%step != 0 || d.Largest && step > 1 && extent == step
	}
	params[index] = uint32(1 + d.IntN(most))
	if d.Largest {
		params[index] = uint32(most)
	}
	for slices.ContainsFunc(loops, unsuited) {
		params[index]++
	}
	d.args[name] = int(params[index])
	return int(params[index])
}

// params draws those that are missing: first the sizes, and then the strides, which often leave a gap.
func (d *draw) params() []uint32 {
	strides := map[string][]ir.Layout{} // what one step of each must cover
	for _, buf := range d.ir.Arguments() {
		for i, axis := range buf.Layout.Axes {
			if axis.Stride.Op == ir.OpParam && i+1 < len(buf.Layout.Axes) && !d.isExtent(axis.Stride) {
				name := d.ir.Params[axis.Stride.Imm].Name
				strides[name] = append(strides[name], ir.Layout{Elem: ir.U8, Axes: buf.Layout.Axes[i+1:]})
			}
		}
	}
	for _, p := range d.ir.Params {
		if p.Type == ir.Float {
			d.set(p.Name, Pick(d.Source, 1.5, 30))
		} else if strides[p.Name] == nil {
			d.size(p.Name, 3)
		}
	}
	for _, p := range d.ir.Params {
		for _, step := range strides[p.Name] {
			d.set(p.Name, d.Stride(step.Bytes(d.args.params(d.ir))))
		}
	}
	return d.args.params(d.ir)
}

// isExtent reports whether a parameter is the extent of some axis, and so the stride of the one outside it.
func (d *draw) isExtent(param *ir.Node) bool {
	return slices.ContainsFunc(d.ir.Arguments(), func(buf *ir.Buffer) bool {
		return slices.ContainsFunc(buf.Layout.Axes, func(axis ir.Axis) bool { return axis.Extent == param })
	})
}

// fill gives each element of a buffer the value for its number, counting in order and leaving the gaps out.
func (d *draw) fill(name string, value func(i int) float64) {
	layout := d.ir.Buffers[slices.IndexFunc(d.ir.Buffers, func(buf *ir.Buffer) bool { return buf.Name == name })].Layout
	params, offsets := d.params(), []int{0}
	for _, axis := range layout.Axes {
		var inner []int
		extent, stride := axis.Extent.In(params), axis.Stride.In(params)
		for _, offset := range offsets {
			for i := range extent {
				inner = append(inner, offset+i*stride)
			}
		}
		offsets = inner
	}
	data, size := Poison(layout.Bytes(params)), layout.Elem.Size()
	for i, offset := range offsets {
		v := value(i)
		bits := uint32(int32(v))
		if layout.Elem == ir.F32 {
			bits = math.Float32bits(float32(v))
		}
		copy(data[offset*size:][:size], binary.LittleEndian.AppendUint32(nil, bits))
	}
	d.args[name] = data
}

// normal fills a buffer with values of a standard deviation.
func (d *draw) normal(name string, deviation float64) {
	d.fill(name, func(int) float64 { return d.NormFloat64() * deviation })
}

// indexes fills a buffer with indexes that repeat only once all have been used.
func (d *draw) indexes(name string, limit int) {
	order := d.Perm(limit)
	d.fill(name, func(i int) float64 { return float64(order[i%limit]) })
}

// integer draws from a range, or from all of an int32 for the zero range.
func (d *draw) integer(r ir.Range) float64 {
	switch {
	case r == ir.Range{}:
		return float64(int32(d.Uint32()))
	case d.Extreme:
		return float64(r.Max)
	}
	return float64(r.Min + d.Int64N(r.Max-r.Min+1))
}
