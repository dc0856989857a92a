package graph

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// Area is one of the arrays in which a device keeps the sequences' pasts, over all of its layers.
type Area int

// The areas, by what their elements are.
const (
	Pages           Area = iota
	RingPages            // state after state
	RecurrentStates      // of a state
	Areas                // how many there are
)

// AreaOf is where a cache lies.
func (l Layout) AreaOf(c *Cache) Area {
	if l.InRing(c) {
		return RingPages
	}
	return Pages
}

// Transfer is a copy between elements of an area and the host's memory. There an element has its layers in order, and
// a cache's parts in the order of [Cache.Extents], so its bytes do not depend on how many elements the device has.
type Transfer struct {
	Area     Area
	ToDevice bool
	Indexes  []int32
	Data     [][]byte // for each of those
}

// Hash identifies all that the graph computes with, but for its matrices' data.
func (g *Graph) Hash() []byte {
	sum := sha256.New()
	fmt.Fprintln(sum, g.Shapes, g.Logits)
	for _, op := range g.Ops {
		for _, m := range op.Matrices {
			fmt.Fprintln(sum, m.Name, m.Format.Name, m.Count(), m.Rows, m.Columns)
		}
		fmt.Fprintln(sum, len(op.Vector), op.Cache, op.State)
		_ = binary.Write(sum, binary.LittleEndian, op.Vector) // a hash takes anything
		fmt.Fprintln(sum, op.Name(), op.In, op.Out, op.Scale, op.Dim)
		if op.Call != nil {
			fmt.Fprintln(sum, op.Call(1))
		}
	}
	return sum.Sum(nil)
}
