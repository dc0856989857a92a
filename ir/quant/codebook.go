package quant

import (
	"encoding/binary"
	"math/bits"

	"github.com/crown/crown/ir"
)

// Codebook says how a block names the magnitudes of several weights at once, as a point of a grid.
//
// A lane cannot look up among so many points at the speed of memory, so repacking spells each one out. A weight's code
// is then twice the number of its magnitude, plus 1 if it is negative, and the matmul is that of any format with a table.
type Codebook struct {
	Grid  Grid
	Index func(point int) Bits
	Sign  func(i int) Bits // weight i is negative if an odd number of these bits are set
}

// Grid is a list of points.
type Grid struct {
	Size       int // weights to a point
	Magnitudes int // that a weight can have

	// Points has a little-endian uint16 for each point. It holds the number of each weight's magnitude in as few bits
	// as will do, the first weight's lowest.
	Points string
}

func (g Grid) width() int { return bits.Len(uint(g.Magnitudes - 1)) }

// ForPacking returns the format ready for [Block.Pack]. If it has a codebook, the kernel writes the grid to scratch
// here, so call it outside all loops. That costs less than one block, and the caller has no table to pass.
func (f Format) ForPacking(b *ir.Builder) Format {
	if f.Codebook == nil || f.Validate() != nil { // Block reports that
		return f
	}
	points := []byte(f.Codebook.Grid.Points)
	f.grid = b.Scratch("grid", len(points))
	for at := 0; at < len(points); at += 4 {
		f.grid.Store(ir.I32, b.Int(at), b.Int(int(binary.LittleEndian.Uint32(points[at:]))))
	}
	return f
}

// fileCodes returns a reader of the codes of the block that starts at byte at.
func (f Format) fileCodes(b *ir.Builder, file ir.Memory, at ir.Value) func(i int) ir.Value {
	c := f.Codebook
	if c == nil {
		return func(i int) ir.Value { return f.Code(i).read(b, file, at) }
	}
	if f.grid.Buffer == nil {
		b.Failf("format %s has a codebook, so it needs ForPacking first", f.Name)
	}
	width := c.Grid.width()
	return func(i int) ir.Value {
		point := f.grid.Array(ir.U16).At(c.Index(i/c.Grid.Size).read(b, file, at))
		magnitude := point.Shr(i % c.Grid.Size * width).And(1<<width - 1)
		sign := c.Sign(i).read(b, file, at)
		for shift := 1; shift < c.Sign(i).width(); shift *= 2 {
			sign = sign.Xor(sign.Shr(shift))
		}
		return magnitude.Shl(1).Or(sign.And(1))
	}
}

// withSigns is the table of a codebook with these magnitudes.
func withSigns(magnitudes ...int) []int {
	table := make([]int, 2<<bits.Len(uint(len(magnitudes)-1)))
	for i, m := range magnitudes {
		table[2*i], table[2*i+1] = m, -m
	}
	return table
}

// evenSigns is the sign of weight i of eight, of which an even number are negative. Only seven are stored, from the
// given bit of the block on.
func evenSigns(bit, i int) Bits {
	if i%8 == 7 {
		return bitsAt(bit, 7)
	}
	return bitsAt(bit+i%8, 1)
}

// bitsAt is a run of the block's bits, counted from the lowest of its first byte.
func bitsAt(bit, width int) (field Bits) {
	for end := bit + width; bit < end; bit += 8 - bit%8 {
		field = append(field, Piece{Byte: bit / 8, Shift: bit % 8, Width: min(8-bit%8, end-bit)})
	}
	return field
}
