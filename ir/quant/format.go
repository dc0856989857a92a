// Package quant holds the weight formats, as data, and derives from each entry the IR that repacks and reads it.
package quant

import (
	"math/bits"
	"slices"

	"github.com/crown/crown/ir"
)

// Format says where a block of weights keeps its fields in a file. Weight i, in group g, is
//
//	D * (Scale(g) - ScaleZero) * (Code(i) - Zero) - DMin * Min(g)
//
// A missing Scale or Min is 1, and a missing DMin is 0. With a Table, Table[Code(i)] takes the place of Code(i) - Zero.
//
// [Format.Block] refuses an entry that [Format.Validate] does. The other methods take it to be valid.
type Format struct {
	Name    string
	Weights int // to a block: a multiple of 32
	Bytes   int // to a block

	Float ir.Elem // set for a plain array of floats, which has none of the fields below

	Code     func(i int) Bits
	Codebook *Codebook // in place of Code
	Table    []int     // for codes of up to 4 bits
	Zero     int       // with a Table: what its entries are raised by, for a target that multiplies unsigned bytes
	D        Half
	DShift   int // D is divided by 2 to this power

	Group     int // weights to a group: 16 or 32; 0 means 32
	Scale     func(g int) Bits
	ScaleZero int
	OddScales bool // a scale s stands for 2s + 1

	DMin    Half
	Min     func(g int) Bits
	AddsMin bool // the last term is added

	Rare bool // few files are mostly of this format, so it gets few variants

	unpacked bool
	grid     ir.Memory // see ForPacking
}

// Bits is an unsigned field, as its pieces from the lowest up.
type Bits []Piece

// Piece is Width bits at Shift in one byte of a block. Flip is XORed into them, which with a zero point
// expresses two's complement.
type Piece struct{ Byte, Shift, Width, Flip int }

// Half is the place of an f16 in a block. Its zero value means that there is none.
type Half struct {
	offset  int
	present bool
	power   bool
}

// HalfAt is the f16 at a byte offset.
func HalfAt(offset int) Half { return Half{offset: offset, present: true} }

// PowerAt stands in for the f16 of D: a byte e that means 2 to the power e - 128. That is half of an E8M0, to go with
// a table of doubled values.
func PowerAt(offset int) Half { return Half{offset: offset, present: true, power: true} }

// bits is the element that copies the field.
func (h Half) bits() ir.Elem {
	if h.power {
		return ir.U8
	}
	return ir.U16
}

func (h Half) within(bytes int) bool { return h.offset >= 0 && h.offset+h.bits().Size() <= bytes }

func (field Bits) width() (width int) {
	for _, p := range field {
		width += p.Width
	}
	return width
}

// read assembles the field from the block that starts at byte at.
func (field Bits) read(b *ir.Builder, file ir.Memory, at ir.Value) ir.Value {
	value, filled := b.Int(0), 0
	for _, p := range field {
		value = value.Or(file.Load(ir.U8, at.Add(p.Byte)).Shr(p.Shift).And(1<<p.Width - 1).Xor(p.Flip).Shl(filled))
		filled += p.Width
	}
	return value
}

// GroupSize is the number of weights that share a scale.
func (f Format) GroupSize() int {
	if f.Group == 0 {
		return 32
	}
	return f.Group
}

// Groups is the number of groups in a block.
func (f Format) Groups() int { return f.Weights / f.GroupSize() }

// HasMin reports whether the format has the DMin term.
func (f Format) HasMin() bool { return f.DMin.present }

// CodeBits is the width of a code once repacked, or 0 for a format of floats.
func (f Format) CodeBits() int {
	switch {
	case f.Float != 0:
		return 0
	case f.Table != nil:
		return bits.Len(uint(len(f.Table) - 1))
	}
	return f.Code(0).width()
}

// Levels is the range of the unsigned bytes that a matmul multiplies: the codes, or a table's entries plus Zero.
func (f Format) Levels() ir.Range {
	if f.Table != nil {
		return ir.Range{Min: int64(slices.Min(f.Table) + f.Zero), Max: int64(slices.Max(f.Table) + f.Zero)}
	}
	return ir.Range{Max: 1<<f.CodeBits() - 1}
}
