package ir_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/ir"
)

// runOp interprets one op on arguments that come from memory, where the builder cannot fold them.
func runOp(t *testing.T, op ir.Op, imm int32, args ...any) (uint32, error) {
	var in []byte
	k := mustBuild(t, func(b *ir.Builder) {
		x, out := b.Input("x"), b.Output("out")
		var values []ir.Value
		for _, a := range args {
			v := x.Load(ir.I32, b.Int(len(in)))
			if _, ok := a.(float64); ok {
				v = v.Cast()
			}
			values, in = append(values, v), append(in, toBytes(laneBits(a))...)
		}
		v := b.Emit(ir.Node{Op: op, Imm: imm}, values...)
		if v.Node.Type == ir.Float {
			v = v.Cast()
		}
		out.Store(ir.I32, b.Int(0), v)
	})
	out := make([]byte, 4)
	err := k.Run([][]byte{in, out}, nil)
	return fromBytes[uint32](out)[0], err
}

func laneBits(x any) uint32 {
	if f, ok := x.(float64); ok {
		return math.Float32bits(float32(f))
	}
	return uint32(x.(int))
}

// TestPropertiesOfIntegerExpressions has the plain integer ops.
func TestMeaningOfOps(t *testing.T) {
	for _, c := range []struct {
		op   ir.Op
		imm  int32
		args []any
		want any // a string is part of an error
	}{
		{ir.OpAdd, 0, []any{0x1p24, 3.}, 0x1p24 + 4},
		{ir.OpSub, 0, []any{1., 3.}, -2.},
		{ir.OpMul, 0, []any{0x1p-100, 0x1p-49}, 0x1p-149},
		{ir.OpDiv, 0, []any{-1., 0.}, math.Inf(-1)},
		{ir.OpFMA, 0, []any{4097., 4097., -16785408.}, 1.},
		{ir.OpSqrt, 0, []any{2.}, math.Sqrt2},
		{ir.OpMin, 0, []any{-1., -2.}, -2.},
		{ir.OpMax, 0, []any{-1., -2.}, -1.},
		{ir.OpIfLess, 0, []any{1., 2., 3, 4}, 3},
		{ir.OpIfLess, 0, []any{2., 2., 3, 4}, 4},
		{ir.OpIfLess, 0, []any{math.NaN(), 2., 3, 4}, 4},
		{ir.OpFloat, 0, []any{-1<<24 - 1}, -0x1p24},
		{ir.OpRound, 0, []any{2.5}, 2},
		{ir.OpRound, 0, []any{-3.5}, -4},
		{ir.OpRound, 0, []any{-0x1p31}, math.MinInt32},
		{ir.OpPack, 0, []any{0x101, -2, 3, 0x704}, 0x0403fe01},
		{ir.OpDot4, 0, []any{0xff030201, 0x02ff0405, 100}, 100 + 5 + 8 - 3 + 510},
		{ir.OpDot4, 1, []any{0xff030201, 0x02ff0405, 100}, 100 + 5 + 8 - 3 - 2},
		{ir.OpPairs, 0, []any{0xff030201, 0x02ff0405}, 507<<16 | 13},
		{ir.OpPairs, 1, []any{0xff030201, 0x02ff0405}, -5<<16 | 13},
		{ir.OpAdd16, 0, []any{0x0001ffff, 0x00020002}, 0x00030001},
		{ir.OpWiden, 16, []any{0xfffe8000}, 16 * (-2 - 32768)},

		{ir.OpPairs, 0, []any{0xffff, 0x7f7f}, "pairs overflows an int16"},
		{ir.OpPairs, 1, []any{0x80800000, 0x80800000}, "pairs overflows an int16"},
		{ir.OpAdd16, 0, []any{0x7fff, 1}, "add16 overflows an int16"},
		{ir.OpAdd16, 0, []any{0x80000000, 0xffff0000}, "add16 overflows an int16"},
	} {
		got, err := runOp(t, c.op, c.imm, c.args...)
		if want, fails := c.want.(string); fails {
			wantError(t, err, want)
		} else if err != nil || got != laneBits(c.want) {
			t.Errorf("%v.%d %v = %#x, %v; want %#x", c.op, c.imm, c.args, got, err, laneBits(c.want))
		}
	}
}

func TestElements(t *testing.T) {
	for _, c := range []struct {
		from, to ir.Elem
		in, want []byte
	}{
		{ir.I8, ir.I32, []byte{0x80}, toBytes[int32](-128)},
		{ir.U8, ir.I32, []byte{0x80}, toBytes[int32](128)},
		{ir.U16, ir.I32, []byte{1, 0x80}, toBytes[int32](0x8001)},
		{ir.F16, ir.F32, []byte{0, 0xbe}, toBytes[float32](-1.5)},
		{ir.BF16, ir.F32, []byte{0xc0, 0xbf}, toBytes[float32](-1.5)},
		{ir.I32, ir.I8, toBytes[int32](-128), []byte{0x80}},
		{ir.I32, ir.U8, toBytes[int32](255), []byte{0xff}},
		{ir.I32, ir.U16, toBytes[int32](0x8001), []byte{1, 0x80}},
		{ir.F32, ir.F16, toBytes[float32](1 + 0x3p-11), []byte{2, 0x3c}}, // a tie
	} {
		k := mustBuild(t, func(b *ir.Builder) {
			v := b.Input("x").Load(c.from, b.Int(0))
			b.Output("out").Store(c.to, b.Int(0), v)
		})
		out := make([]byte, c.to.Size())
		if err := k.Run([][]byte{c.in, out}, nil); err != nil || !bytes.Equal(out, c.want) {
			t.Errorf("%v %x as %v: got %x, %v; want %x", c.from, c.in, c.to, out, err, c.want)
		}
	}
}

// Each body runs with a good parameter and then with the bad one next to it. The buffer has eight bytes.
func TestRunIsStrict(t *testing.T) {
	type env struct {
		*ir.Builder
		out     ir.Memory
		n, zero ir.Value
	}
	for _, c := range []struct {
		good, bad int32
		want      string
		body      func(e env)
	}{
		{4, 5, "byte 5 is outside out, which has 8", func(e env) { e.out.Store(ir.I32, e.n, e.zero) }},
		{1, 0, "byte -1 is outside out", func(e env) { e.out.Store(ir.U8, e.zero, e.out.Load(ir.U8, e.n.Sub(1))) }},
		{63, 64, "byte 64 is outside a", func(e env) { e.Scratch("a", 64).Store(ir.U8, e.n, e.zero); e.Scratch("b", 64) }},
		{0, -1, "-1 is outside [0, 2147483647]", func(e env) { e.out.Store(ir.I32, e.zero, e.n) }},
		{3, 4, "0x4 is not 0x3", func(e env) { e.Assume(e.n, e.Int(3)) }},
		{9, 10, "10 is outside [0, 9]", func(e env) {
			e.out.Store(ir.U8, e.zero, e.n)
			e.out.Store(ir.I32, e.zero, e.out.LoadIn(ir.U8, e.zero, ir.Range{Max: 9}))
		}},
		{0, 4, "0xffffffff is not 0x1", func(e env) { // scratch starts as poison
			s := e.Scratch("s", 8)
			s.Store(ir.I32, e.zero, e.Int(1))
			e.Assume(s.Load(ir.I32, e.n), e.Int(1))
		}},
	} {
		k := mustBuild(t, func(b *ir.Builder) { c.body(env{b, b.Output("out"), b.Size("n"), b.Int(0)}) })
		buffers := [][]byte{make([]byte, 8, 64)}
		if err := k.Run(buffers, []uint32{uint32(c.good)}); err != nil {
			t.Errorf("%s: with %d: %v", c.want, c.good, err)
		}
		wantError(t, k.Run(buffers, []uint32{uint32(c.bad)}), c.want)
		wantError(t, k.Run(buffers, nil), "takes 1 parameters, not 0")
		wantError(t, k.Run(nil, []uint32{1}), "buffer out is missing")
	}
}

// Adding 1 to 2^24 loses it, so the result shows which terms met first.
func TestOrderOfFloatSums(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		x, out := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32)
		out.Set(b.Int(0), b.Sum("i", 4, x.At))
		out.Set(b.Int(1), b.OrderedDot("i", 4, func(i ir.Value) (_, _ ir.Value) { return x.At(i), b.Float(1) }))
	})
	out := make([]byte, 8)
	err := k.Run([][]byte{toBytes[float32](1<<24, 1, -1<<24, 0.5), out}, nil)
	if got := fromBytes[float32](out); err != nil || !slices.Equal(got, []float32{1.5, 0.5}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAFoldHandsOnItsValuesAtOnce(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		swapped := b.Fold("i", 3, []ir.Value{b.Int(1), b.Int(2)}, func(_ ir.Value, c []ir.Value) []ir.Value {
			return []ir.Value{c[1], c[0]}
		})
		b.Output("out").Store(ir.U8, b.Int(0), swapped[0].Mul(10).Add(swapped[1]))
	})
	if out := []byte{0}; k.Run([][]byte{out}, nil) != nil || out[0] != 21 {
		t.Errorf("got %d", out[0])
	}
}

func TestLanes(t *testing.T) {
	k, err := onLanes(4, func(b *ir.Builder) {
		x, out := b.Input("x").Buffer, b.Output("out").Buffer
		v := b.Emit(ir.Node{Op: ir.OpLoad, Buffer: x, Elem: ir.U8, Imm: 1, Stride: 2}, b.Int(0))
		v = b.Emit(ir.Node{Op: ir.OpShuffle, Imm: 3}, v).Add(b.Emit(ir.Node{Op: ir.OpLane}))
		b.Emit(ir.Node{Op: ir.OpStore, Buffer: out, Elem: ir.U8, Stride: 1}, b.Int(0), v)
	})
	if err != nil {
		t.Fatal(err)
	}
	x, out := []byte{0, 10, 0, 20, 0, 30, 0, 40}, make([]byte, 4)
	if err := k.Run([][]byte{x, out}, nil); err != nil || !bytes.Equal(out, []byte{40, 31, 22, 13}) {
		t.Errorf("got %v, %v", out, err)
	}
	wantError(t, k.Run([][]byte{x[:7], out}, nil), "byte 7 is outside x")
}
