package contract

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAShapeNeedsJustWhatTheInterpreterTouches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, declared := range []*kernels.Kernel{kernels.Add, kernels.LayerNorm, kernels.Argmax} {
		k := irtest.IR(t, declared)
		for range 20 {
			params := make([]uint32, len(k.Params))
			for i := range params {
				params[i] = 1 + random.Uint32N(uint32(4+20*max(i-1, 0)))
			}
			s, err := ShapeOf(k, params)
			if err != nil {
				t.Fatal(err)
			}
			var enough [][]byte
			for _, b := range k.Arguments() {
				enough = append(enough, make([]byte, s.reach[b]))
			}
			wantError(t, s.Within(enough), "")
			wantError(t, k.Run(enough, params), "")
			for i, b := range k.Arguments() {
				short := slices.Clone(enough)
				short[i] = short[i][1:]
				wantError(t, s.Within(short), "buffer "+b.Name+" has")
				wantError(t, k.Run(short, params), "outside "+b.Name)
			}
		}
	}
}

func TestWhatCannotBeBoundedIsRefused(t *testing.T) {
	type v = ir.Value
	for _, c := range []struct {
		n     uint32
		index func(ids ir.Memory, i, n v) v
		want  string
	}{
		{4, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.U8).At(i) }, ""},
		{4, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.I32).At(i).And(255) }, ""},
		{4, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.U16).At(i) }, "buffer table has 1024 bytes"},
		{4, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.I8).At(i) }, "before its start"},
		{4, func(ids ir.Memory, i, _ v) v { return ids.Array(ir.I32).At(i) }, "bound it with And"},
		{4, func(ids ir.Memory, i, _ v) v { return ids.LoadIn(ir.I32, i.Mul(4), ir.Range{Max: 9}) }, "bound it with And"},
		{4, func(_ ir.Memory, i, _ v) v { return i.Sub(1) }, "byte -4 of table"},
		{4, func(_ ir.Memory, i, n v) v { return i.Sub(n).Div(3) }, "negative"},
		{0, func(_ ir.Memory, i, _ v) v { return i }, "axis i can be 0"},
		{1 << 16, func(_ ir.Memory, _, n v) v { return n.Mul(n) }, "2 GiB"}, // which is 0 in 32 bits
	} {
		k := irtest.Build(t, func(b *ir.Builder) {
			ids, table, out, n := b.Input("ids"), b.Input("table").Array(ir.F32), b.Output("out").Array(ir.F32), b.Size("n")
			b.For("i", n, func(i v) { out.Set(i, table.At(c.index(ids, i, n))) })
		})
		s, err := ShapeOf(k, []uint32{c.n})
		if err == nil {
			err = s.Within([][]byte{make([]byte, 16), make([]byte, 1024), make([]byte, 4*c.n)})
		}
		wantError(t, err, c.want)
	}
}

func TestScratchIsBoundedToo(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) {
		work, out := b.Scratch("work", 64).Array(ir.I32), b.Output("out").Array(ir.I32)
		b.For("i", b.Size("n"), func(i ir.Value) { work.Set(i, i) })
		out.Set(b.Int(0), work.At(b.Int(0)))
	})
	for n, want := range map[uint32]string{16: "", 17: "scratch work has 64 bytes"} {
		_, err := ShapeOf(k, []uint32{n})
		wantError(t, err, want)
	}
}

func TestStepsMustDivideEveryExtent(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) {
		out := b.Output("out").Array(ir.I32)
		b.For("row", b.Size("rows"), func(row ir.Value) {
			b.For("column", row.Add(1).Mul(4), func(i ir.Value) { out.Set(row.Mul(64).Add(i), i) })
		})
	})
	for _, c := range []struct {
		rows  uint32
		steps map[string]int
		want  string
	}{
		{6, map[string]int{"row": 3, "column": 4}, ""},
		{6, map[string]int{"row": 4}, "steps of 4, and the extent is 6"},
		{1, map[string]int{"row": 2}, "the extent is 1"},
		{6, map[string]int{"column": 8}, "the extent varies"},
	} {
		s, err := ShapeOf(k, []uint32{c.rows})
		if err != nil {
			t.Fatal(err)
		}
		wantError(t, s.Meets(c.steps, nil), c.want)
	}
}

func scale(by float64) func(*ir.Builder) {
	return func(b *ir.Builder) {
		x, y, n, factor := b.Input("x").Array(ir.F32), b.Output("y").Array(ir.F32), b.Size("n"), b.Scalar("factor")
		b.For("i", n, func(i ir.Value) { y.Set(i, x.At(i).Mul(factor).Mul(by)) })
	}
}

func TestBind(t *testing.T) {
	k, both := irtest.Build(t, scale(2)), make([]float32, 8)
	x, y := both[:4], both[4:]
	for _, factor := range []any{2, 2.0, float32(2)} {
		c, err := Bind(k, []any{x, y, 4, factor})
		if err != nil || len(c.Buffers[1]) != 16 || !slices.Equal(c.Params, []uint32{4, math.Float32bits(2)}) {
			t.Errorf("got %v, %v", c, err)
		}
	}
	for want, args := range map[string][]any{
		"4 arguments (x, y, n, factor), not 3":            {x, 4, 2.0},
		"buffer x is a []float64":                         {[]float64{1}, y, 4, 2.0},
		"buffer x is a []*int":                            {[]*int{nil}, y, 4, 2.0},
		"buffer x is a []int32, but its elements are f32": {make([]int32, 4), y, 4, 2.0},
		"buffer y is a <nil>":                             {x, nil, 4, 2.0},
		"x and y overlap":                                 {both[1:5], y, 4, 2.0},
		"parameter n is a float64":                        {x, y, 4.0, 2.0},
		"parameter n is -1":                               {x, y, -1, 2.0},
		"parameter n is 4294967300":                       {x, y, int64(1<<32 + 4), 2.0},
		"parameter factor is a <nil>":                     {x, y, 4, nil},
	} {
		_, err := Bind(k, args)
		wantError(t, err, want)
	}
}

func TestAStampFollowsTheDescriptionAndNotItsName(t *testing.T) {
	k, renamed, other := irtest.Build(t, scale(2)), irtest.Build(t, scale(2)), irtest.Build(t, scale(3))
	renamed.Name = "another"
	if hash := Stamp("code", k); Foreign(hash, renamed) || !Foreign(hash, other) || Foreign("code", other) {
		t.Errorf("%s against %s and %s", hash, Stamp("code", renamed), Stamp("code", other))
	}
}

func copying(from ir.Elem, r ir.Range) func(*ir.Builder) {
	return func(b *ir.Builder) {
		x, out := b.Input("x"), b.Output("out")
		out.Store(ir.I32, b.Int(0), x.LoadIn(from, b.Int(0), r))
	}
}

func TestASliceMustHoldItsBuffersElements(t *testing.T) {
	for _, c := range []struct {
		elem  ir.Elem
		slice any
		want  string
	}{
		{ir.I8, []float32{1}, "buffer x is a []float32, but its elements are i8: want a []int8"},
		{ir.I8, []int32{1}, "want a []int8"},
		{ir.U8, []int8{-1}, "want a []uint8"},
		{ir.I32, []float32{1}, "want a []int32"},
		{ir.I8, []int8{1}, ""},
		{ir.I32, []uint32{1}, ""},
		{ir.I32, make([]byte, 4), ""},
	} {
		_, err := Bind(irtest.Build(t, copying(c.elem, ir.Range{})), []any{c.slice, make([]int32, 1)})
		wantError(t, err, c.want)
	}
}

func TestAStampFollowsDeclaredRanges(t *testing.T) {
	narrow, wide := irtest.Build(t, copying(ir.U8, ir.Range{Max: 15})), irtest.Build(t, copying(ir.U8, ir.Range{Max: 127}))
	if !Foreign(Stamp("code", narrow), wide) {
		t.Error("code that counts on a range passes for that of a wider one")
	}
}
