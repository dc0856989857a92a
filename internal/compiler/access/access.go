// Package access decides, for every GPU emitter, which lane programs it can write, and how their loads are made of
// aligned reads.
package access

import (
	"fmt"
	"slices"

	"github.com/crown/crown/ir"
)

// Widest is the most bytes in one read, which every buffer is aligned to.
const Widest = 16

// Base is the part of an address that is not constant. Accesses with the same base share its arithmetic and reads.
type Base struct {
	Buffer *ir.Buffer
	Node   *ir.Node
	Stride int32 // times the lane's number is added
}

// BaseOf returns the base of a load or a store, whose address is that plus its Imm.
func BaseOf(n *ir.Node) Base { return Base{n.Buffer, n.Args[0], n.Stride} }

// Align is the greatest power of two, up to [Widest], that the base is sure to be a multiple of.
func (b Base) Align() int {
	align := Widest
	for !b.Node.Affine().MultipleOf(align) || int(b.Stride)%align != 0 {
		align /= 2
	}
	return align
}

func (b Base) aligned(offset, size int) bool { return b.Align() >= size && offset%size == 0 }

// CheckTypes refuses a kernel that has a 64-bit value.
func CheckTypes(k *ir.Kernel) error {
	var first *ir.Node
	for n := range ir.Walk(k.Body) {
		// A float64 constant starts as an int64, which the description never mentions.
		if first == nil && n.Type.IsWide() || first != nil && first.Op == ir.OpJoin && n.Op == ir.OpCast && n.Args[0] == first {
			first = n
		}
	}
	if first != nil {
		return fmt.Errorf("kernel %s: %s: the GPU target has no %v", k.Name, first.Position(), first.Type)
	}
	if i := slices.IndexFunc(k.Params, func(p ir.Param) bool { return p.Type.IsWide() }); i >= 0 {
		return fmt.Errorf("kernel %s: parameter %s: the GPU target has no %v", k.Name, k.Params[i].Name, k.Params[i].Type)
	}
	return nil
}

// Check refuses a kernel that was not lowered for a GPU, or that has a store that may not be aligned.
func Check(k *ir.Kernel) error {
	if err := CheckTypes(k); err != nil {
		return err
	}
	for n := range ir.Walk(k.Body) {
		switch {
		case n.Op == ir.OpLoop && n.Loop.Kind == ir.Reduce:
			return fmt.Errorf("kernel %s: axis %s is still a reduction: lower the kernel first", k.Name, n.Loop.Axis)
		case n.Op == ir.OpShuffle && k.Subgroup == 0:
			return fmt.Errorf("kernel %s: shuffle needs subgroups: lower the kernel for a GPU", k.Name)
		case n.Elem == ir.U8A || n.OnFragments() && n.Buffer != nil && n.Buffer.Access != ir.Scratch:
			return fmt.Errorf("kernel %s: only a CPU can load %v from %s", k.Name, n.Elem, n.Buffer.Name)
		case n.Op.Stores() && !n.Elem.Type().IsFragment() && !BaseOf(n).aligned(int(n.Imm), n.Elem.Size()):
			return fmt.Errorf("kernel %s: a store of %v to %s may not be aligned to %d bytes", k.Name, n.Elem, n.Buffer.Name, n.Elem.Size())
		}
	}
	return nil
}

// Read is so many aligned bytes at a constant distance from a base.
type Read struct {
	Base
	Offset, Size int
}

// Words has, for each load, the four-byte reads that the kernel is sure to make if it makes that load.
type Words map[*ir.Node]*region

// A region is a kernel's body or a loop that may be empty, less the regions inside it. Once it is entered, each of its
// loads that has no condition is made for each value that its base takes.
type region struct {
	words map[Read]bool
	outer *region
}

func (r *region) reads(word Read) bool { return r != nil && (r.words[word] || r.outer.reads(word)) }

// InputWords lists a kernel's.
func InputWords(k *ir.Kernel) Words {
	w := Words{}
	w.add(k.Body, &region{words: map[Read]bool{}})
	return w
}

func (w Words) add(body []*ir.Node, r *region) {
	for _, n := range body {
		switch {
		case n.Op == ir.OpLoop && n.MayBeEmpty():
			w.add(n.Loop.Body, &region{map[Read]bool{}, r})
		case n.Op == ir.OpLoop:
			w.add(n.Loop.Body, r)
		case n.Op == ir.OpLoad && n.Buffer.Access == ir.Input:
			first, last := int(n.Imm), int(n.Imm)+n.Elem.Size()-1
			r.words[Read{BaseOf(n), first &^ 3, 4}], r.words[Read{BaseOf(n), last &^ 3, 4}] = true, true
			w[n] = r
		case n.Op == ir.OpLoadIf:
			w[n] = r
		}
	}
}

// Around returns the widest read that holds a byte of the load n, and is at least a word. If it is more, all of its words
// are read anyway, so it lies within the buffer.
func (w Words) Around(n *ir.Node, offset int) Read {
	b := BaseOf(n)
	size := 4
	for wider := 8; wider <= b.Align(); wider *= 2 {
		for at := 0; at < wider; at += 4 {
			if !w[n].reads(Read{b, offset&-wider + at, 4}) {
				return Read{b, offset & -size, size}
			}
		}
		size = wider
	}
	return Read{b, offset & -size, size}
}

// Piece is some of an element's bytes, all in one word of a read.
type Piece struct {
	Read
	Word, Bit, Bits int  // where they are in the read
	Shared          bool // the read has no condition and its result cannot change, so other loads may use it too
}

// Pieces returns a load's bytes, the lowest first. There is more than one piece only if it may not be aligned.
func (w Words) Pieces(n *ir.Node) (pieces []Piece) {
	base, size := BaseOf(n), n.Elem.Size()
	for !base.aligned(int(n.Imm), size) {
		size /= 2
	}
	for offset := int(n.Imm); offset < int(n.Imm)+n.Elem.Size(); offset += size {
		p := Piece{Read: Read{base, offset, size}, Bits: 8 * size, Shared: n.Op == ir.OpLoad && n.Buffer.Access == ir.Input}
		if p.Shared && base.Align() >= 4 {
			p.Read, p.Bit = w.Around(n, offset), 8*(offset&3)
			p.Word = (offset - p.Offset) / 4
		}
		pieces = append(pieces, p)
	}
	return pieces
}
