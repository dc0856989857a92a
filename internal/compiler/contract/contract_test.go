package contract

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("got %v, want %q", err, want)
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
		wantError(t, WholeSteps(k, c.steps, []uint32{c.rows}), c.want)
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
		"parameter n is a float64":                        {x, y, 4.0, 2.0},
		"parameter n is -1":                               {x, y, -1, 2.0},
		"parameter n is 4294967300":                       {x, y, int64(1<<32 + 4), 2.0},
		"parameter factor is a <nil>":                     {x, y, 4, nil},
	} {
		_, err := Bind(k, args)
		wantError(t, err, want)
	}
}

func TestAFloat64TakesTwoParameters(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) {
		out, alpha := b.Output("out").Array(ir.F64), b.Scalar64("alpha")
		out.Set(b.Size("at"), alpha)
	})
	c, err := Bind(k, []any{make([]float64, 2), 0.1, 1})
	if bits := math.Float64bits(0.1); err != nil || !slices.Equal(c.Params, []uint32{uint32(bits), uint32(bits >> 32), 1}) {
		t.Errorf("got %x, %v", c.Params, err)
	}
	_, err = Bind(k, []any{make([]float64, 2), 0.1})
	wantError(t, err, "takes 3 arguments (out, alpha, at)")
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
