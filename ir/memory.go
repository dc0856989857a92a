package ir

// Memory is a buffer of the kernel being built.
type Memory struct {
	b      *Builder
	Buffer *Buffer
}

// Load reads the element at a byte offset.
func (m Memory) Load(e Elem, offset Value) Value {
	return m.b.Emit(Node{Op: OpLoad, Buffer: m.Buffer, Elem: e}, offset)
}

// LoadIn reads an integer that the caller keeps within r. The interpreter checks that it does. The zero Range promises
// nothing.
func (m Memory) LoadIn(e Elem, offset Value, r Range) Value {
	return m.b.Emit(Node{Op: OpLoad, Buffer: m.Buffer, Elem: e, Range: r}, offset)
}

// Store writes the element at a byte offset. Of an integer it takes the low bits.
func (m Memory) Store(e Elem, offset, v Value) {
	m.b.Emit(Node{Op: OpStore, Buffer: m.Buffer, Elem: e}, offset, v)
}

// Array returns the buffer as an array of one kind of element.
func (m Memory) Array(e Elem) Array { return Array{m, e} }

// Array is a buffer that is addressed by element.
type Array struct {
	memory Memory
	elem   Elem
}

// At reads element i.
func (a Array) At(i Value) Value { return a.memory.Load(a.elem, a.memory.index(i).Mul(a.elem.Size())) }

// Set writes element i. The index comes first, unlike those of [Tensor.Set].
func (a Array) Set(i, v Value) { a.memory.Store(a.elem, a.memory.index(i).Mul(a.elem.Size()), v) }

func (m Memory) index(i any) Value {
	v := m.b.operand(i, Int)
	if v.Node != nil && v.Node.Type != Int {
		m.b.Failf("an index of %s is %v, want int", m.Buffer.Name, v.Node.Type)
	}
	return v
}
