package codegen_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

func TestANegativeExtentHasNoIterationOnAGPU(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) {
		x, out, extent := b.Input("x").Array(ir.I32), b.Output("out").Array(ir.I32), b.Size("n").Sub(20).Mul(6)
		out.Set(b.Int(0), b.Accumulate("i", extent, b.Int(5), func(i, sum ir.Value) ir.Value { return sum.Add(x.At(i)) }))
	})
	for _, split := range []codegen.Split{{Lanes: 4}, {Stage: 4}, {Unroll: 3}} {
		for _, n := range []int{0, 19, 20, 21} {
			args := irtest.Args{"x": irtest.Ints(1, 2, 3, 4, 5, 6), "out": irtest.Poison(4), "n": n}
			wantSameOnGPU(t, k, splits{"i": split}, roomyGPU, args)
		}
	}
}

func TestAGPURefusesWideValuesByTheirLine(t *testing.T) {
	for want, value := range map[string]func(b *ir.Builder) ir.Value{
		`legalize_test.go:\d+: .* has no float64`: func(b *ir.Builder) ir.Value { return b.Scalar64("x").Float() },
		`legalize_test.go:\d+: .* has no int64`:   func(b *ir.Builder) ir.Value { return b.Size("n").Int64().Shl(3).Int().Float() },
		`parameter x: .* has no float64`:          func(b *ir.Builder) ir.Value { b.Scalar64("x"); return b.Float(0) },
	} {
		k := irtest.Build(t, func(b *ir.Builder) { b.Output("out").Store(ir.F32, b.Int(0), value(b)) })
		if _, err := codegen.LowerGPU(k, codegen.Schedule{}, roomyGPU, nil); !regexp.MustCompile(want).MatchString(fmt.Sprint(err)) {
			t.Errorf("got error %v, want %s", err, want)
		}
	}
}

func TestLoweringKeepsTheBitsOfAWideReduction(t *testing.T) {
	const terms = 96
	x, random := make([]byte, 0, 8*terms), rand.New(rand.NewPCG(1, 2))
	for range terms {
		x = binary.LittleEndian.AppendUint64(x, math.Float64bits(random.NormFloat64()))
	}
	for _, e := range []ir.Elem{ir.I64, ir.F64} {
		for _, op := range []ir.Op{ir.OpAdd, ir.OpMin, ir.OpMax} {
			for _, n := range []int{64, 91} {
				k := irtest.Build(t, func(b *ir.Builder) {
					in := b.Input("x").Array(e)
					b.Output("out").Store(e, b.Int(0), b.Reduce(op, "i", n, in.At))
				})
				s, target := codegen.Schedule{Axes: splits{"i": {Lanes: 4}}}, codegen.Target{Lanes: 4, Exact: true, Masked: 4}
				wantSameBits(t, k, s, target, irtest.Args{"x": x, "out": irtest.Poison(8)})
			}
		}
	}
}
