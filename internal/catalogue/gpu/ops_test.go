package gpu_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// probe is a kernel that does the same for each i below n, with two buffers.
type probe struct {
	name     string
	body     func(b *ir.Builder, in, out ir.Memory, i ir.Value)
	in       []byte
	n, bytes int // bytes of output for each i
}

// candidate has the description's results as its one trial.
func (p probe) candidate(t *testing.T, target gpu.Target) candidate {
	t.Helper()
	k := &kernels.Kernel{Name: strings.ReplaceAll(p.name, " ", "_"), Describe: func(b *ir.Builder) {
		in, out := b.Input("in"), b.Output("out")
		b.For("i", b.Size("n"), func(i ir.Value) { p.body(b, in, out, i) })
	}}
	e := gpu.Entry{Kernel: k, Schedule: codegen.Schedule{Axes: map[string]codegen.Split{"i": {Grid: true, Lanes: 64}}}}
	c, params := newCandidate(t, e, target), []uint32{uint32(p.n)}
	fresh := func() [][]byte { return [][]byte{p.in, irtest.Poison(p.n * p.bytes)} }
	c.trials = []trial{{params, fresh(), fresh()}}
	if err := irtest.Build(t, k.Describe).Run(c.trials[0].after, params); err != nil {
		t.Fatalf("%s: %v", p.name, err)
	}
	return c
}

func randomBytes(source *irtest.Source, n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = irtest.Pick(source, 0, 0x7f, 0x80, 0xff, byte(source.Uint32()), byte(source.Uint32()))
	}
	return data
}

// opProbe stores the bits of one op's results. Its operands are the elements from i on.
func opProbe(name string, e ir.Elem, in []byte, op func(b *ir.Builder, x, y, z ir.Value) ir.Value) probe {
	return probe{name, func(b *ir.Builder, in, out ir.Memory, i ir.Value) {
		at := in.Array(e).At
		v := op(b, at(i), at(i.Add(1)), at(i.Add(2)))
		if v.Node.Type == ir.Float {
			v = v.Cast()
		}
		out.Array(ir.I32).Set(i, v)
	}, in, len(in)/e.Size() - 2, 4}
}

func opProbes(source *irtest.Source) (probes []probe) {
	ints, floats := randomBytes(source, 4*200), irtest.Floats(append(source.Normal(200, 100), 0.5, 1.5, 2.5, -0.5, -3.5, 1, 1)...)
	for _, op := range []ir.Op{ir.OpAdd, ir.OpMul, ir.OpMin, ir.OpMax, ir.OpAnd, ir.OpOr, ir.OpXor} {
		probes = append(probes, opProbe("int "+op.String(), ir.I32, ints, func(b *ir.Builder, x, y, _ ir.Value) ir.Value {
			return b.Emit(ir.Node{Op: op}, x, y)
		}))
	}
	for _, op := range []ir.Op{ir.OpDiv, ir.OpRem, ir.OpShl, ir.OpShr} {
		probes = append(probes, opProbe("int "+op.String(), ir.I32, ints, func(b *ir.Builder, x, y, _ ir.Value) ir.Value {
			if op == ir.OpDiv || op == ir.OpRem {
				x = x.And(math.MaxInt32)
			}
			return b.Emit(ir.Node{Op: op}, x, y.And(31).Max(1))
		}))
	}
	for _, op := range []ir.Op{ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv, ir.OpMin, ir.OpMax} {
		probes = append(probes, opProbe("float "+op.String(), ir.F32, floats, func(b *ir.Builder, x, y, _ ir.Value) ir.Value {
			return b.Emit(ir.Node{Op: op}, x, y)
		}))
	}
	ifLess := func(_ *ir.Builder, x, y, z ir.Value) ir.Value { return x.IfLess(y, z, x) }
	dot := func(signed int32) func(b *ir.Builder, x, y, z ir.Value) ir.Value {
		return func(b *ir.Builder, x, y, z ir.Value) ir.Value {
			return b.Emit(ir.Node{Op: ir.OpDot4, Imm: signed}, x, y, z)
		}
	}
	for _, entries := range []int{1, 3, 8, 13, 16} {
		table := make([]byte, entries)
		for i := range table {
			table[i] = byte(source.Uint32())
		}
		probes = append(probes,
			opProbe(fmt.Sprint("lookup among ", entries), ir.U8, ints, func(_ *ir.Builder, x, _, _ ir.Value) ir.Value {
				return x.Rem(entries).Lookup(table)
			}),
			opProbe(fmt.Sprint("four lookups among ", entries), ir.U8, ints, func(b *ir.Builder, x, y, z ir.Value) ir.Value {
				at := func(v ir.Value) ir.Value { return v.Rem(entries).Lookup(table) }
				return b.Pack([4]ir.Value{at(x), at(y), at(z), at(x.Add(y))})
			}))
	}
	return append(probes,
		opProbe("int ifless", ir.I32, ints, ifLess),
		opProbe("float ifless", ir.F32, floats, ifLess),
		opProbe("unsigned dot4", ir.I32, ints, dot(0)),
		opProbe("signed dot4", ir.I32, ints, dot(1)),
		opProbe("float", ir.I32, ints, func(_ *ir.Builder, x, _, _ ir.Value) ir.Value { return x.Float() }),
		opProbe("round", ir.F32, floats, func(_ *ir.Builder, x, _, _ ir.Value) ir.Value { return x.Round() }),
		opProbe("sqrt", ir.F32, floats, func(_ *ir.Builder, x, _, _ ir.Value) ir.Value { return x.Abs().Sqrt() }),
		opProbe("exact fma", ir.I8, ints, func(_ *ir.Builder, x, y, z ir.Value) ir.Value { return x.Float().FMA(y.Float(), z.Float()) }),
		opProbe("carried values that swap", ir.I32, ints, func(b *ir.Builder, x, y, _ ir.Value) ir.Value {
			v := b.Fold("turn", b.Int(3), []ir.Value{x, y}, func(_ ir.Value, v []ir.Value) []ir.Value { return []ir.Value{v[1], v[0]} })
			return v[0].Sub(v[1])
		}),
		opProbe("infinity", ir.F32, floats, func(b *ir.Builder, x, y, _ ir.Value) ir.Value {
			return x.IfLess(y, b.Float(math.Inf(-1)), x.Mul(-1e-7))
		}),
		opProbe("rounding by a large addend", ir.F32, floats, func(_ *ir.Builder, x, _, _ ir.Value) ir.Value {
			return x.Add(0x1.8p23).Sub(0x1.8p23)
		}),
	)
}

func memoryProbes(source *irtest.Source) (probes []probe) {
	data := randomBytes(source, 4*100)
	for _, e := range []ir.Elem{ir.I32, ir.U16, ir.I8, ir.U8} {
		probes = append(probes, probe{"unaligned load " + e.String(), func(_ *ir.Builder, in, out ir.Memory, i ir.Value) {
			out.Array(ir.I32).Set(i, in.Load(e, i.Add(3)).Xor(in.Load(e, i.Mul(4).Add(1))))
		}, data, 97, 4}, probe{"copy " + e.String(), func(_ *ir.Builder, in, out ir.Memory, i ir.Value) {
			out.Array(e).Set(i, in.Array(e).At(i.Add(1)))
		}, data, 97, e.Size()})
	}
	probes = append(probes, probe{"bytes through scratch", func(b *ir.Builder, in, out ir.Memory, i ir.Value) {
		bytes := b.Scratch("bytes", 64).Array(ir.I8)
		bytes.Set(i, in.Array(ir.I8).At(i))
		out.Array(ir.I32).Set(i, bytes.At(i))
	}, data, 61, 4})

	// Every finite f16, and the floats at and next to the midpoints between them, where rounding is decided.
	var halves []byte
	edges := []float64{65519, 65520, 1e9, math.Inf(1), math.Inf(-1), 1e-10}
	for h := range uint16(0x7bff) {
		sign := uint16(source.IntN(2)) << 15
		halves = binary.LittleEndian.AppendUint16(halves, sign|h)
		middle := (half.ToFloat32(sign|h) + half.ToFloat32(sign|(h+1))) / 2
		edges = append(edges, float64(middle), float64(math.Nextafter32(middle, 0)), float64(math.Nextafter32(middle, 2*middle)))
	}
	same := func(_ *ir.Builder, x, _, _ ir.Value) ir.Value { return x }
	return append(probes, opProbe("load f16", ir.F16, halves, same), opProbe("load bf16", ir.BF16, halves, same),
		probe{"store f16", func(_ *ir.Builder, in, out ir.Memory, i ir.Value) {
			out.Array(ir.F16).Set(i, in.Array(ir.F32).At(i))
		}, irtest.Floats(edges...), len(edges), 2})
}

// Every executor rounds each of these ops correctly, so the bits must be the interpreter's.
func TestEachOpAndElement(t *testing.T) {
	for _, name := range []string{"baseline", "sm_75", "apple7"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed, source := bedNamed(name), irtest.NewSource(1)
			bed.device.Dot = bed.device.Language != gpu.MSL
			var all []candidate
			for _, p := range slices.Concat(opProbes(source), memoryProbes(source)) {
				if strings.HasSuffix(p.name, "dot4") && !bed.device.Dot {
					continue
				}
				if all = append(all, p.candidate(t, bed.device)); p.bytes < 4 && bed.device.Language == gpu.SPIRV {
					narrow := bed.device
					narrow.NarrowStores = true
					all = append(all, p.candidate(t, narrow))
				}
			}
			bed.check(t, all)
		})
	}
}
