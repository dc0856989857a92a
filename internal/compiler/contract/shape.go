package contract

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// Shape is what a description does at some sizes, whatever its buffers hold.
type Shape struct {
	kernel *ir.Kernel
	params []uint32
	reach  map[*ir.Buffer]int64 // how many of its bytes may be touched
	axes   []axis               // the parallel ones
}

type axis struct {
	name   string
	extent ir.Affine
}

// ShapeOf puts the sizes into a description as constants, and reads off the ranges that the builder then gives each
// address. That takes microseconds however large the call. It errs on the safe side where an address is not affine.
func ShapeOf(k *ir.Kernel, params []uint32) (*Shape, error) {
	s := &Shape{kernel: k, params: slices.Clone(params), reach: map[*ir.Buffer]int64{}}
	steers := k.Steering()
	var first error
	_, err := ir.Rewrite(k, k.Lanes, func(r *ir.Rewriter, n *ir.Node) bool {
		args := r.Images(n.Args)
		if first = cmp.Or(first, s.note(n, args)); first == nil && steers[n] {
			first = exact(n, args)
		}
		switch {
		case n.Op == ir.OpParam && n.Type == ir.Int:
			r.Bind(n, r.Int(int(params[n.Imm])))
		case n.Op.Loads() && steers[n]: // a declared range is only the caller's promise
			r.Bind(n, r.Emit(ir.Node{Op: n.Op, Buffer: n.Buffer, Elem: n.Elem, Imm: n.Imm}, args...))
		default:
			return false
		}
		return true
	})
	return s, cmp.Or(first, err)
}

var errUnbounded = errors.New("an address may pass 2 GiB: use smaller sizes, or if it is read from a buffer bound it with And")

// exact refuses arithmetic that may wrap round in the builder's 32 bits, since a CPU's addresses have 64.
func exact(n *ir.Node, args []ir.Value) error {
	if n.Type != ir.Int || len(args) != 2 {
		return nil
	}
	size := func(r ir.Range) int64 { return max(r.Max, -r.Min) }
	a, b := args[0].Node.Range, args[1].Node.Range
	switch {
	case n.Op == ir.OpAdd && size(a)+size(b) > math.MaxInt32,
		n.Op == ir.OpMul && size(a)*size(b) > math.MaxInt32,
		n.Op == ir.OpShl && size(a)<<min(size(b), 31) > math.MaxInt32:
		return errUnbounded
	case (n.Op == ir.OpDiv || n.Op == ir.OpRem) && (a.Min < 0 || b.Min < 1):
		return errors.New("an address or extent may divide a negative number, or divide by zero")
	}
	return nil
}

func (s *Shape) note(n *ir.Node, args []ir.Value) error {
	if n.Op != ir.OpLoop && !n.Op.Loads() && !n.Op.Stores() {
		return nil
	}
	span := args[0].Node.Range
	if n.Op == ir.OpLoop {
		if span.Min < 0 || span.Max < 1 { // only an extent that varies may be 0
			return fmt.Errorf("the extent of axis %s can be %d, and must be at least 1", n.Loop.Axis, span.Min)
		}
		if n.Loop.Kind == ir.Parallel {
			s.axes = append(s.axes, axis{n.Loop.Axis, args[0].Node.Affine()})
		}
		return nil
	}
	start, end := span.Min+int64(n.Imm), span.Max+int64(n.Imm)+int64(n.Elem.Size())
	switch {
	case start < 0:
		return fmt.Errorf("the kernel can reach byte %d of %s, which is before its start", start, n.Buffer.Name)
	case n.Buffer.Access == ir.Scratch && end > int64(n.Buffer.Size):
		return fmt.Errorf("scratch %s has %d bytes, and these sizes need %d", n.Buffer.Name, n.Buffer.Size, end)
	}
	s.reach[n.Buffer] = max(s.reach[n.Buffer], end)
	return nil
}

// Is reports whether the parameters have the shape's sizes. Floats have no say in a shape.
func (s *Shape) Is(params []uint32) bool {
	for i, p := range s.kernel.Params {
		if p.Type == ir.Int && params[i] != s.params[i] {
			return false
		}
	}
	return true
}

// Within checks that the buffers hold all that may be touched.
func (s *Shape) Within(buffers [][]byte) error {
	for _, b := range s.kernel.Buffers {
		if b.Access != ir.Scratch && s.reach[b] > int64(len(buffers[b.Slot])) {
			return fmt.Errorf("buffer %s has %d bytes, and these sizes need %d", b.Name, len(buffers[b.Slot]), s.reach[b])
		}
	}
	return nil
}

// Meets checks that a variant with these steps rounds no extent up, and so touches only what the description does,
// and that the sizes which it has as constants are the call's.
func (s *Shape) Meets(steps, sizes map[string]int) error {
	for i, p := range s.kernel.Params {
		if n, fixed := sizes[p.Name]; fixed && n != int(s.params[i]) {
			return fmt.Errorf("it is made for %s = %d, and that is %d", p.Name, n, s.params[i])
		}
	}
	for _, a := range s.axes {
		switch step := max(steps[a.name], 1); {
		case a.extent.MultipleOf(step):
		case len(a.extent.Terms) > 0:
			return fmt.Errorf("it takes axis %s in steps of %d, and the extent varies", a.name, step)
		default:
			return fmt.Errorf("it takes axis %s in steps of %d, and the extent is %d", a.name, step, a.extent.Const)
		}
	}
	return nil
}
