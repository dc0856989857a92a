package quant

import (
	"math"

	"github.com/crown/crown/ir"
)

// PanelRows is how many rows of a matrix are interleaved when it is repacked.
//
// A panel holds its rows' first blocks, then their second blocks, and so on. Within that, each field stands sixteen
// times in a run, once for each row, so a lane that owns a row loads contiguously. The fields are D, DMin, a byte for
// each scale and min, and then the codes in 32-bit words.
//
// Codes are cut into planes of 8, 4, 2 or 1 bits. A word of a plane gives its four bytes to four consecutive
// weights at each shift, so one shift and one mask yield an operand for a four-way dot product. The planes take turns,
// a stripe of weights at a time, so that a kernel reads them as one stream.
const PanelRows = 16

// Unpacked returns the format with a roomier panel, in which nothing is left to unpack: each code has a byte, in
// which a table's entry takes its place, and each other field is a float. It pays for weights that many tiles of tokens
// are about to read from the cache.
func (f Format) Unpacked() Format {
	f.unpacked = true
	return f
}

// layout has the offsets of the fields in one row's share of a repacked block.
type layout struct {
	d, scale, min                   ir.Elem
	dmin, scales, mins, codes, size int
	planes                          []plane
	stripeWords                     int
	paired                          bool // a group's scale and min are the low and high half of one byte
}

// plane holds the bits [low, low+width) of every code, in the words [first, first+words) of each stripe.
type plane struct{ low, width, first, words int }

func (f Format) layout() layout {
	if f.Float != 0 {
		return layout{size: f.Bytes}
	}
	l := layout{d: ir.F16, scale: ir.I8, min: ir.U8}
	if f.unpacked {
		l = layout{d: ir.F32, scale: ir.F32, min: ir.F32}
	} else if f.D.power {
		l.d = ir.U8
	}
	take := func(present bool, bytes int) int {
		start := l.size
		if present {
			l.size += bytes
		}
		return start
	}
	take(true, l.d.Size())
	l.dmin = take(f.HasMin(), l.d.Size())
	l.scales = take(f.Scale != nil, f.Groups()*l.scale.Size())
	l.paired = !f.unpacked && f.Scale != nil && f.Min != nil && f.ScaleZero == 0 && max(f.scaleBits(), f.Min(0).width()) <= 4
	l.mins = take(f.Min != nil && !l.paired, f.Groups()*l.min.Size())
	bits := f.CodeBits()
	if f.unpacked {
		bits = 8
	}
	narrowest := bits & -bits // which has one word to a stripe
	l.codes, l.stripeWords = take(true, f.Weights*bits/8), bits/narrowest
	for low, width := 0, 8; width > 0; width /= 2 {
		if bits&width != 0 {
			l.planes = append(l.planes, plane{low, width, low / narrowest, width / narrowest})
			low += width
		}
	}
	return l
}

// PackedBytes is the size of one row's block once repacked.
func (f Format) PackedBytes() int { return f.layout().size }

// Block is one row's block in a repacked matrix.
type Block struct {
	b      *ir.Builder
	format Format
	layout layout
	matrix ir.Memory
	start  ir.Value // of the panel's block
	row    ir.Value // within the panel
}

// Block returns block k of a row of a repacked matrix whose rows have the given number of blocks.
func (f Format) Block(b *ir.Builder, matrix ir.Memory, blocks, row, k ir.Value) Block {
	if err := f.Validate(); err != nil {
		b.Failf("%v", err)
	}
	l := f.layout()
	start := row.Div(PanelRows).Mul(blocks).Add(k).Mul(PanelRows * l.size)
	return Block{b, f, l, matrix, start, row.Rem(PanelRows)}
}

// field is this row's element number index of an array at offset.
func (w Block) field(e ir.Elem, offset int, index ir.Value) Cell {
	at := index.Mul(PanelRows).Add(w.row).Mul(e.Size()).Add(offset * PanelRows)
	return Cell{memory: w.matrix, elem: e, offset: w.start.Add(at)}
}

// word is this row's word number index of a plane.
func (w Block) word(p plane, index ir.Value) Cell {
	return w.field(ir.I32, w.layout.codes, index.Div(p.words).Mul(w.layout.stripeWords).Add(p.first).Add(index.Rem(p.words)))
}

// Int is the code of weight i of group g less the zero point, or the table's entry for it.
func (w Block) Int(g, i ir.Value) ir.Value { return w.level(g, i).Sub(w.format.Zero) }

// level is one of [Format.Levels].
func (w Block) level(g, i ir.Value) ir.Value {
	f := w.format
	if f.Table == nil || f.unpacked {
		return w.code(g, i)
	}
	table := make([]byte, len(f.Table))
	for code, entry := range f.Table {
		table[code] = byte(entry + f.Zero)
	}
	return w.code(g, i).Lookup(table)
}

func (w Block) code(g, i ir.Value) ir.Value {
	var holds ir.Range
	if w.format.unpacked {
		holds.Max = w.format.Levels().Max
	}
	weight := g.Mul(w.format.GroupSize()).Add(i)
	code, quad := w.b.Int(0), weight.Div(4)
	for _, p := range w.layout.planes {
		shifts := 8 / p.width
		word := w.word(p, quad.Div(shifts))
		bits := w.matrix.LoadIn(ir.U8, word.offset.Add(weight.Rem(4)), holds)
		code = code.Or(bits.Shr(quad.Rem(shifts).Mul(p.width)).And(1<<p.width - 1).Shl(p.low))
	}
	return code
}

// D is the block's scale.
func (w Block) D() ir.Value {
	d := w.field(w.layout.d, 0, w.b.Int(0)).Load()
	if w.layout.d == ir.U8 { // the second term wins for the two powers that are subnormal
		d = d.Sub(1).Mul(1 << 23).Max(d.Add(1).Mul(1 << 21)).Cast()
	}
	if f := w.format; f.DShift != 0 && !f.unpacked {
		d = d.Mul(math.Ldexp(1, -f.DShift))
	}
	return d
}

// Scale is group g's scale, as a float.
func (w Block) Scale(g ir.Value) ir.Value {
	if w.format.Scale == nil {
		return w.b.Float(1)
	}
	if w.layout.paired {
		return w.field(ir.U8, w.layout.scales, g).Load().And(15).Float()
	}
	return w.field(w.layout.scale, w.layout.scales, g).float()
}

// DMin is what the mins are multiplied by before they are added.
func (w Block) DMin() ir.Value {
	dmin := w.field(w.layout.d, w.layout.dmin, w.b.Int(0)).Load()
	if w.format.AddsMin || w.format.unpacked {
		return dmin
	}
	return dmin.Mul(-1)
}

// Min is group g's min, as a float.
func (w Block) Min(g ir.Value) ir.Value {
	if w.format.Min == nil {
		return w.b.Float(1)
	}
	if w.layout.paired {
		return w.field(ir.U8, w.layout.scales, g).Load().Shr(4).Float()
	}
	return w.field(w.layout.min, w.layout.mins, g).float()
}

// Weight is weight i of group g, dequantized.
func (w Block) Weight(g, i ir.Value) ir.Value {
	if f := w.format; f.Float != 0 {
		return w.field(f.Float, 0, g.Mul(f.GroupSize()).Add(i)).Load()
	}
	weight := w.D().Mul(w.Scale(g)).Mul(w.Int(g, i).Float())
	if w.format.HasMin() {
		return weight.Add(w.DMin().Mul(w.Min(g)))
	}
	return weight
}

// Cell is one element of a buffer.
type Cell struct {
	memory ir.Memory
	elem   ir.Elem
	offset ir.Value
	holds  ir.Range // if narrower than the element's own
}

// Load reads the cell.
func (c Cell) Load() ir.Value { return c.memory.LoadIn(c.elem, c.offset, c.holds) }

// Store writes the cell.
func (c Cell) Store(v ir.Value) { c.memory.Store(c.elem, c.offset, v) }

func (c Cell) float() ir.Value {
	if c.elem.Type() == ir.Float {
		return c.Load()
	}
	return c.Load().Float()
}
