package quant

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"

	"github.com/crown/crown/ir"
)

// Validate reports what is wrong with an entry.
func (f Format) Validate() error {
	if err := f.check(); err != nil {
		return fmt.Errorf("format %s: %w", f.Name, err)
	}
	return nil
}

func (f Format) check() error {
	switch {
	case f.Weights < 32 || f.Weights%32 != 0:
		return fmt.Errorf("a block has %d weights, want a multiple of 32", f.Weights)
	case f.GroupSize() != 16 && f.GroupSize() != 32:
		return fmt.Errorf("a group has %d weights, want 16 or 32", f.Group)
	case f.Float != 0 && f.Float != ir.F32 && f.Float != ir.F16 && f.Float != ir.BF16:
		return fmt.Errorf("its Float is %d, which is not one of the floats", int(f.Float))
	case f.Float != 0 && f.Bytes != f.Weights*f.Float.Size():
		return fmt.Errorf("%d bytes are not %d floats of type %v", f.Bytes, f.Weights, f.Float)
	case f.Float != 0:
		return nil
	case f.Code == nil && f.Codebook == nil || !f.D.present:
		return errors.New("both Code and D are required")
	case f.Min != nil && !f.HasMin():
		return errors.New("a Min needs DMin")
	case f.HasMin() && (f.D.power || f.DMin.power):
		return errors.New("with a DMin, both it and D must be f16")
	case !f.D.within(f.Bytes) || !f.DMin.within(f.Bytes):
		return fmt.Errorf("its D or DMin lies outside the block's %d bytes", f.Bytes)
	case f.Scale != nil && (f.ScaleZero > 128 || 1<<f.scaleBits()-f.ScaleZero > 128):
		return errors.New("a scale less its zero point must fit an int8")
	}
	return cmp.Or(f.checkField("Code", f.Weights, 8, f.Code), f.checkField("Scale", f.Groups(), 8, f.Scale),
		f.checkField("Min", f.Groups(), 8, f.Min), f.checkTable(), f.checkCodebook())
}

// checkField checks an array of fields, if the format has it.
func (f Format) checkField(name string, count, widest int, field func(int) Bits) error {
	for i := 0; field != nil && i < count; i++ {
		if w := field(i).width(); w < 1 || w > widest || w != field(0).width() && name != "Sign" {
			return fmt.Errorf("%s(%d) has %d bits, want 1 to %d and the same for all", name, i, w, widest)
		}
		for _, p := range field(i) {
			if p.Byte < 0 || p.Byte >= f.Bytes || p.Shift < 0 || p.Width < 1 || p.Shift+p.Width > 8 || p.Flip>>p.Width != 0 {
				return fmt.Errorf("%s(%d) has a piece outside the block or its byte: %+v", name, i, p)
			}
		}
	}
	return nil
}

func (f Format) checkTable() error {
	switch n := len(f.Table); {
	case f.Table == nil:
	case n < 2 || n > 16 || bits.OnesCount(uint(n)) != 1 || f.Code != nil && n != 1<<f.Code(0).width():
		return fmt.Errorf("the table has %d entries, want one for each code of 1 to 4 bits", n)
	case !f.Levels().Within(0, 255):
		return errors.New("a table's entry plus Zero must fit an unsigned byte")
	}
	return nil
}

func (f Format) checkCodebook() error {
	c := f.Codebook
	switch {
	case c == nil:
		return nil
	case f.Code != nil || c.Index == nil || c.Sign == nil:
		return errors.New("a codebook needs Index and Sign, and no Code")
	case c.Grid.Size != 4 && c.Grid.Size != 8 || c.Grid.Magnitudes < 2 || c.Grid.Size*c.Grid.width() > 16:
		return fmt.Errorf("a point has %d weights of %d magnitudes, want 4 or 8 that fit 16 bits", c.Grid.Size, c.Grid.Magnitudes)
	case len(f.Table) != 2<<c.Grid.width():
		return fmt.Errorf("the table has %d entries, want %d for the codebook's magnitudes and signs", len(f.Table), 2<<c.Grid.width())
	case c.Index(0).width() < 1 || len(c.Grid.Points) != 2<<c.Index(0).width():
		return fmt.Errorf("the grid has %d points, but an index has %d bits", len(c.Grid.Points)/2, c.Index(0).width())
	}
	return cmp.Or(f.checkField("Index", f.Weights/c.Grid.Size, 16, c.Index), f.checkField("Sign", f.Weights, 8, c.Sign))
}
