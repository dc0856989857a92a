package machine

import (
	"slices"

	"github.com/crown/crown/ir"
)

// Tiles says what each register of a matrix unit holds. A register keeps one shape for a whole kernel.
var Tiles = [...]ir.Elem{ir.I32C, ir.I32C, ir.I32C, ir.I32C, ir.U8A, ir.U8A, ir.I8B, ir.I8B}

// tileFile hands out the [Tiles] of each kind in turn, since a CPU does not rename them. None is ever spilled: a sum is
// stored at once, and a factor can be loaded again.
type tileFile struct {
	holds [len(Tiles)]*ir.Node
	turns map[ir.Elem]int
}

// take returns the register that has a fragment, and whether it has yet to be filled.
func (f *tileFile) take(n *ir.Node, e ir.Elem) (tile int32, empty bool) {
	if i := slices.Index(f.holds[:], n); i >= 0 {
		return int32(i), false
	}
	if f.turns == nil {
		f.turns = map[ir.Elem]int{}
	}
	i := slices.Index(Tiles[:], e) + f.turns[e]
	f.holds[i] = n
	f.turns[e]++
	if i+1 == len(Tiles) || Tiles[i+1] != e {
		f.turns[e] = 0
	}
	return int32(i), true
}

// storeProduct selects all that a stored fragment is made of: a product of two inputs' bytes, added to zeros.
func (s *selector) storeProduct(n *ir.Node) {
	product := n.Args[1]
	reads := func(i int, e ir.Elem) bool {
		return product.Args[i].Elem == e && product.Args[i].Buffer.Access == ir.Input
	}
	if n.Elem != ir.I32C || product.Op != ir.OpMMA || !reads(0, ir.U8A) || !reads(1, ir.I8B) || product.Args[2].Op != ir.OpConst {
		s.failf(n, "a CPU can store no fragment but one product of its inputs' bytes")
		return
	}
	var factors []Operand
	for _, load := range product.Args[:2] {
		tile, empty := s.tiles.take(load, load.Elem)
		if empty {
			s.emit(s.here(), &Inst{Op: ir.OpLoad, Type: load.Type, Imm: tile, Src: []Operand{s.address(load, 0), {Imm: int64(load.Stride)}}})
		}
		factors = append(factors, Operand{Imm: int64(tile)})
	}
	sums, _ := s.tiles.take(product, n.Elem)
	s.emit(s.here(), &Inst{Op: ir.OpMMA, Type: product.Type, Imm: sums, Src: factors})
	s.emit(s.here(), &Inst{Op: ir.OpStore, Type: product.Type, Imm: sums, Dst: s.address(n, 0), Src: []Operand{{Imm: int64(n.Stride)}}})
}

// Staging is a vector's worth of the argument block that holds nothing on entry, for an emitter's prologue.
func (p *Program) Staging() Operand { return slot(valueSlot, p.Lanes) }
