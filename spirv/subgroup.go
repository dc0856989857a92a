package spirv

import (
	"fmt"

	"github.com/crown/crown/ir"
)

// checkSubgroups refuses a program that was lowered for another device.
func checkSubgroups(k *ir.Kernel, f Features) error {
	switch {
	case k.Subgroup != 0 && k.Subgroup != f.Subgroup:
		return fmt.Errorf("it counts on subgroups of %d, which the device does not promise", k.Subgroup)
	case k.Matrix != ir.Shape{} && k.Matrix != f.Matrix:
		return fmt.Errorf("it counts on cooperative matrices of %v, which the device does not have", k.Matrix)
	}
	return nil
}

// cooperative reports whether the shader has cooperative matrices, and with them Vulkan's own memory model.
func (e *emitter) cooperative() bool { return e.kernel.Matrix != ir.Shape{} }

func (e *emitter) half() id {
	e.require("", capabilityFloat16)
	return e.typeOf(opTypeFloat, 16)
}

func (e *emitter) fragmentType(t ir.Type) id {
	matrix := func(component id, rows, columns, use int) id {
		return e.typeOf(opTypeCooperativeMatrixKHR, component, e.int(scopeSubgroup), e.int(rows), e.int(columns), e.int(use))
	}
	switch s := e.kernel.Matrix; t {
	case ir.FragmentA:
		return matrix(e.half(), s.M, s.K, cooperativeMatrixUseMatrixAKHR)
	case ir.FragmentB:
		return matrix(e.half(), s.K, s.N, cooperativeMatrixUseMatrixBKHR)
	default:
		return matrix(e.float, s.M, s.N, cooperativeMatrixUseMatrixAccumulatorKHR)
	}
}

// findPanels notes the scratch that f16 fragments are loaded from. Shared memory can have only one type, so f16 may
// be stored there, and nothing else done.
func (e *emitter) findPanels() error {
	isOperand := func(elem ir.Elem) bool { return elem == ir.F16A || elem == ir.F16B }
	for n := range ir.Walk(e.kernel.Body) {
		if isOperand(n.Elem) {
			e.panels[n.Buffer] = true
		}
	}
	for n := range ir.Walk(e.kernel.Body) {
		if e.panels[n.Buffer] && !isOperand(n.Elem) && (n.Elem != ir.F16 || !n.Op.Stores()) {
			return fmt.Errorf("%s holds f16 fragments, so it cannot also have a %v of %v", n.Buffer.Name, n.Op, n.Elem)
		}
	}
	return nil
}

// moveFragment is a subgroup's load or store.
func (e *emitter) moveFragment(n *ir.Node) id {
	size, layout := n.Elem.Size(), cooperativeMatrixLayoutColumnMajorKHR
	if n.Elem == ir.F16A {
		layout = cooperativeMatrixLayoutRowMajorKHR
	}
	index, _ := e.locate(address{e.ids[n.Args[0].ID], int(n.Imm), size}, size)
	pointer := e.pointer(view{n.Buffer, size}, index)
	operands := append([]id{e.int(layout), e.int(int(n.Stride) / size)}, e.visibility(n.Buffer, n.Op.Stores())...)
	if n.Op.Stores() {
		e.code.add(opCooperativeMatrixStoreKHR, append([]id{pointer, e.ids[n.Args[1].ID]}, operands...)...)
		return 0
	}
	return e.instruction(opCooperativeMatrixLoadKHR, e.laneType(n.Type), append([]id{pointer}, operands...)...)
}

// visibility returns the memory operands of an access. In Vulkan's own memory model a barrier orders only the accesses
// that have them.
func (e *emitter) visibility(buf *ir.Buffer, stores bool) []uint32 {
	switch {
	case !e.cooperative() || buf.Access == ir.Input:
		return nil
	case stores:
		return []uint32{memoryAccessNonPrivatePointerMask | memoryAccessMakePointerAvailableMask, e.int(scopeWorkgroup)}
	}
	return []uint32{memoryAccessNonPrivatePointerMask | memoryAccessMakePointerVisibleMask, e.int(scopeWorkgroup)}
}
