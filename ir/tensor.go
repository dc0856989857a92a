package ir

import "fmt"

// Layout is a buffer's shape. Its nodes are made of parameters and constants alone, so it says, for any call, how large
// the buffer must be and where its elements lie.
type Layout struct {
	Elem  Elem
	Axes  []Axis
	Range Range // of integers that the caller keeps within one; otherwise zero
	Limit *Node // if the elements are indexes, they are below this
}

// Axis is one axis of a [Layout].
type Axis struct {
	Extent *Node
	Stride *Node // in elements
}

type strided struct{ extent, stride any }

// Strided stands among a tensor's extents for an axis whose steps are stride elements long.
func Strided(extent, stride any) any { return strided{extent, stride} }

// Tensor is a buffer that is addressed by axes.
type Tensor struct{ Memory Memory }

// Tensor gives the buffer a shape. An extent is a Value or an int, and the last axis varies fastest. There are no gaps,
// unless an axis is [Strided].
func (m Memory) Tensor(e Elem, extents ...any) Tensor {
	layout, stride := &Layout{Elem: e, Axes: make([]Axis, len(extents))}, m.b.Int(1)
	for i := len(extents) - 1; i >= 0; i-- {
		extent := extents[i]
		if s, ok := extent.(strided); ok {
			extent, stride = s.extent, m.size(s.stride)
		}
		layout.Axes[i] = Axis{m.size(extent).Node, stride.Node}
		stride = stride.Mul(m.size(extent))
	}
	m.Buffer.Layout = layout
	return Tensor{m}
}

func (m Memory) size(x any) Value {
	v := m.b.operand(x, Int)
	if v.Node == nil || v.Node.Type != Int || !v.Node.KnownToCaller() {
		m.b.Failf("the shape of %s is not made of integer parameters and constants alone", m.Buffer.Name)
	}
	return v
}

// Below states that the tensor's elements are indexes, from 0 up to limit. The caller sees to that.
func (t Tensor) Below(limit any) Tensor {
	t.Memory.Buffer.Layout.Limit = t.Memory.size(limit).Node
	return t
}

// Within states that the caller keeps the tensor's integers within a range, as for [Memory.LoadIn].
func (t Tensor) Within(r Range) Tensor {
	t.Memory.Buffer.Layout.Range = r
	return t
}

// At reads the element that has an index, a Value or an int, on each axis.
func (t Tensor) At(index ...any) Value {
	layout := t.Memory.Buffer.Layout
	return t.Memory.LoadIn(layout.Elem, t.offset(index), layout.Range)
}

// Set writes v to the element that [Tensor.At] would read.
func (t Tensor) Set(v Value, index ...any) {
	t.Memory.Store(t.Memory.Buffer.Layout.Elem, t.offset(index), v)
}

func (t Tensor) offset(index []any) Value {
	b, layout := t.Memory.b, t.Memory.Buffer.Layout
	if len(index) != len(layout.Axes) {
		b.Failf("%s has %d axes, not %d", t.Memory.Buffer.Name, len(layout.Axes), len(index))
	}
	sum := b.Int(0)
	for i, axis := range layout.Axes {
		sum = sum.Add(t.Memory.index(index[i]).Mul(Value{b, axis.Stride}))
	}
	return sum.Mul(layout.Elem.Size())
}

// Bytes is the size of the least buffer that holds the layout in a call with these parameters.
func (l *Layout) Bytes(params []uint32) int {
	elements := 1
	for _, axis := range l.Axes {
		extent := axis.Extent.In(params)
		if extent == 0 {
			return 0
		}
		elements += (extent - 1) * axis.Stride.In(params)
	}
	return elements * l.Elem.Size()
}

// CheckBounds reports a buffer that is smaller than its shape. sizes has the bytes of the caller's buffers.
func (k *Kernel) CheckBounds(sizes []int, params []uint32) error {
	for _, buf := range k.Buffers {
		if buf.Layout == nil || buf.Access == Scratch {
			continue
		}
		if need := buf.Layout.Bytes(params); sizes[buf.Slot] < need {
			return fmt.Errorf("kernel %s: buffer %s has %d bytes, and these sizes need %d", k.Name, buf.Name, sizes[buf.Slot], need)
		}
	}
	return nil
}
