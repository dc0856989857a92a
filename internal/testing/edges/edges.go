// Package edges has small kernels on the inputs for which targets' own instructions disagree, with their results by
// plain Go. Only tests import it.
package edges

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/crown/crown/ir"
)

// Case is a kernel with an input, an output and one size, which is the extent of its axis "i". The output starts as all ones.
type Case struct {
	Name     string
	Describe func(*ir.Builder)
	In, Want []byte
	N        int  // a multiple of any target's lanes
	Wide     bool // it has 64-bit values, so no GPU can
}

const count = 1024

var (
	ints = []int32{
		0, 1, -1, 2, -2, 3, 4, -7, -8, 15, 16, 31, 32, 33, 127, 128, -129, 255, 256, 300, 65535, 65536, -65537,
		1 << 30, 1<<30 + 5, math.MaxInt32 - 1, math.MaxInt32, math.MinInt32, math.MinInt32 + 1,
	}
	floats = []int32{
		0, math.MinInt32, bits(0.5), bits(-1.5), bits(2.5), bits(1<<31 - 128), bits(128 - 1<<31), bits(1 << 31), bits(-1 << 31),
		bits(1e20), bits(-1e20), 0x7f800000, -0x00800000, 0x7fc00000, -0x00400000, // the infinities, and two NaNs
	}
)

func bits(x float32) int32  { return int32(math.Float32bits(x)) }
func float(x int32) float32 { return math.Float32frombits(uint32(x)) }

// pairs has every pair of the values, and then random ones.
func pairs(values []int32) (xs, ys []int32) {
	for _, x := range values {
		for _, y := range values {
			xs, ys = append(xs, x), append(ys, y)
		}
	}
	for random := rand.New(rand.NewPCG(1, 2)); len(xs) < count; {
		const normal = 1 << 24 // keeps a float from being subnormal, which a GPU may flush
		xs, ys = append(xs, int32(random.Uint32())|normal), append(ys, values[random.IntN(len(values))])
	}
	return xs, ys
}

func encode(values []int32, size int) (data []byte) {
	for _, v := range values {
		data = append(data, binary.LittleEndian.AppendUint32(nil, uint32(v))[:size]...)
	}
	return data
}

// elementwise stores an op's result for each pair of the values.
func elementwise(name string, values []int32, to ir.Elem, op func(x, y ir.Value) ir.Value, plain func(x, y int32) int32) Case {
	xs, ys := pairs(values)
	want := make([]int32, count)
	for i := range want {
		want[i] = plain(xs[i], ys[i])
	}
	describe := func(b *ir.Builder) {
		in, out := b.Input("in").Array(ir.I32), b.Output("out").Array(to)
		b.For("i", b.Size("n"), func(i ir.Value) { out.Set(i, op(in.At(i), in.At(i.Add(count)))) })
	}
	return Case{Name: name, Describe: describe, In: encode(slices.Concat(xs, ys), 4), Want: encode(want, to.Size()), N: count}
}

func choose[T any](first bool, x, y T) T {
	if first {
		return x
	}
	return y
}

func quotient(x, y int32) int32 {
	if y == 0 {
		return 0
	}
	return x / y
}

func round(x, _ int32) int32 {
	switch f := math.RoundToEven(float64(float(x))); {
	case math.IsNaN(f):
		return 0
	case f > math.MaxInt32:
		return math.MaxInt32
	case f < math.MinInt32:
		return math.MinInt32
	default:
		return int32(f)
	}
}

// Cases returns them all.
func Cases() []Case {
	type v = ir.Value
	table := []byte{9, 200, 7, 31, 5}
	all := []Case{
		elementwise("shl", ints, ir.I32, func(x, y v) v { return x.Shl(y) }, func(x, y int32) int32 { return x << uint32(y) }),
		elementwise("shr", ints, ir.I32, func(x, y v) v { return x.Shr(y) }, func(x, y int32) int32 { return int32(uint32(x) >> uint32(y)) }),
		elementwise("lookup", ints, ir.I32, func(x, _ v) v { return x.Lookup(table) }, func(x, _ int32) int32 { return int32(table[min(max(x, 0), 4)]) }),
		elementwise("wrapped", ints, ir.I32, func(x, _ v) v { return x.Mul(12).Div(4) }, func(x, _ int32) int32 { return x * 12 / 4 }),
		elementwise("round", floats, ir.I32, func(x, _ v) v { return x.Cast().Round() }, round),
		elementwise("min", floats, ir.I32, func(x, y v) v { return x.Cast().Min(y.Cast()).Cast() },
			func(x, y int32) int32 { return choose(float(x) < float(y), x, y) }),
		elementwise("max", floats, ir.I32, func(x, y v) v { return x.Cast().Max(y.Cast()).Cast() },
			func(x, y int32) int32 { return choose(float(x) > float(y), x, y) }),
		elementwise("log", append([]int32{1, 0x1234, 0x7fffff, 0x800000, 0x7f7fffff}, floats...), ir.I32,
			func(x, _ v) v { return x.Cast().Log().Mul(16).Round() },
			func(x, _ int32) int32 { return round(bits(float32(16*math.Log(float64(float(x))))), 0) }),
		fourLookups(), emptyLoops(), negativeExtents(), greatestOfRow(),
	}
	for _, e := range []ir.Elem{ir.U8, ir.I8, ir.U16} {
		all = append(all, elementwise("store_"+e.String(), ints, e, func(x, _ v) v { return x }, func(x, _ int32) int32 { return x }))
	}
	for _, d := range []int32{3, 4, 7, 1000, 1<<30 + 1, math.MaxInt32} {
		all = append(all,
			elementwise(fmt.Sprint("div", d), ints, ir.I32, func(x, _ v) v { return x.Div(int(d)) }, func(x, _ int32) int32 { return x / d }),
			elementwise(fmt.Sprint("rem", d), ints, ir.I32, func(x, _ v) v { return x.Rem(int(d)) }, func(x, _ int32) int32 { return x % d }))
	}
	all = append(all,
		elementwise("div", ints, ir.I32, func(x, y v) v { return x.Div(y) }, quotient),
		elementwise("rem", ints, ir.I32, func(x, y v) v { return x.Rem(y) }, func(x, y int32) int32 { return x - quotient(x, y)*y }),
		elementwise("popcount", ints, ir.I32, func(x, _ v) v { return x.PopCount() }, func(x, _ int32) int32 { return int32(ones(int64(uint32(x)))) }),
	)
	return append(all, wideCases()...)
}

// fourLookups has the form of a lookup that takes four bytes at once, in a table that needs escaping in every language.
func fourLookups() Case {
	table, shifts := []byte{0x81, 0, 0xff, 0x7f, 0x80, 1, '"', '\\', '%', 0xc3, 0xa9, 0x5a, 13, 10, 0xf0, 0x0f}, [4]int{3, 7, 12, 20}
	c := elementwise("lookups", ints, ir.I32, nil, func(x, _ int32) (word int32) {
		for i, shift := range shifts {
			word |= int32(table[x>>shift&15]) << (8 * i)
		}
		return word
	})
	c.Describe = func(b *ir.Builder) {
		in, out := b.Input("in").Array(ir.I32), b.Output("out").Array(ir.I32)
		b.For("i", b.Size("n"), func(i ir.Value) {
			var entries [4]ir.Value
			for j, shift := range shifts {
				entries[j] = in.At(i).Shr(shift).And(15).Lookup(table)
			}
			out.Set(i, b.Pack(entries))
		})
	}
	return c
}

// emptyLoops reads the extents of a fold and of a parallel loop from its input, where some are 0.
func emptyLoops() Case {
	const width = 64
	steps := []byte{0, 3, 0, 1}
	var sums, lasts, marks []int32
	for _, n := range steps {
		for i := range int32(width) {
			sums, lasts, marks = append(sums, i+100*int32(n)), append(lasts, choose(n > 0, int32(n)-1, -5)), append(marks, choose[int32](n > 0, 7, -1))
		}
	}
	describe := func(b *ir.Builder) {
		in, out, n := b.Input("in").Array(ir.U8), b.Output("out").Array(ir.I32), b.Size("n")
		b.For("row", len(steps), func(row ir.Value) {
			b.For("i", n, func(i ir.Value) {
				at := func(plane int) ir.Value { return row.Add(plane * len(steps)).Mul(width).Add(i) }
				// The second value is never read within the fold, so only an empty fold needs its start.
				results := b.Fold("step", in.At(row), []ir.Value{i, b.Int(-5)}, func(step ir.Value, carried []ir.Value) []ir.Value {
					return []ir.Value{carried[0].Add(100), step}
				})
				out.Set(at(0), results[0])
				out.Set(at(1), results[1])
				b.For("mark", in.At(row).And(1), func(ir.Value) { out.Set(at(2), b.Int(7)) })
			})
		})
	}
	return Case{Name: "empty", Describe: describe, In: steps, Want: encode(slices.Concat(sums, lasts, marks), 4), N: width}
}

// negativeExtents reads the extent of its axis "i" from its input, where most are negative.
func negativeExtents() Case {
	const width = 64
	extents := []int32{-1, width, -width, math.MinInt32 + width, 0, -1000}
	var want []int32
	for _, n := range extents {
		want = append(want, slices.Repeat([]int32{choose[int32](n > 0, 7, -1)}, width)...)
	}
	describe := func(b *ir.Builder) {
		in, out := b.Input("in").Array(ir.I32), b.Output("out").Array(ir.I32)
		b.Size("n")
		b.For("row", len(extents), func(row ir.Value) {
			b.For("i", in.At(row), func(i ir.Value) { out.Set(row.Mul(width).Add(i), b.Int(7)) })
		})
	}
	return Case{Name: "negative", Describe: describe, In: encode(extents, 4), Want: encode(want, 4), N: width}
}

// greatestOfRow shows each lane's view of a reduction, over rows that have both zeros, or a NaN in each place in turn.
func greatestOfRow() Case {
	const width = 32
	var in, want []int32
	for row := range 2 * width {
		terms, greatest := slices.Repeat([]int32{math.MinInt32}, width), int32(0)
		if terms[row/2] = 0; row%2 == 1 {
			terms[row/2], greatest = -0x00400000, math.MaxInt32
		}
		in, want = append(in, terms...), append(want, slices.Repeat([]int32{greatest}, width)...)
	}
	describe := func(b *ir.Builder) {
		in, out, n := b.Input("in").Array(ir.F32), b.Output("out").Array(ir.I32), b.Size("n")
		b.For("row", 2*width, func(row ir.Value) {
			greatest := b.Reduce(ir.OpMax, "i", width, func(i ir.Value) ir.Value { return in.At(row.Mul(width).Add(i)) })
			b.For("i", n, func(i ir.Value) { out.Set(row.Mul(width).Add(i), greatest.Cast()) })
		})
	}
	return Case{Name: "greatest", Describe: describe, In: encode(in, 4), Want: encode(want, 4), N: width}
}
