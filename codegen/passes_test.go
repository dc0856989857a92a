package codegen_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Whatever the factors' ranges, the sum is exact. The interpreter fails on a 16-bit sum that overflows.
func TestByteProductsOfAnyRange(t *testing.T) {
	for seed := range seeds(400) {
		s := irtest.NewSource(seed)
		terms, elem := irtest.Pick(s, 2, 4, 16, 32, 64), irtest.Pick(s, ir.U8, ir.U8, ir.I8)
		shift, mask, offset := irtest.Pick(s, 0, 0, 1, 4), irtest.Pick(s, -1, -1, 1, 15, 31, 63, 127), irtest.Pick(s, 0, 0, 1, -8, -32, -128, 200)
		left, spacing, swap := irtest.Pick(s, 0, 0, 0, 1, 4), irtest.Pick(s, 1, 1, 1, 2), s.IntN(2) == 0
		span := irtest.Pick(s, ir.Range{Min: -127, Max: 127}, ir.Range{Min: -127, Max: 127}, ir.Range{Min: -128, Max: 127}, ir.Range{Max: 7})
		table := irtest.Pick(s, nil, nil, []byte{3, 0, 29, 7}, []byte{0xff, 0x80, 1, 0x7f, 0x3c, 0, 0xe1, 0x90})
		const rows = 7
		k := irtest.Build(t, func(b *ir.Builder) {
			a, x, out := b.Input("a").Array(elem), b.Input("x"), b.Output("out").Array(ir.I32)
			b.For("row", rows, func(row ir.Value) {
				out.Set(row, b.Sum("i", terms, func(i ir.Value) ir.Value {
					i = row.Mul(terms).Add(i)
					u, v := a.At(i.Mul(spacing)).Shr(shift).And(mask), x.LoadIn(ir.I8, i, span)
					if table != nil {
						u = u.And(len(table) - 1).Lookup(table)
					}
					u = u.Shl(left).Add(offset)
					if swap {
						return v.Mul(u)
					}
					return u.Mul(v)
				}))
			})
		})
		// Six rows pair the extremes, and the last is random.
		var a, x []byte
		for _, code := range []byte{0x7f, 0x80, 0xff} {
			for _, value := range []int64{span.Min, span.Max} {
				a, x = append(a, slices.Repeat([]byte{code}, terms*spacing)...), append(x, slices.Repeat([]byte{byte(value)}, terms)...)
			}
		}
		for range terms * spacing {
			a, x = append(a, byte(s.Uint32())), append(x, byte(span.Min+s.Int64N(span.Max-span.Min+1)))
		}
		for _, target := range dotTargets {
			wantSameBits(t, k, codegen.Schedule{}, target, irtest.Args{"a": a, "x": x, "out": irtest.Poison(4 * rows)})
		}
	}
}

func lowerMatMul(t *testing.T, format string, tokens int, dot codegen.Dot, prefetch map[string]int) *ir.Kernel {
	t.Helper()
	f, _ := quant.Lookup(format)
	k := irtest.IR(t, kernels.MatMul(f))
	s := codegen.Schedule{Axes: splits{"row": {Lanes: 16}, "token": {Tile: tokens}}, Prefetch: prefetch}
	return mustLower(t, k, s, codegen.Target{Lanes: 16, Dot: dot})
}

// Falling back to single products would be right too, so only counting shows that the passes did their work.
func TestAGroupTakesTheFewestProducts(t *testing.T) {
	for _, c := range []struct {
		format string
		dot    codegen.Dot
		want   [3]int // of OpDot4, OpPairs and OpWiden
	}{
		{"Q4_0", codegen.DotNone, [3]int{}},
		{"Q4_0", codegen.DotQuads, [3]int{8, 0, 0}},
		{"Q8_0", codegen.DotQuads, [3]int{8, 0, 0}},
		{"Q4_0", codegen.DotPairs, [3]int{0, 8, 1}},
		{"Q5_0", codegen.DotPairs, [3]int{0, 8, 2}},
		{"MXFP4", codegen.DotPairs, [3]int{0, 8, 2}},
		{"IQ4_NL", codegen.DotPairs, [3]int{0, 16, 2}},
	} {
		k := lowerMatMul(t, c.format, 1, c.dot, nil)
		if got := [3]int{countOps(k, ir.OpDot4), countOps(k, ir.OpPairs), countOps(k, ir.OpWiden)}; got != c.want {
			t.Errorf("%s with dot %d: got %v, want %v", c.format, c.dot, got, c.want)
		}
	}
}

// Each nibble of an entry has its own table, so nothing is left to take apart after a lookup.
func TestALookupGoesStraightIntoItsProduct(t *testing.T) {
	k := lowerMatMul(t, "IQ4_NL", 1, codegen.DotPairs, nil)
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpPairs && n.Args[0].Op != ir.OpLookup {
			t.Fatalf("%v multiplies the result of %v", n, n.Args[0].Op)
		}
	}
	if got := countOps(k, ir.OpLookup); got != 16 {
		t.Errorf("32 weights take %d lookups, want 16", got)
	}
}

func TestATileUnpacksItsWeightsOnce(t *testing.T) {
	one, six := lowerMatMul(t, "Q4_0", 1, codegen.DotQuads, nil), lowerMatMul(t, "Q4_0", 6, codegen.DotQuads, nil)
	if unpack := countOps(one, ir.OpAnd); unpack == 0 || countOps(six, ir.OpAnd) != unpack || countOps(six, ir.OpDot4) != 6*countOps(one, ir.OpDot4) {
		t.Errorf("one token:\n%v\nsix:\n%v", one, six)
	}
}

func TestWeightLoadsAreContiguousAndFetchedAhead(t *testing.T) {
	const ahead, line = 2048, 64
	k := lowerMatMul(t, "Q4_0", 1, codegen.DotQuads, map[string]int{"w": ahead})
	var loaded int
	var fetched []int32
	for n := range ir.Walk(k.Body) {
		switch {
		case n.Op == ir.OpPrefetch:
			fetched = append(fetched, n.Imm)
		case n.Op == ir.OpLoad && n.Buffer.Name == "w" && int(n.Stride) == n.Elem.Size():
			loaded += k.Lanes * n.Elem.Size()
		}
	}
	slices.Sort(fetched)
	if want := []int32{ahead, ahead + line, ahead + 2*line, ahead + 3*line, ahead + 4*line}; loaded != 18*k.Lanes || !slices.Equal(fetched, want) {
		t.Errorf("loads %d bytes contiguously and fetches %v:\n%v", loaded, fetched, k)
	}
}

func TestASumBesideTheLanesKeepsItsOrderInOneRegister(t *testing.T) {
	const columns = 8
	k, err := ir.Build("sums", func(b *ir.Builder) {
		n := b.Size("n")
		x, out := b.Input("x").Tensor(ir.F32, n, columns), b.Output("out").Tensor(ir.F32, columns)
		b.For("j", columns, func(j ir.Value) { out.Set(b.Sum("i", n, func(i ir.Value) ir.Value { return x.At(i, j) }), j) })
	})
	if err != nil {
		t.Fatal(err)
	}
	lowered := mustLower(t, k, codegen.Schedule{Axes: splits{"j": {Lanes: columns}}}, codegen.Target{Lanes: columns})
	if loads := countOps(lowered, ir.OpLoad); loads != 1 {
		t.Errorf("the term is written out %d times", loads)
	}
	r := rand.New(rand.NewPCG(1, 2))
	var x []byte
	for n := range uint32(100) {
		got, want := make([]byte, 4*columns), make([]byte, 4*columns)
		if err := cmp.Or(k.Run([][]byte{x, want}, []uint32{n}), lowered.Run([][]byte{x, got}, []uint32{n})); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(got, want) {
			t.Errorf("%d terms give %x, want %x", n, got, want)
		}
		x = binary.LittleEndian.AppendUint32(x, 1<<31) // a column of -0
		for range columns - 1 {
			x = binary.LittleEndian.AppendUint32(x, math.Float32bits(float32(r.NormFloat64())))
		}
	}
}

func TestThePeakProbeGetsTheByteInstructions(t *testing.T) {
	f, _ := quant.Lookup("Q4_0")
	k, err := ir.Build("peak", kernels.Peak(f, false).Describe)
	if err != nil {
		t.Fatal(err)
	}
	lowered := mustLower(t, k, codegen.Schedule{}, codegen.Target{Lanes: 1, Dot: codegen.DotQuads})
	if dots := countOps(lowered, ir.OpDot4); dots != kernels.PeakDepth/4 {
		t.Errorf("a round has %d dot instructions, want %d", dots, kernels.PeakDepth/4)
	}
}
