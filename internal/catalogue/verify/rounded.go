package verify

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/ir"
)

// tie is how near to the midpoint of two codes a value must lie for either to be right. A whole step is 1.
const tie = 0.01

// Near is [Near] for a trial's buffers.
//
// A fused kernel rounds floats that it has itself computed, so a trial cannot keep them away from ties, as it does the inputs
// of other kernels. A code, or a sum of codes, must then lie between what rounding all ties down and all up would give. The
// floats among the codes have the usual tolerance, each statement's by themselves.
func (t Trial) Near(program *ir.Kernel, got [][]byte) error {
	if !t.Fused {
		return Near(program, got, t.After)
	}
	if t.between(program, got, t.After, t.After) == nil { // as most often, which saves two runs
		return nil
	}
	low, err := t.rerun(t.Before, nudge(-tie))
	if err != nil {
		return err
	}
	high, err := t.rerun(t.Before, nudge(tie))
	if err != nil {
		return err
	}
	return t.between(program, got, low, high)
}

func nudge(by float64) ir.Rule {
	return func(r *ir.Rewriter, n *ir.Node) bool {
		if n.Op == ir.OpRound {
			r.Bind(n, r.Image(n.Args[0]).Add(by).Round())
		}
		return n.Op == ir.OpRound
	}
}

// rerun interprets the description under a rule, on a copy of some buffers.
func (t Trial) rerun(before [][]byte, rule ir.Rule) (after [][]byte, err error) {
	k, err := ir.Rewrite(t.Kernel, 1, rule)
	if err != nil {
		return nil, err
	}
	for _, data := range before {
		after = append(after, bytes.Clone(data))
	}
	return after, k.Run(after, t.Params)
}

// roundedStores lists the statements that write to the caller's buffers that are not of float32.
func (t Trial) roundedStores() (all []*ir.Node) {
	for n := range ir.Walk(t.Kernel.Body) {
		if n.Op.Stores() && n.Buffer.Access == ir.Output && n.Buffer.Layout.Elem != ir.F32 {
			all = append(all, n)
		}
	}
	return all
}

// marks returns buffers in which each element that one of the stores writes starts with that store's number, from 1.
func (t Trial) marks(stores []*ir.Node) ([][]byte, error) {
	blank := slices.Clone(t.Before)
	for _, n := range stores {
		blank[n.Buffer.Slot] = make([]byte, len(blank[n.Buffer.Slot]))
	}
	return t.rerun(blank, func(r *ir.Rewriter, n *ir.Node) bool {
		if i := slices.Index(stores, n); i >= 0 {
			r.Emit(ir.Node{Op: ir.OpStore, Buffer: n.Buffer, Elem: ir.U8}, r.Image(n.Args[0]), r.Int(i+1))
		}
		return n.Op.Stores()
	})
}

// between judges what each rounded store has written against two bounds, and leaves all other bytes to [Near].
func (t Trial) between(program *ir.Kernel, got, low, high [][]byte) error {
	stores, rest := t.roundedStores(), slices.Clone(got)
	marks, err := t.marks(stores)
	if err != nil {
		return err
	}
	for i, n := range stores {
		slot, tolerance := n.Buffer.Slot, Tolerance
		if n.Elem.Type() == ir.Int {
			tolerance = 0
		}
		rest[slot] = bytes.Clone(rest[slot])
		var values, nearest []byte
		for at, mark := range marks[slot] {
			if int(mark) != i+1 {
				continue
			}
			value := func(buffers [][]byte) float32 { return decode(n.Elem, buffers[slot][at:]) }
			values, nearest = appendFloat(values, value(got)), appendFloat(nearest, clamp(value(got), value(low), value(high)))
			copy(rest[slot][at:], t.After[slot][at:at+n.Elem.Size()])
		}
		if err := compareFloats(values, nearest, tolerance); err != nil {
			return fmt.Errorf("buffer %s, among its elements of %v: %w", n.Buffer.Name, n.Elem, err)
		}
	}
	return Near(program, rest, t.After)
}

// clamp is the value from a to b that is nearest to x, or a if x is a NaN.
func clamp(x, a, b float32) float32 {
	if math.IsNaN(float64(x)) {
		return a
	}
	return min(max(x, min(a, b)), max(a, b))
}

func appendFloat(data []byte, x float32) []byte {
	return binary.LittleEndian.AppendUint32(data, math.Float32bits(x))
}

// decode reads an element. No sum of codes is too large for a float.
func decode(e ir.Elem, data []byte) float32 {
	switch e {
	case ir.F32:
		return math.Float32frombits(binary.LittleEndian.Uint32(data))
	case ir.F16:
		return half.ToFloat32(binary.LittleEndian.Uint16(data))
	case ir.I32:
		return float32(int32(binary.LittleEndian.Uint32(data)))
	case ir.I8:
		return float32(int8(data[0]))
	}
	return float32(data[0])
}
