package ir_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/crown/crown/ir"
)

// A sampled is an expression and, worked out in plain Go, its value on each of a few inputs.
type sampled struct {
	ir.Value
	text string
	want [12]int32
}

var integerOps = []struct {
	symbol string
	build  func(ir.Value, any) ir.Value
	plain  func(a, b int64) int64
}{
	{"+", ir.Value.Add, func(a, b int64) int64 { return a + b }},
	{"+", ir.Value.Add, func(a, b int64) int64 { return a + b }},
	{"-", ir.Value.Sub, func(a, b int64) int64 { return a - b }},
	{"*", ir.Value.Mul, func(a, b int64) int64 { return a * b }},
	{"*", ir.Value.Mul, func(a, b int64) int64 { return a * b }},
	{"/", ir.Value.Div, func(a, b int64) int64 { return a / b }},
	{"%", ir.Value.Rem, func(a, b int64) int64 { return a % b }},
	{"min", ir.Value.Min, func(a, b int64) int64 { return min(a, b) }},
	{"max", ir.Value.Max, func(a, b int64) int64 { return max(a, b) }},
	{"&", ir.Value.And, func(a, b int64) int64 { return a & b }},
	{"|", ir.Value.Or, func(a, b int64) int64 { return a | b }},
	{"^", ir.Value.Xor, func(a, b int64) int64 { return a ^ b }},
	{"<<", ir.Value.Shl, func(a, b int64) int64 { return a << b }},
	{">>", ir.Value.Shr, func(a, b int64) int64 { return int64(uint32(a) >> b) }},
}

// combine applies a random op, unless the IR leaves it undefined for one of the inputs. The builder takes it that a
// dividend has not wrapped, so nothing that has is divided.
func combine(r *rand.Rand, x, y sampled, wrapped map[*ir.Node]bool) (z sampled, ok bool) {
	op, wraps := integerOps[r.IntN(len(integerOps))], wrapped[x.Node] || wrapped[y.Node]
	for i := range z.want {
		a, b := int64(x.want[i]), int64(y.want[i])
		divides, shifts := op.symbol == "/" || op.symbol == "%", op.symbol == "<<" || op.symbol == ">>"
		if divides && (a < 0 || b < 1 || wrapped[x.Node]) || shifts && (b < 0 || b > 31) {
			return z, false
		}
		exact := op.plain(a, b)
		z.want[i], wraps = int32(exact), wraps || exact != int64(int32(exact))
	}
	z.Value, z.text = op.build(x.Value, y.Value), fmt.Sprintf("(%s %s %s)", x.text, op.symbol, y.text)
	wrapped[z.Node] = wrapped[z.Node] || wraps
	return z, true
}

// Whatever the builder makes of an expression has the expression's value, and a range that holds it.
func TestPropertiesOfIntegerExpressions(t *testing.T) {
	constants := []int32{0, 1, 2, 3, 4, 5, 7, 8, 12, 15, 16, 31, 32, 48, 255, 256, -1, -8, -16, math.MaxInt32, math.MinInt32}
	ranges := []ir.Range{
		{Max: 1}, {Max: 3}, {Max: 4}, {Max: 15}, {Max: 16}, {Max: 255}, {Min: 1, Max: 31}, {Min: -1, Max: 2}, {Min: -128, Max: 127},
		{Max: 1 << 16}, {Max: math.MaxInt32}, {Min: math.MinInt32, Max: math.MaxInt32},
	}
	for seed := range uint64(1500) {
		r := rand.New(rand.NewPCG(seed, 0))
		var pool []sampled
		var in []byte
		const samples = len(sampled{}.want)
		k := mustBuild(t, func(b *ir.Builder) {
			x, out := b.Input("x"), b.Output("out").Array(ir.I32)
			b.For("sample", samples, func(i ir.Value) {
				for range 4 {
					span := ranges[r.IntN(len(ranges))]
					leaf := sampled{Value: x.LoadIn(ir.I32, i.Mul(4).Add(len(in)), span), text: fmt.Sprintf("x%d%v", len(pool), span)}
					for j := range leaf.want {
						leaf.want[j] = int32([]int64{span.Min, span.Max, span.Min + r.Int64N(span.Max-span.Min+1)}[r.IntN(3)])
					}
					pool, in = append(pool, leaf), append(in, toBytes(leaf.want)...)
				}
				operand := func(constantOdds int) sampled {
					if r.IntN(10) >= constantOdds {
						return pool[max(r.IntN(len(pool)), r.IntN(len(pool)))]
					}
					c := constants[r.IntN(len(constants))]
					s := sampled{Value: b.Int(int(c)), text: fmt.Sprint(c)}
					for j := range s.want {
						s.want[j] = c
					}
					return s
				}
				for wrapped := map[*ir.Node]bool{}; len(pool) < 32; {
					if z, ok := combine(r, operand(1), operand(6), wrapped); ok {
						pool = append(pool, z)
					}
				}
				for j, s := range pool {
					out.Set(i.Add(j*samples), s.Value)
				}
			})
		})
		out := make([]byte, 4*samples*len(pool))
		if err := k.Run([][]byte{in, out}, nil); err != nil {
			t.Fatalf("seed %d: %v\n%v", seed, err, k)
		}
		for i, got := range fromBytes[int32](out) {
			s := pool[i/samples]
			if want, span := s.want[i%samples], s.Node.Range; got != want || int64(want) < span.Min || int64(want) > span.Max {
				t.Fatalf("seed %d: %s is %d in %v, want %d", seed, s.text, got, span, want)
			}
		}
	}
}

// Lowering counts on these: they make loads contiguous and unpacking short.
func TestEqualIntegersAreOneNode(t *testing.T) {
	mustBuild(t, func(b *ir.Builder) {
		x, y, octet := b.Size("x"), b.Size("y"), b.Input("bytes").Load(ir.U8, b.Int(0))
		b.For("lane", 8, func(lane ir.Value) {
			row := octet.Mul(8).Add(lane) // which cannot wrap round
			for i, pair := range [][2]ir.Value{
				{x.Add(y).Add(3), b.Int(1).Add(y).Add(x).Add(2)},
				{x.Add(y).Mul(2).Sub(y), x.Add(y).Add(x)},
				{x.Sub(x), b.Int(0)},
				{x.Mul(1).Div(1).Or(0).Xor(0).Shl(0).Shr(0).And(-1), x},
				{row.Div(8), octet},
				{row.Rem(8), lane},
				{row.Div(16), octet.Div(2)},
				{row.Rem(16), octet.Rem(2).Mul(8).Add(lane)},
				{row.Xor(1), octet.Mul(8).Add(lane.Xor(1))},
				{octet.And(255), octet},
				{x.And(0x3c).And(0x0f), x.And(0x0c)},
				{octet.Shr(2).And(3).Shl(4), octet.Shl(2).And(0x30)},
				{x.Cast().Cast(), x},
			} {
				if pair[0] != pair[1] {
					t.Errorf("pair %d is two nodes", i)
				}
			}
		})
	})
}

// The property above shows that ranges are safe, which the widest would be too.
func TestRangesAreTight(t *testing.T) {
	mustBuild(t, func(b *ir.Builder) {
		x := b.Input("x")
		u, s, word := x.Load(ir.U8, b.Int(0)), x.Load(ir.I8, b.Int(1)), x.Load(ir.I32, b.Int(4))
		for want, v := range map[[2]int64]ir.Value{
			{-8, 7}:         u.And(15).Sub(8),
			{0, 15}:         u.Shr(4),
			{0, 63}:         u.And(15).Or(u.Shr(6).Shl(4)),
			{-32640, 32385}: u.Mul(s),
			{0, 85}:         u.Div(3),
			{0, 9}:          u.Rem(10),
			{0, 6}:          word.And(6),
			{-3, 5}:         word.Max(-3).Min(5),
		} {
			if got := v.Node.Range; [2]int64{got.Min, got.Max} != want {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	})
}

func TestFloatsAreLeftAsWritten(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		x := b.Scalar("x")
		b.Output("out").Store(ir.F32, b.Int(0), x.Add(0).Add(1).Add(2).Mul(1).Mul(0).Div(2).Add(x.Sub(x)))
	})
	for op, want := range map[ir.Op]int{ir.OpAdd: 4, ir.OpMul: 2, ir.OpDiv: 1, ir.OpSub: 1, ir.OpFMA: 0} {
		if got := len(nodesOf(k, op)); got != want {
			t.Errorf("%d of %v, want %d:\n%v", got, op, want, k)
		}
	}
}

func TestConstantsDecideAChoice(t *testing.T) {
	mustBuild(t, func(b *ir.Builder) {
		x, y := b.Scalar("x"), b.Scalar("y")
		if b.Int(-1).IfLess(2, x, y) != x || b.Int(2).IfLess(2, x, y) != y {
			t.Error("a choice by two constants is still there")
		}
	})
}
