package ir_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/ir"
)

// reduceWide runs a reduction of the terms, whose number is a constant or a parameter.
func reduceWide[T int64 | float64](t *testing.T, e ir.Elem, terms []T, constant bool, reduce func(b *ir.Builder, n any, x ir.Array) ir.Value) (result T) {
	t.Helper()
	k := mustBuild(t, func(b *ir.Builder) {
		x, out := b.Input("x").Array(e), b.Output("out")
		var n any = b.Size("n")
		if constant {
			n = len(terms)
		}
		out.Store(e, b.Int(0), reduce(b, n, x))
	})
	out := make([]byte, 8)
	if err := k.Run([][]byte{toBytes(terms...), out}, []uint32{uint32(len(terms))}); err != nil {
		t.Fatal(err)
	}
	if _, err := binary.Decode(out, binary.LittleEndian, &result); err != nil {
		t.Fatal(err)
	}
	return result
}

func by(op ir.Op) func(*ir.Builder, any, ir.Array) ir.Value {
	return func(b *ir.Builder, n any, x ir.Array) ir.Value { return b.Reduce(op, "i", n, x.At) }
}

func TestWideReductions(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	squares := func(b *ir.Builder, n any, x ir.Array) ir.Value {
		return b.OrderedDot("i", n, func(i ir.Value) (_, _ ir.Value) { return x.At(i), x.At(i) })
	}
	for n := range 70 {
		ints, floats := make([]int64, n), make([]float64, n)
		wantInt := map[ir.Op]int64{ir.OpAdd: 0, ir.OpMin: math.MaxInt64, ir.OpMax: math.MinInt64}
		wantFloat, dot := map[ir.Op]float64{ir.OpAdd: 0, ir.OpMin: math.Inf(1), ir.OpMax: math.Inf(-1)}, 0.0
		for i := range n {
			x := int64(r.Uint64())
			f := float64(x >> 20) // so that a sum is exact in any order
			ints[i], floats[i], dot = x, f, math.FMA(f, f, dot)
			wantInt = map[ir.Op]int64{ir.OpAdd: wantInt[ir.OpAdd] + x, ir.OpMin: min(wantInt[ir.OpMin], x), ir.OpMax: max(wantInt[ir.OpMax], x)}
			wantFloat = map[ir.Op]float64{ir.OpAdd: wantFloat[ir.OpAdd] + f, ir.OpMin: min(wantFloat[ir.OpMin], f), ir.OpMax: max(wantFloat[ir.OpMax], f)}
		}
		for _, constant := range []bool{false, n > 0} {
			for op := range wantInt {
				if got := reduceWide(t, ir.I64, ints, constant, by(op)); got != wantInt[op] {
					t.Errorf("%v of %d integers is %v, want %v", op, n, got, wantInt[op])
				}
				if got := reduceWide(t, ir.F64, floats, constant, by(op)); got != wantFloat[op] {
					t.Errorf("%v of %d floats is %v, want %v", op, n, got, wantFloat[op])
				}
			}
			if got := reduceWide(t, ir.F64, floats, constant, squares); got != dot {
				t.Errorf("the dot of %d floats is %v, want %v", n, got, dot)
			}
		}
	}
	for _, op := range []ir.Op{ir.OpMin, ir.OpMax} {
		if got := reduceWide(t, ir.F64, []float64{math.Inf(1), math.NaN(), math.Inf(-1)}, false, by(op)); !math.IsNaN(got) {
			t.Errorf("%v with a NaN is %v", op, got)
		}
	}
}

func TestAWideParameterTakesTwoWords(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		b.Output("out").Store(ir.F64, b.Int(0), b.Scalar64("x").Add(0.1).Mul(b.Size("n").Float64()))
	})
	if len(k.Params) != 3 || k.Params[0] != (ir.Param{Name: "x", Type: ir.Float64}) || k.Params[1].Type != ir.Void {
		t.Errorf("the parameters are %v", k.Params)
	}
	x, out := -1-0x1p-21-0x1p-50, make([]byte, 8) // both words have their top bit set
	err := k.Run([][]byte{out}, append(fromBytes[uint32](toBytes(x)), 3))
	if err != nil || !slices.Equal(out, toBytes((x+0.1)*3)) {
		t.Errorf("got %x, %v", out, err)
	}
}

func TestMisusedWideValues(t *testing.T) {
	for want, describe := range map[string]func(*ir.Builder){
		"div: argument 1 is int64":               func(b *ir.Builder) { b.Int64(6).Div(2) },
		"rem: argument 1 is int64":               func(b *ir.Builder) { b.Int64(6).Rem(2) },
		"add: argument 2 is int, want int64":     func(b *ir.Builder) { b.Int64(6).Add(b.Int(1)) },
		"shl by 64, want 0 to 63":                func(b *ir.Builder) { b.Int64(1).Shl(64) },
		"is a uint64":                            func(b *ir.Builder) { b.Size("n").Add(uint64(1)) },
		"cannot convert int64 to float64":        func(b *ir.Builder) { b.Int64(1).Float64() },
		"cannot convert float to int":            func(b *ir.Builder) { b.Float(1).Int() },
		"popcount: argument 1 is float":          func(b *ir.Builder) { b.Float(1).PopCount() },
		"exp: argument 1 is float64, want float": func(b *ir.Builder) { b.Float64(1).Exp() },
		"log: argument 1 is float64":             func(b *ir.Builder) { b.Float64(1).Log() },
		"sincos: argument 1 is float64":          func(b *ir.Builder) { b.Float64(1).SinCos() },
		"an index of x is int64":                 func(b *ir.Builder) { b.Input("x").Array(ir.I64).At(b.Int64(0)) },
		"the extent is not an integer":           func(b *ir.Builder) { b.For("i", b.Int64(2), nil) },
		"x is declared twice":                    func(b *ir.Builder) { b.Size("x"); b.Scalar64("x") },
		"const has 32 bits":                      func(b *ir.Builder) { b.Emit(ir.Node{Op: ir.OpConst, Type: ir.Int64}) },
		"want one width":                         func(b *ir.Builder) { b.Emit(ir.Node{Op: ir.OpIfLess}, b.Int(0), b.Int(1), b.Int64(0), b.Int64(1)) },
	} {
		_, err := ir.Build("k", describe)
		wantError(t, err, want)
	}
}

func TestAPositionOutlastsAPass(t *testing.T) {
	_, _, line, _ := runtime.Caller(0)
	k := mustBuild(t, func(b *ir.Builder) {
		x := b.Input("x").Tensor(ir.I32, 4, 4).At(1, 2)
		x = x.Div(3)
		x = x.PopCount()
		wide := x.Int64()
		b.Output("out").Store(ir.I64, b.Int(0), wide)
	})
	k, err := ir.Rewrite(k, 1, func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op == ir.OpDiv {
			r.Bind(n, r.Image(n.Args[0]).Shr(2))
		}
		return n.Op == ir.OpDiv
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, op := range []ir.Op{ir.OpLoad, ir.OpShr, ir.OpPopCount, ir.OpConvert, ir.OpStore} {
		if got, want := nodesOf(k, op)[0].Position(), fmt.Sprintf("wide_test.go:%d", line+2+i); got != want {
			t.Errorf("%v is at %q, want %q", op, got, want)
		}
	}
	if strings.Contains(k.String(), ".go") {
		t.Errorf("the listing has a position:\n%v", k)
	}
}
