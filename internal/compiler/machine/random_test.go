package machine_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/crown/crown/avogen"
	"github.com/crown/crown/avogen/arm64"
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/ir"
)

type emitter interface {
	Target() codegen.Target
	Encode(name string, k *ir.Kernel) (*machine.Function, error)
}

var sets = []struct {
	name, arch string
	emitter
}{
	{"avx2", "amd64", avogen.ISA{}},
	{"avx512", "amd64", avogen.ISA{AVX512: true}},
	{"avx512popcnt", "amd64", avogen.ISA{AVX512: true, VNNI: true, PopCount: true}},
	{"neon", "arm64", arm64.ISA{}},
}

const (
	bufferBytes = 2048
	steps       = 2 // of all lanes
)

// A drawer writes a random program. Its accesses often reach the first or last byte of a buffer, and the lanes that a mask
// leaves out go beyond.
type drawer struct {
	*rand.Rand
	b       *ir.Builder
	target  codegen.Target
	in, out ir.Memory
	results ir.Memory
	kept    int // bytes of results

	i, n   ir.Value   // the index on lanes, and a parameter that is 3
	values []ir.Value // those in scope
}

func oneOf[T any](d *drawer, choices ...T) T { return choices[d.IntN(len(choices))] }

var (
	elems  = []ir.Elem{ir.F32, ir.I32, ir.F16, ir.U16, ir.I8, ir.U8, ir.I64, ir.F64}
	elemOf = map[ir.Type]ir.Elem{ir.Int: ir.I32, ir.Float: ir.F32, ir.Int64: ir.I64, ir.Float64: ir.F64}
	types  = []ir.Type{ir.Int, ir.Int, ir.Float, ir.Int64, ir.Float64}
)

// any returns a value of the type, and more often a recent one.
func (d *drawer) any(t ir.Type) ir.Value {
	all := slices.DeleteFunc(slices.Clone(d.values), func(v ir.Value) bool { return v.Node.Type != t })
	return all[max(d.IntN(len(all)), d.IntN(len(all)))]
}

// uniform returns an integer that all lanes share.
func (d *drawer) uniform() ir.Value {
	word := d.in.Load(ir.I32, d.n.Mul(d.IntN(50)))
	switch d.IntN(5) {
	case 0:
		return word.Mul(d.n.Add(0x1234567)) // which wraps round
	case 1:
		return d.out.Load(oneOf(d, ir.I32, ir.I8, ir.U16), d.n.Mul(d.IntN(50)))
	case 2:
		return word.Float().Mul(1e-8).Round()
	case 3:
		return d.b.Accumulate("u", d.n, word, func(j, acc ir.Value) ir.Value { return acc.Xor(j) })
	}
	return word
}

// below makes a number from 0 to 63 of any other.
func (d *drawer) below(x ir.Value) ir.Value {
	return oneOf(d,
		x.And(63), x.Shr(26), x.Min(63).Max(0), d.n.Max(d.b.Int(63).Min(x)), x.IfLess(d.uniform(), d.n, d.b.Int(63)),
		d.n.IfLess(x, d.b.Int(0), x.And(31)), x.Shr(d.n.Add(23)), d.n.Shl(x.And(3)),
		x.Shr(1).Rem(d.n.Add(61)), x.Shr(25).Div(d.n.Sub(d.IntN(2)*3)),
	)
}

// place returns an access's offset, and its mask if it has one.
func (d *drawer) place(e ir.Elem, store bool) (offset ir.Value, mask []ir.Value) {
	size, count := e.Size(), steps*d.target.Lanes
	index, last := d.i, count-1
	kind := d.IntN(8)
	switch kind {
	case 0:
		index, last = d.below(d.uniform()), 63
	case 1:
		index, last = d.i.Mul(3), 3*last
	case 2:
		index = d.b.Int(last).Sub(d.i)
	case 3:
		index, last = d.i.Mul(d.n).Add(d.below(d.uniform())), 3*last+63
	case 4:
		index, last = d.below(d.any(ir.Int)).Add(d.i), last+63
	case 5:
		index, last = d.below(d.any(ir.Int).Xor(d.i)), 63
	}
	offset = index.Mul(size).Add(oneOf(d, 0, bufferBytes-size*(last+1)))
	if d.target.Masked == 0 || size < d.target.Masked || kind < 6 && (store || size < 4) || d.IntN(2) == 0 {
		return offset, nil
	}
	offset = offset.Add(oneOf(d, -5, 5) * size)
	no, yes := d.b.Int(0), d.b.Int(-1)
	inside := offset.IfLess(0, no, offset.IfLess(bufferBytes-size+1, yes, no))
	return offset, []ir.Value{inside.And(oneOf(d, yes, d.any(ir.Int).IfLess(0, yes, no)))}
}

func (d *drawer) load() ir.Value {
	e, from := oneOf(d, append(elems, ir.BF16)...), oneOf(d, d.in, d.in, d.out)
	offset, mask := d.place(e, false)
	if mask == nil {
		return from.Load(e, offset)
	}
	return d.b.Emit(ir.Node{Op: ir.OpLoadIf, Buffer: from.Buffer, Elem: e}, offset, mask[0])
}

func (d *drawer) store() {
	e := oneOf(d, elems...)
	if d.IntN(6) == 0 {
		v := d.uniform()
		switch e.Type() {
		case ir.Float:
			v = v.Shr(20).Float()
		case ir.Float64:
			v = v.Float64()
		case ir.Int64:
			v = v.Int64()
		}
		d.out.Store(e, d.below(d.uniform()), storable(e, v))
		return
	}
	offset, mask := d.place(e, true)
	v := storable(e, d.any(e.Type()))
	if mask == nil {
		d.out.Store(e, offset.Add(d.i.Shr(20)), v) // The added 0 keeps the address from being uniform.
		return
	}
	d.b.Emit(ir.Node{Op: ir.OpStoreIf, Buffer: d.out.Buffer, Elem: e}, offset, v, mask[0])
}

// storable avoids a tie between two values of F16, which Bochs does not round to the even one.
func storable(e ir.Elem, v ir.Value) ir.Value {
	if e != ir.F16 {
		return v
	}
	return v.Max(-1e9).Cast().Or(1).Cast()
}

func (d *drawer) arithmetic() ir.Value {
	t := oneOf(d, types...)
	x, y, z := d.any(t), d.any(t), d.any(t)
	shuffled := func(by int) ir.Value { return d.b.Emit(ir.Node{Op: ir.OpShuffle, Imm: int32(by)}, x) }
	choices := []ir.Value{
		x.Add(y), x.Sub(y), x.Mul(y), x.Min(y), x.Max(y), x.IfLess(y, z, x), x.Cast(),
		shuffled(1 + d.IntN(d.target.Lanes-1)), d.b.Emit(ir.Node{Op: oneOf(d, ir.OpAdd, ir.OpMin, ir.OpMax)}, x, shuffled(d.target.Lanes/2)),
	}
	if t.IsFloat() {
		choices = append(choices, x.Div(y), x.Sqrt(), x.FMA(y, z))
	} else {
		count := y.Add(d.in.Load(elemOf[t], d.n)).And(63)
		choices = append(choices, x.And(y), x.Or(y), x.Xor(y), x.Shl(count), x.Shr(count), x.Shl(d.IntN(32)), x.Shr(d.IntN(32)), x.PopCount())
	}
	switch t {
	case ir.Int:
		dividend := x.Shr(1)
		choices = append(choices, x.Float(), x.Float64(), x.Int64(), d.b.Emit(ir.Node{Op: ir.OpJoin}, x, y),
			dividend.Div(y.Shr(1+d.IntN(31)).Max(1)), dividend.Rem(y.And(1023).Add(1)), dividend.Div(7), dividend.Rem(8),
			d.b.Emit(ir.Node{Op: ir.OpWiden, Imm: oneOf[int32](d, 1, 128, -128, -1)}, x))
	case ir.Int64:
		choices = append(choices, x.Int(), x.Shl(63-d.IntN(32)), x.Shr(63-d.IntN(32)))
	case ir.Float:
		choices = append(choices, x.Float64())
	case ir.Float64:
		choices = append(choices, x.Float())
	}
	return oneOf(d, choices...)
}

// add makes a value available, without a NaN, whose bits would depend on the CPU.
func (d *drawer) add(v ir.Value) {
	if v.Node.Type.IsFloat() {
		v = v.IfLess(math.Inf(1), v, d.any(v.Node.Type))
	}
	d.values = append(d.values, v)
}

func (d *drawer) keep(v ir.Value) {
	e := elemOf[v.Node.Type]
	d.results.Store(e, d.i.Mul(e.Size()).Add(d.kept), v)
	d.kept += e.Size() * steps * d.target.Lanes
}

func (d *drawer) body(length int) {
	for range length {
		switch n := d.IntN(20); {
		case n < 6:
			d.add(d.load())
		case n < 9:
			d.store()
		case n < 10 && length > 4:
			d.fold()
		default:
			d.add(d.arithmetic())
		}
	}
}

func (d *drawer) fold() {
	outer, start := slices.Clone(d.values), []ir.Value{d.any(oneOf(d, types...)), d.any(oneOf(d, types...))}
	results := d.b.Fold("j", d.below(d.uniform()).And(3), start, func(j ir.Value, carried []ir.Value) []ir.Value {
		d.values = append(append(d.values, j), carried...)
		d.body(4)
		return []ir.Value{d.any(start[0].Node.Type), d.any(start[1].Node.Type)}
	})
	d.values = append(outer, results...)
}

func (d *drawer) describe(b *ir.Builder) {
	d.b, d.in, d.out, d.results, d.n = b, b.Input("in"), b.Output("out"), b.Output("results"), b.Size("n")
	b.For("i", steps*d.target.Lanes, func(i ir.Value) {
		word := d.in.Load(ir.I32, i.Mul(4))
		d.i, d.values = i, []ir.Value{i, d.n, b.Int(-7), word, b.Float(1.5), word.Float()}
		d.values = append(d.values, b.Int64(-3<<33+5), word.Int64(), b.Float64(0.1), word.Float64())
		first := len(d.values)
		d.body(10 + d.IntN(30))
		for _, v := range d.values[first:] {
			d.keep(v)
		}
	})
}

// draw compiles a random program, and interprets it on random bytes.
func draw(t *testing.T, set emitter, seed int) emulate.Call {
	d := &drawer{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), target: set.Target()}
	along := codegen.Schedule{Axes: map[string]codegen.Split{"i": {Lanes: d.target.Lanes}}}
	// Only a pass can shuffle, so the program takes the place of another kernel's one node.
	k, err := ir.Rewrite(&ir.Kernel{Name: "random", Body: []*ir.Node{{}}, Exact: true}, d.target.Lanes, func(r *ir.Rewriter, _ *ir.Node) bool {
		d.describe(r.Builder)
		return true
	})
	if err == nil {
		k, err = codegen.Lower(k, along, d.target, nil)
	}
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	f, err := set.Encode("f", k)
	if err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	trial := verify.Trial{Kernel: k, Params: []uint32{3}}
	for _, size := range []int{bufferBytes, bufferBytes, d.kept} {
		data := make([]byte, size)
		for i := range data {
			data[i] = byte(d.Uint32())
		}
		trial.Before, trial.After = append(trial.Before, data), append(trial.After, bytes.Clone(data))
	}
	if err := k.Run(trial.After, trial.Params); err != nil {
		t.Fatalf("seed %d: %v", seed, err)
	}
	return emulate.Call{Name: fmt.Sprint("seed ", seed), Code: f.Bytes, Trial: trial}
}

func TestRandomProgramsBetweenGuardPages(t *testing.T) {
	for _, set := range sets {
		if !isa.Runs(set.name) {
			continue
		}
		for seed := range 300 {
			c := draw(t, set, seed)
			run, err := native.Load(c.Code)
			if err != nil {
				t.Skip(err)
			}
			for _, atEnd := range []bool{false, true} {
				if err := c.Trial.RunGuarded(run, atEnd); err != nil {
					t.Fatalf("%s, %s: %v", set.name, c.Name, err)
				}
			}
		}
	}
}

func TestRandomProgramsInEmulators(t *testing.T) {
	built := map[string]*emulate.Kernels{}
	for _, set := range sets {
		if built[set.arch] == nil {
			built[set.arch] = emulate.Build(t, set.arch, nil)
		}
		var calls []emulate.Call
		for seed := range 100 {
			c := draw(t, set, seed)
			if set.name != "avx2" { // whose masks QEMU does not heed
				c.Guard = []emulate.Guard{emulate.PageBefore, emulate.PageAfter}[seed%2]
			}
			calls = append(calls, c)
		}
		k := built[set.arch]
		for i, err := range k.Run(t, k.Least(t, set.name), calls) {
			if err != nil {
				t.Errorf("%s, %s: %v", set.name, calls[i].Name, err)
			}
		}
	}
}

func TestAMaskedScatterIsRefusedAtItsLine(t *testing.T) {
	set := avogen.ISA{}
	k, err := codegen.Lower(irtest.Build(t, func(b *ir.Builder) {
		out := b.Output("out")
		b.For("i", 8, func(i ir.Value) {
			b.Emit(ir.Node{Op: ir.OpStoreIf, Buffer: out.Buffer, Elem: ir.I32}, i.Mul(12), i, b.Int(-1))
		})
	}), codegen.Schedule{Axes: map[string]codegen.Split{"i": {Lanes: 8}}}, set.Target(), nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := set.Encode("f", k); err == nil || !regexp.MustCompile(`random_test.go:\d+: cannot store i32`).MatchString(err.Error()) {
		t.Errorf("got %v, want an error with the store's line", err)
	}
}
