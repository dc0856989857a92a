package kernels

import "github.com/crown/crown/ir"

// With a Q8 pool, a CPU makes attention's products of bytes. The other factor is rounded to seven bits, so that two products
// fit the 16 bits in which a CPU with no dot instruction adds them.
const (
	maxQueryCode  = 63  // a query has a scale for each chunk
	maxWeightCode = 127 // and its weights, which have no sign, one for each page
)

// A coded is a run of [Chunk] numbers in scratch: their codes, their scale, and -128 times the sum of the codes.
type coded struct {
	ir.Memory
	start ir.Value
	codes ir.Range
}

const codedBytes = Chunk + 8

// newCoded declares scratch for so many runs of each query, and returns how to find one.
func newCoded(b *ir.Builder, name string, runs int, codes ir.Range) func(query, run ir.Value) coded {
	m := b.Scratch(name, MaxQueries*runs*codedBytes)
	return func(query, run ir.Value) coded {
		return coded{m, run.Mul(MaxQueries).Add(query).Mul(codedBytes), codes}
	}
}

func (c coded) code(i ir.Value) ir.Value { return c.LoadIn(ir.I8, c.start.Add(i), c.codes) }
func (c coded) scale() ir.Value          { return c.Load(ir.F32, c.start.Add(Chunk)) }
func (c coded) offset() ir.Value         { return c.Load(ir.I32, c.start.Add(Chunk+4)) }

// set rounds the numbers. One that is not finite lives on in the scale.
func (c coded) set(b *ir.Builder, x func(i ir.Value) ir.Value) {
	const floor, shifter = 1e-20, 0x1.8p23 // whatever is added to the second is rounded, and left in its low bits
	largest := reduceRow(b, ir.OpMax, 1, b.Float(floor).Cast(), func(i, acc ir.Value) ir.Value { return magnitude(x(i)).Max(acc) }).Cast()
	top := float64(c.codes.Max)
	inverse := b.Float(top).Div(largest)
	code := func(i ir.Value) ir.Value {
		rounded := x(i).FMA(inverse, shifter).Max(shifter + float64(c.codes.Min)).Cast() // which also makes a code of a NaN
		c.Store(ir.I8, c.start.Add(i), rounded)
		return rounded.Sub(b.Float(shifter).Cast())
	}
	c.Store(ir.F32, c.start.Add(Chunk), largest.Mul(1/top))
	if c.codes.Min < 0 {
		c.Store(ir.I32, c.start.Add(Chunk+4), b.Sum("lane", Chunk, code).Mul(-128))
	} else {
		b.For("column", Chunk, func(i ir.Value) { code(i) })
	}
}

// roundedQueries finds a chunk of a query.
type roundedQueries func(query, chunk ir.Value) coded

func (s segment) roundQueries(b *ir.Builder) roundedQueries {
	q := newCoded(b, "query_codes", MaxDim/Chunk, ir.Range{Min: -maxQueryCode, Max: maxQueryCode})
	b.For("rounding", s.queries, func(query ir.Value) {
		b.For("run", s.keys.chunks, func(chunk ir.Value) {
			q(query, chunk).set(b, func(i ir.Value) ir.Value { return s.q(query, chunk.Mul(Chunk).Add(i)) })
		})
	})
	return q
}

// keyBytes is the queries' product with a key.
func (q roundedQueries) keyBytes(s segment, b *ir.Builder) keyProduct {
	return func(page, offset, query ir.Value) ir.Value {
		return b.OrderedDot("part", s.keys.chunks, func(chunk ir.Value) (_, _ ir.Value) {
			q, k := q(query, chunk), s.keys.block(s.page(page), offset, chunk)
			b.Assume(b.Sum("depth", Chunk, q.code).Mul(-128), q.offset())
			dot := b.Sum("depth", Chunk, func(i ir.Value) ir.Value { return k.code(i).Mul(q.code(i)) })
			return dot.Float().Mul(q.scale()), k.scale()
		})
	}
}

// valueBytes rounds the weights times their positions' scales, and returns their product with a channel of the values.
func (s segment) valueBytes(b *ir.Builder) valueProduct {
	w := newCoded(b, "weight_codes", SegmentPages, ir.Range{Max: maxWeightCode})
	b.For("run", s.pages, func(page ir.Value) {
		b.For("rounding", s.queries, func(query ir.Value) {
			w(query, page).set(b, func(offset ir.Value) ir.Value {
				return s.scores.At(query, page.Mul(Page).Add(offset)).Mul(s.values.block(s.page(page), offset, b.Int(0)).scale())
			})
		})
	})
	return func(c, query ir.Value) ir.Value {
		return b.OrderedDot("past", s.pages, func(page ir.Value) (_, _ ir.Value) {
			w := w(query, page)
			return b.Sum("offset", Page, func(offset ir.Value) ir.Value {
				return w.code(offset).Mul(s.values.block(s.page(page), offset, c.Div(Chunk)).code(c.Rem(Chunk)))
			}).Float(), w.scale()
		})
	}
}
