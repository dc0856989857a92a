package ir_test

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/ir"
)

func mustBuild(t *testing.T, describe func(*ir.Builder)) *ir.Kernel {
	t.Helper()
	k, err := ir.Build("k", describe)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func toBytes[T any](values ...T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

func fromBytes[T int32 | uint32 | float32](data []byte) []T {
	values := make([]T, len(data)/4)
	_, _ = binary.Decode(data, binary.LittleEndian, values)
	return values
}

func nodesOf(k *ir.Kernel, op ir.Op) []*ir.Node {
	return slices.DeleteFunc(slices.Collect(ir.Walk(k.Body)), func(n *ir.Node) bool { return n.Op != op })
}

func TestBuilderErrors(t *testing.T) {
	var foreign ir.Value
	mustBuild(t, func(b *ir.Builder) { foreign = b.Int(1) })
	same := func(i ir.Value) ir.Value { return i }
	for want, describe := range map[string]func(b *ir.Builder){
		"add: argument 2 is float, want int": func(b *ir.Builder) { b.Size("n").Add(0.5) },
		"sqrt: argument 1 is int":            func(b *ir.Builder) { b.Size("n").Sqrt() },
		"and: argument 1 is float":           func(b *ir.Builder) { b.Scalar("x").And(1) },
		"ifless: argument 4 is float":        func(b *ir.Builder) { b.Size("n").IfLess(1, b.Int(0), b.Float(0)) },
		"operand 1 is a uint8":               func(b *ir.Builder) { b.Size("n").Add(uint8(1)) },
		"mul: argument 2 is not a value of":  func(b *ir.Builder) { b.Size("n").Mul(foreign) },
		"add: argument 2 is not a value of":  func(b *ir.Builder) { b.Size("n").Add(ir.Value{}) },
		"div by 0":                           func(b *ir.Builder) { b.Size("n").Div(0) },
		"rem by 0":                           func(b *ir.Builder) { b.Size("n").Rem(0) },
		"shl by 32":                          func(b *ir.Builder) { b.Int(1).Shl(32) },
		"buffer x is declared twice":         func(b *ir.Builder) { b.Input("x"); b.Scratch("x", 4) },
		"cannot store i32 to input x":        func(b *ir.Builder) { b.Input("x").Store(ir.I32, b.Int(0), b.Int(0)) },
		"cannot store bf16":                  func(b *ir.Builder) { b.Output("x").Store(ir.BF16, b.Int(0), b.Float(0)) },
		"cannot store int to x, whose f16":   func(b *ir.Builder) { b.Output("x").Store(ir.F16, b.Int(0), b.Int(0)) },
		"load needs a buffer and an element": func(b *ir.Builder) { b.Input("x").Load(0, b.Int(0)) },
		"add takes 2 arguments, not 1":       func(b *ir.Builder) { b.Emit(ir.Node{Op: ir.OpAdd}, b.Int(0)) },
		"index cannot stand by itself":       func(b *ir.Builder) { b.Emit(ir.Node{Op: ir.OpIndex}) },
		"axis i has extent 0":                func(b *ir.Builder) { b.For("i", 0, func(ir.Value) {}) },
		"the extent is not an integer":       func(b *ir.Builder) { b.For("i", 2.5, func(ir.Value) {}) },
		"cannot reduce with mul":             func(b *ir.Builder) { b.Reduce(ir.OpMul, "i", 4, same) },
		"the body returns no value":          func(b *ir.Builder) { b.Sum("i", 4, func(ir.Value) (none ir.Value) { return }) },
		"starts as float and becomes int": func(b *ir.Builder) {
			b.Accumulate("i", 4, b.Float(0), func(i, _ ir.Value) ir.Value { return i })
		},
		"carries 1 values but its body returns 0": func(b *ir.Builder) {
			b.Fold("i", 4, []ir.Value{b.Int(0)}, func(ir.Value, []ir.Value) []ir.Value { return nil })
		},
		"an index of x is float": func(b *ir.Builder) { b.Input("x").Tensor(ir.F32, 4).At(1.5) },
		"except by Round":        func(b *ir.Builder) { b.Float(1).Int() },
		"argument 1 is used outside its loop": func(b *ir.Builder) {
			var escaped ir.Value
			b.For("i", 4, func(i ir.Value) { escaped = i })
			escaped.Add(1)
		},
	} {
		_, err := ir.Build("k", describe)
		if pattern := `^kernel k: builder_test\.go:\d+: .*` + regexp.QuoteMeta(want); !regexp.MustCompile(pattern).MatchString(fmt.Sprint(err)) {
			t.Errorf("got error %v, want %s", err, pattern)
		}
	}
}

func TestAnErrorNamesTheDescriptionsLine(t *testing.T) {
	var line int
	_, err := ir.Build("k", func(b *ir.Builder) {
		b.For("i", 4, func(i ir.Value) {
			_, _, line, _ = runtime.Caller(0)
			i.Exp()
		})
	})
	wantError(t, err, fmt.Sprintf("builder_test.go:%d: ", line+1))
}

func TestADescriptionsOwnPanicPassesThrough(t *testing.T) {
	defer func() {
		if r := recover(); r != "mine" {
			t.Errorf("recovered %v", r)
		}
	}()
	_, _ = ir.Build("k", func(*ir.Builder) { panic("mine") })
}

func TestSharesHoistsAndPrunes(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		x, out := b.Input("x").Array(ir.F32), b.Output("out").Array(ir.F32)
		b.For("i", 4, func(i ir.Value) {
			b.Sum("unused", 4, func(j ir.Value) ir.Value { return x.At(j).Div(3) })
			out.Set(i, x.At(b.Int(0)).Sqrt().Mul(x.At(b.Int(0)).Sqrt()))
		})
	})
	if roots := nodesOf(k, ir.OpSqrt); len(roots) != 1 || !slices.Contains(k.Body, roots[0]) {
		t.Errorf("want one square root, outside the loop:\n%v", k)
	}
	if len(nodesOf(k, ir.OpLoop)) != 1 || len(nodesOf(k, ir.OpDiv)) != 0 {
		t.Errorf("the unused sum is still there:\n%v", k)
	}
}

func TestLoadsSeeEarlierStores(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		out, first := b.Output("out").Array(ir.I32), b.Int(0)
		double := func() { out.Set(first, out.At(first).Mul(2)) }
		double()
		double()
		out.Set(b.Int(1), out.At(first))
		before := out.At(first)
		b.Fold("i", 3, nil, func(ir.Value, []ir.Value) []ir.Value { double(); return nil })
		out.Set(b.Int(2), out.At(first).Sub(before))
	})
	out := toBytes[int32](1, 0, 0)
	if err := k.Run([][]byte{out}, nil); err != nil || !slices.Equal(fromBytes[int32](out), []int32{32, 4, 28}) {
		t.Errorf("got %v, %v from\n%v", fromBytes[int32](out), err, k)
	}
}

func TestSlots(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) { b.Input("a"); b.Scratch("s", 65); b.Output("b"); b.Scratch("t", 1) })
	var slots []int
	for _, buf := range k.Buffers {
		slots = append(slots, buf.Slot)
	}
	if !slices.Equal(slots, []int{0, 0, 1, 128}) || k.ScratchSize() != 192 {
		t.Errorf("slots %v, and %d bytes of scratch", slots, k.ScratchSize())
	}
}

func TestWhatNoEmitterCouldPrintIsRefused(t *testing.T) {
	for want, describe := range map[string]func(b *ir.Builder){
		`buffer "my-buf"`:     func(b *ir.Builder) { b.Input("my-buf") },
		`axis "my axis"`:      func(b *ir.Builder) { b.For("my axis", 2, func(ir.Value) {}) },
		"n is declared twice": func(b *ir.Builder) { b.Size("n"); b.Scalar("n") },
		"shr by 40":           func(b *ir.Builder) { b.Size("n").Shr(40) },
		"has -200 bytes":      func(b *ir.Builder) { b.Scratch("s", -200) },
		"argument 1 is not a": func(*ir.Builder) { ir.Value{}.Sub(1) },
		"value has no start":  func(b *ir.Builder) { b.Accumulate("i", 2, ir.Value{}, nil) },
	} {
		_, err := ir.Build("k", describe)
		wantError(t, err, want)
	}
}

func TestIntegersHaveAMagnitudeAndOperandsMayBeTyped(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		x, out := b.Input("x").Tensor(ir.I32, 2), b.Output("out").Tensor(ir.I32, 4)
		out.Set(x.At(0).Abs().Add(int32(-1)), 0)
		out.Set(x.At(1).Abs().Xor(uint32(1<<31)), 1)
		out.Set(x.At(0).Int64().Abs().Int(), 2)
		out.Set(x.At(0).Float().Mul(float32(0.5)).Round(), 3)
	})
	out := make([]byte, 16)
	if err := k.Run([][]byte{toBytes[int32](-6, 5), out}, nil); err != nil {
		t.Fatal(err)
	}
	if want := toBytes[int32](5, 5-1<<31, 6, -3); string(out) != string(want) {
		t.Errorf("got %v, want %v", out, want)
	}
}
