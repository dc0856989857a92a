package quant

import (
	"fmt"

	"github.com/crown/crown/ir"
)

// MaxCode bounds the magnitude of a quantized activation.
const MaxCode = 127

// Activation is the form that a weight format wants its activations in. Formats that want the same share one.
//
// A record is one token's share of a block: a byte for each value, their scale, and for each group the sums that
// the weights' zero point and mins need. The records of a panel of tokens lie together, block by block, so a tile
// of tokens finds them at constant offsets.
type Activation struct {
	Block, Group int
	Float        bool // a record is just Block floats
	Zero         int  // the weights' zero point
	Sums         bool // the weights have mins
}

// Activation returns the form of activations that f multiplies.
func (f Format) Activation() Activation {
	return Activation{Block: f.Weights, Group: f.GroupSize(), Float: f.Float != 0, Zero: f.Zero, Sums: f.HasMin()}
}

// Name is short, and differs between forms.
func (a Activation) Name() string {
	if a.Float {
		return fmt.Sprintf("f%d", a.Block)
	}
	name := fmt.Sprintf("b%dg%dz%d", a.Block, a.Group, a.Zero)
	if a.Sums {
		name += "s"
	}
	return name
}

func (a Activation) sumsAt() int {
	if a.Zero == 0 {
		return a.Block + 4
	}
	return a.Block + 4 + 4*a.Block/a.Group
}

// Bytes is the size of a record. It is padded so that a GPU can load 16 bytes of codes at once, or 8 in the shortest blocks,
// where more padding would take a sixth of a CPU's cache.
func (a Activation) Bytes() int {
	if a.Float {
		return 4 * a.Block
	}
	size, align := a.sumsAt(), 8
	if a.Sums {
		size += 4 * a.Block / a.Group
	}
	if a.Block > 32 {
		align = 16
	}
	return (size + align - 1) / align * align
}

// Record is one token's share of a block of activations.
type Record struct {
	form  Activation
	panel ir.Memory
	start ir.Value
}

// Record returns a token's record of block k in a panel of the given number of tokens.
func (a Activation) Record(panel ir.Memory, tokens, token, k ir.Value) Record {
	return Record{a, panel, k.Mul(tokens).Add(token).Mul(a.Bytes())}
}

// After is the same record in a panel that starts so many bytes into its buffer.
func (r Record) After(bytes ir.Value) Record { return Record{r.form, r.panel, r.start.Add(bytes)} }

// Value is value i of group g: a code, or in the float form a float.
func (r Record) Value(g, i ir.Value) Cell {
	i = g.Mul(r.form.Group).Add(i)
	if r.form.Float {
		return Cell{memory: r.panel, elem: ir.F32, offset: r.start.Add(i.Mul(4))}
	}
	return Cell{r.panel, ir.I8, r.start.Add(i), ir.Range{Min: -MaxCode, Max: MaxCode}}
}

// D is the scale of the codes.
func (r Record) D() Cell {
	return Cell{memory: r.panel, elem: ir.F32, offset: r.start.Add(r.form.Block)}
}

// Offset is the sum of group g's codes times minus the zero point. It exists if that is not 0.
func (r Record) Offset(g ir.Value) Cell {
	return Cell{memory: r.panel, elem: ir.I32, offset: r.start.Add(g.Mul(4)).Add(r.form.Block + 4)}
}

// Sum is the sum of group g's codes times D. It exists if the form has Sums.
func (r Record) Sum(g ir.Value) Cell {
	return Cell{memory: r.panel, elem: ir.F32, offset: r.start.Add(g.Mul(4)).Add(r.form.sumsAt())}
}
