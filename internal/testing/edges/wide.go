package edges

import (
	"encoding/binary"
	"math"
	mathbits "math/bits"
	"math/rand/v2"
	"slices"

	"github.com/crown/crown/ir"
)

var (
	ints64 = []int64{
		0, 1, -1, 2, 31, 32, 63, 64, 65, 255, -256, math.MaxInt32, math.MinInt32, 1 << 31, 1<<32 - 1, 1 << 32, 1<<32 + 3, -1 << 32,
		0x123456789abcdef, math.MaxInt64, math.MinInt64, math.MinInt64 + 1,
	}
	floats64 = []int64{
		0, math.MinInt64, 1, bits64(0.1), bits64(-1.5), bits64(3), bits64(1 + 0x1p-24), bits64(1 + 0x3p-24), bits64(1 + 0x1p-30), bits64(0x1p-140),
		bits64(1e300), bits64(-1e-300), bits64(math.MaxFloat64), bits64(math.Inf(1)), bits64(math.Inf(-1)), nan64,
	}
)

const nan64 = 0x7ff8 << 48

func ones(x int64) int64     { return int64(mathbits.OnesCount64(uint64(x))) }
func bits64(x float64) int64 { return int64(math.Float64bits(x)) }
func double(x int64) float64 { return math.Float64frombits(uint64(x)) }

func encode64(values []int64) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}

// wide is [elementwise] for 64 bits.
func wide(name string, values []int64, op func(x, y ir.Value) ir.Value, plain func(x, y int64) int64) Case {
	var xs, ys, want []int64
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		x, y := int64(random.Uint64()), int64(random.Uint64())>>random.IntN(64)
		if i < len(values)*len(values) {
			x, y = values[i/len(values)], values[i%len(values)]
		}
		xs, ys, want = append(xs, x), append(ys, y), append(want, plain(x, y))
	}
	describe := func(b *ir.Builder) {
		in, out := b.Input("in").Array(ir.I64), b.Output("out").Array(ir.I64)
		b.For("i", b.Size("n"), func(i ir.Value) { out.Set(i, op(in.At(i), in.At(i.Add(count)))) })
	}
	return Case{Name: name, Describe: describe, In: encode64(slices.Concat(xs, ys)), Want: encode64(want), N: count, Wide: true}
}

// wideFloat is [wide] for floats. It stores every NaN as the same one.
func wideFloat(name string, op func(x, y ir.Value) ir.Value, plain func(x, y float64) float64) Case {
	return wide(name, floats64,
		func(x, y ir.Value) ir.Value {
			result := op(x.Cast(), y.Cast())
			return result.Abs().Cast().IfLess(bits64(math.Inf(1))+1, result.Cast(), x.And(0).Or(nan64))
		},
		func(x, y int64) int64 {
			result := plain(double(x), double(y))
			return choose(math.IsNaN(result), nan64, bits64(result))
		})
}

func wideCases() []Case {
	type v = ir.Value
	const large uint64 = 0xfedcba9876543210
	return []Case{
		wide("add_i64", ints64, func(x, y v) v { return x.Add(y) }, func(x, y int64) int64 { return x + y }),
		wide("sub_i64", ints64, func(x, y v) v { return x.Sub(y) }, func(x, y int64) int64 { return x - y }),
		wide("mul_i64", ints64, func(x, y v) v { return x.Mul(y) }, func(x, y int64) int64 { return x * y }),
		wide("min_i64", ints64, func(x, y v) v { return x.Min(y) }, func(x, y int64) int64 { return min(x, y) }),
		wide("max_i64", ints64, func(x, y v) v { return x.Max(y) }, func(x, y int64) int64 { return max(x, y) }),
		wide("logic_i64", ints64, func(x, y v) v { return x.And(large).Xor(y.Or(1 << 40)) },
			func(x, y int64) int64 { return int64(uint64(x)&large) ^ (y | 1<<40) }),
		wide("shl_i64", ints64, func(x, y v) v { return x.Shl(y) }, func(x, y int64) int64 { return x << uint64(y) }),
		wide("shr_i64", ints64, func(x, y v) v { return x.Shr(y.Int()) }, func(x, y int64) int64 { return int64(uint64(x) >> uint32(y)) }),
		wide("rotate_i64", ints64, func(x, _ v) v { return x.Shl(41).Or(x.Shr(23)) },
			func(x, _ int64) int64 { return int64(mathbits.RotateLeft64(uint64(x), 41)) }),
		wide("popcount_i64", ints64, func(x, _ v) v { return x.PopCount() }, func(x, _ int64) int64 { return ones(x) }),
		wide("cut_i64", ints64, func(x, y v) v { return x.Int().Add(y.Int()).Int64() }, func(x, y int64) int64 { return int64(int32(x + y)) }),
		wide("choose_narrow", ints64, func(x, y v) v { return x.IfLess(y, y.Int(), x.Int()).Int64() },
			func(x, y int64) int64 { return int64(int32(max(x, y))) }),
		wide("choose_wide", ints64, func(x, y v) v { return x.Int().IfLess(y.Int(), x, y) },
			func(x, y int64) int64 { return choose(int32(x) < int32(y), x, y) }),
		wide("int_to_f64", ints64, func(x, _ v) v { return x.Int().Float64().Cast() }, func(x, _ int64) int64 { return bits64(float64(int32(x))) }),

		wideFloat("add_f64", func(x, y v) v { return x.Add(y) }, func(x, y float64) float64 { return x + y }),
		wideFloat("sub_f64", func(x, y v) v { return x.Sub(y) }, func(x, y float64) float64 { return x - y }),
		wideFloat("div_f64", func(x, y v) v { return x.Div(y) }, func(x, y float64) float64 { return x / y }),
		wideFloat("unfused_f64", func(x, y v) v { return x.Mul(y).Add(-0.3) }, func(x, y float64) float64 { return float64(x*y) - 0.3 }),
		wideFloat("fma_f64", func(x, y v) v { return x.FMA(y, -0.3) }, func(x, y float64) float64 { return math.FMA(x, y, -0.3) }),
		wideFloat("sqrt_f64", func(x, _ v) v { return x.Sqrt() }, func(x, _ float64) float64 { return math.Sqrt(x) }),
		wideFloat("min_f64", func(x, y v) v { return x.Min(y) }, func(x, y float64) float64 { return choose(x < y, x, y) }),
		wideFloat("max_f64", func(x, y v) v { return x.Max(y) }, func(x, y float64) float64 { return choose(x > y, x, y) }),
		wideFloat("choose_f64", func(x, y v) v { return x.IfLess(y, y.Abs(), x) }, func(x, y float64) float64 { return choose(x < y, math.Abs(y), x) }),
		wideFloat("round_f64", func(x, _ v) v { return x.Float().Float64() }, func(x, _ float64) float64 { return float64(float32(x)) }),
	}
}
