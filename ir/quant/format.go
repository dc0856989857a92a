// Package quant holds the weight formats, as data, and derives from each entry the IR that repacks and reads it.
package quant

import (
	"fmt"

	"github.com/crown/crown/ir"
)

// Format says where a block of weights keeps its fields in a file. Weight i, in group g, is
//
//	D * (Scale(g) - ScaleZero) * (Code(i) - Zero) - DMin * Min(g)
//
// A missing Scale or Min is 1, and a missing DMin is 0.
type Format struct {
	Name    string
	Weights int // to a block: a multiple of 32
	Bytes   int // to a block

	Float ir.Elem // set for a plain array of floats, which has none of the fields below

	Code func(i int) Bits
	Zero int
	D    Half

	Group     int // weights to a group: 16 or 32; 0 means 32
	Scale     func(g int) Bits
	ScaleZero int

	DMin    Half
	Min     func(g int) Bits
	AddsMin bool // the last term is added

	Rare bool // few files are mostly of this format, so it gets few variants

	unpacked bool
}

// Bits is an unsigned field of at most eight bits, as its pieces from the lowest up.
type Bits []Piece

// Piece is Width bits at Shift in one byte of a block. Flip is XORed into them, which with a zero point
// expresses two's complement.
type Piece struct{ Byte, Shift, Width, Flip int }

// Half is the place of an f16 in a block. Its zero value means that there is none.
type Half struct {
	offset  int
	present bool
}

// HalfAt is the f16 at a byte offset.
func HalfAt(offset int) Half { return Half{offset, true} }

func (bits Bits) width() (width int) {
	for _, p := range bits {
		width += p.Width
	}
	return width
}

// read assembles the field from the block that starts at byte at.
func (bits Bits) read(b *ir.Builder, file ir.Memory, at ir.Value) ir.Value {
	field, filled := b.Int(0), 0
	for _, p := range bits {
		field = field.Or(file.Load(ir.U8, at.Add(p.Byte)).Shr(p.Shift).And(1<<p.Width - 1).Xor(p.Flip).Shl(filled))
		filled += p.Width
	}
	return field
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

// Validate reports what is wrong with an entry.
func (f Format) Validate() error {
	fail := func(format string, args ...any) error {
		return fmt.Errorf("format %s: %s", f.Name, fmt.Sprintf(format, args...))
	}
	switch {
	case f.Weights < 32 || f.Weights%32 != 0:
		return fail("a block has %d weights, want a multiple of 32", f.Weights)
	case f.GroupSize() != 16 && f.GroupSize() != 32:
		return fail("a group has %d weights, want 16 or 32", f.Group)
	case f.Float != 0 && f.Float != ir.F32 && f.Float != ir.F16 && f.Float != ir.BF16:
		return fail("Float is %d, which is not one of the floats", int(f.Float))
	case f.Float != 0 && f.Bytes != f.Weights*f.Float.Size():
		return fail("%d bytes are not %d floats of type %v", f.Bytes, f.Weights, f.Float)
	case f.Float != 0:
		return nil
	case f.Code == nil || !f.D.present:
		return fail("Code and D are required")
	case f.Min != nil && !f.HasMin():
		return fail("Min needs DMin")
	case min(f.D.offset, f.DMin.offset) < 0 || max(f.D.offset, f.DMin.offset)+2 > f.Bytes:
		return fail("D or DMin lies outside the block's %d bytes", f.Bytes)
	case f.Scale != nil && (f.ScaleZero > 128 || 1<<f.Scale(0).width()-f.ScaleZero > 128):
		return fail("a scale less its zero point must fit an int8")
	}
	for _, field := range []struct {
		name  string
		count int
		bits  func(int) Bits
	}{{"Code", f.Weights, f.Code}, {"Scale", f.Groups(), f.Scale}, {"Min", f.Groups(), f.Min}} {
		for i := 0; field.bits != nil && i < field.count; i++ {
			if w := field.bits(i).width(); w < 1 || w > 8 || w != field.bits(0).width() {
				return fail("%s(%d) has %d bits, want 1 to 8 and the same for all", field.name, i, w)
			}
			for _, p := range field.bits(i) {
				if p.Byte < 0 || p.Byte >= f.Bytes || p.Shift < 0 || p.Width < 1 || p.Shift+p.Width > 8 || p.Flip>>p.Width != 0 {
					return fail("%s(%d) has a piece outside the block or its byte: %+v", field.name, i, p)
				}
			}
		}
	}
	return nil
}
