package spirv

import (
	"math/bits"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// view is a buffer as an array of elements of so many bytes.
type view struct {
	buffer *ir.Buffer
	size   int
}

// address is the byte offset base + offset.
type address struct {
	base   id
	offset int
	align  int // a power of two that base is a multiple of
}

func (e *emitter) addressOf(n *ir.Node) address {
	a := address{e.ids[n.Args[0].ID], int(n.Imm), access.BaseOf(n).Align()}
	if n.Stride != 0 {
		a.base = e.pure(opIAdd, e.word, a.base, e.withConstant(opIMul, e.lane, int(n.Stride)))
	}
	return a
}

// aligned reports whether the address is sure to be a multiple of size.
func (a address) aligned(size int) bool { return a.align >= size && a.offset%size == 0 }

// locate returns the number of the size-byte element that holds an address, and the address's bit in it. Addresses
// with the same aligned base in the same word get the same number, so the word is loaded once.
func (e *emitter) locate(a address, size int) (index, bit id) {
	whole, within := a.offset&-size, a.offset&(size-1)
	if a.align >= size {
		bit = e.int(8 * within)
	} else {
		a.base = e.plus(a.base, within)
		bit = e.withConstant(opShiftLeftLogical, e.withConstant(opBitwiseAnd, a.base, size-1), 3)
	}
	return e.withConstant(opShiftRightLogical, e.plus(a.base, whole), bits.TrailingZeros(uint(size))), bit
}

func (e *emitter) plus(v id, c int) id {
	if c == 0 {
		return v
	}
	return e.withConstant(opIAdd, v, c)
}

func (e *emitter) pointer(v view, index id) id {
	if e.views[v] == 0 {
		e.views[v] = e.declare(v)
	}
	if v.buffer.Access == ir.Scratch {
		return e.pure(opAccessChain, e.typeOf(opTypePointer, storageClassWorkgroup, e.elementType(v)), e.views[v], index)
	}
	return e.pure(opAccessChain, e.typeOf(opTypePointer, storageClassStorageBuffer, e.elementType(v)), e.views[v], e.int(0), index)
}

func (e *emitter) elementType(v view) id {
	switch {
	case e.panels[v.buffer]:
		return e.half()
	case v.size > 4:
		return e.typeOf(opTypeVector, e.word, uint32(v.size/4))
	}
	return e.unsigned(8 * v.size)
}

func (e *emitter) declare(v view) id {
	buf := v.buffer
	if buf.Access == ir.Scratch {
		return e.variable(buf.Name, storageClassWorkgroup, e.typeOf(opTypeArray, e.elementType(v), e.int(buf.Size/v.size)))
	}
	switch v.size {
	case 1:
		e.require("SPV_KHR_8bit_storage", capabilityStorageBuffer8BitAccess)
	case 2:
		e.require("", capabilityStorageBuffer16BitAccess)
	}
	element := e.elementType(v)
	array := e.once(opTypeRuntimeArray, []id{element}, func(t id) {
		e.globals.add(opTypeRuntimeArray, t, element)
		e.decorate(t, decorationArrayStride, uint32(v.size))
	})
	variable := e.variable(buf.Name, storageClassStorageBuffer, e.block(array))
	e.decorate(variable, decorationDescriptorSet, 0)
	e.decorate(variable, decorationBinding, uint32(buf.Slot))
	if buf.Access == ir.Input {
		e.decorate(variable, decorationNonWritable)
		return variable
	}
	if e.has(func(n *ir.Node) bool { return n.Buffer == buf && n.Op.Stores() && n.Elem.Size() < 4 }) {
		e.decorate(variable, decorationAliased) // with its other views
	}
	if !e.cooperative() && e.has(func(n *ir.Node) bool { return n.Op == ir.OpBarrier }) &&
		e.has(func(n *ir.Node) bool { return n.Buffer == buf && n.Op.Loads() }) {
		e.decorate(variable, decorationCoherent) // or a barrier would not show one thread another's stores
	}
	return variable
}

func (e *emitter) has(test func(*ir.Node) bool) bool {
	for n := range ir.Walk(e.kernel.Body) {
		if test(n) {
			return true
		}
	}
	return false
}

func (e *emitter) load(n *ir.Node) id {
	return e.guarded(n, func() id {
		v := e.fetch(n, e.addressOf(n), n.Elem.Size())
		switch n.Elem {
		case ir.I8:
			return e.pure(opBitFieldSExtract, e.word, v, e.int(0), e.int(8))
		case ir.F32:
			return e.pure(opBitcast, e.float, v)
		case ir.BF16:
			return e.pure(opBitcast, e.float, e.withConstant(opShiftLeftLogical, v, 16))
		case ir.F16:
			return e.fromHalf(v)
		}
		return v
	})
}

// fetch reads an unsigned integer of so many bytes, always by whole words, which every device can.
func (e *emitter) fetch(n *ir.Node, a address, size int) id {
	if !a.aligned(size) {
		low := e.fetch(n, a, size/2)
		a.offset += size / 2
		return e.pure(opBitwiseOr, e.word, low, e.withConstant(opShiftLeftLogical, e.fetch(n, a, size/2), 4*size))
	}
	word, bit := e.loadWord(n, a)
	if size == 4 {
		return word
	}
	return e.pure(opBitFieldUExtract, e.word, word, bit, e.int(8*size))
}

func (e *emitter) store(n *ir.Node) {
	a, v, size := e.addressOf(n), e.ids[n.Args[1].ID], n.Elem.Size()
	panel := e.panels[n.Buffer]
	switch {
	case panel: // the driver may round either way, which a matrix unit's tolerance allows
		v = e.pure(opFConvert, e.half(), v)
	case n.Elem == ir.F16:
		v = e.toHalf(e.pure(opBitcast, e.word, v))
	case n.Elem.Type() == ir.Float:
		v = e.pure(opBitcast, e.word, v)
	}
	narrow := size < 4 && !panel
	e.guarded(n, func() id {
		if narrow && (!e.features.NarrowStores || n.Buffer.Access == ir.Scratch) {
			e.splice(n.Buffer, a, size, v)
			return 0
		}
		index, _ := e.locate(a, size)
		pointer := e.pointer(view{n.Buffer, size}, index)
		if narrow {
			v = e.pure(opUConvert, e.unsigned(8*size), v)
		}
		e.code.add(opStore, append([]id{pointer, v}, e.visibility(n.Buffer, true)...)...)
		return 0
	})
}

// splice replaces part of a word while other threads may be replacing the rest. Their order cannot matter.
func (e *emitter) splice(buf *ir.Buffer, a address, size int, v id) {
	index, bit := e.locate(a, 4)
	pointer, mask := e.pointer(view{buf, 4}, index), e.pure(opShiftLeftLogical, e.word, e.int(1<<(8*size)-1), bit)
	field := e.pure(opBitwiseAnd, e.word, e.pure(opShiftLeftLogical, e.word, v, bit), mask)
	scope, relaxed := e.int(scopeDevice), e.int(memorySemanticsMaskNone)
	if e.cooperative() {
		scope = e.int(scopeQueueFamily) // the memory model's name for the same
	}
	e.instruction(opAtomicAnd, e.word, pointer, scope, relaxed, e.pure(opNot, e.word, mask))
	e.instruction(opAtomicOr, e.word, pointer, scope, relaxed, field)
}

// loadWord reads the word that holds an address of the load n, and returns the address's bit in it.
func (e *emitter) loadWord(n *ir.Node, a address) (v, bit id) {
	size := e.words.Around(n, a.offset).Size
	index, bit := e.locate(a, size)
	pointer := e.pointer(view{n.Buffer, size}, index)
	switch {
	case size > 4:
		vector := e.pure(opLoad, e.elementType(view{n.Buffer, size}), pointer)
		return e.pure(opCompositeExtract, e.word, vector, uint32(a.offset&(size-1)/4)), e.int(8 * (a.offset & 3))
	case n.Buffer.Access == ir.Input:
		return e.pure(opLoad, e.word, pointer), bit
	}
	return e.instruction(opLoad, e.word, append([]id{pointer}, e.visibility(n.Buffer, false)...)...), bit
}
