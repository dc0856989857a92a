package spirv

import (
	"fmt"
	"maps"
	"slices"

	"github.com/crown/crown/ir"
)

// checkSubgroups refuses a program that was lowered for another device.
func checkSubgroups(k *ir.Kernel, f Features) error {
	shapes, factors := []ir.Shape{f.Matrix}, "halves"
	if k.MultipliesBytes() {
		shapes, factors = f.ByteMatrices[:], "bytes"
	}
	switch {
	case k.Subgroup != 0 && k.Subgroup != f.Subgroup:
		return fmt.Errorf("it counts on subgroups of %d, which the device does not promise", k.Subgroup)
	case k.Matrix != ir.Shape{} && !slices.Contains(shapes, k.Matrix):
		return fmt.Errorf("it counts on cooperative matrices of %v, which the device does not have for %s", k.Matrix, factors)
	}
	return nil
}

// cooperative reports whether the shader has cooperative matrices, and with them Vulkan's own memory model.
func (e *emitter) cooperative() bool { return e.kernel.Matrix != ir.Shape{} }

func (e *emitter) half() id {
	e.require("", capabilityFloat16)
	return e.typeOf(opTypeFloat, 16)
}

func (e *emitter) signed(bits uint32) id { return e.typeOf(opTypeInt, bits, 1) }

func (e *emitter) factor() id {
	if !e.bytes {
		return e.half()
	}
	e.require("", capabilityInt8)
	return e.signed(8)
}

func (e *emitter) fragmentType(t ir.Type) id {
	matrix := func(component id, rows, columns, use int) id {
		return e.typeOf(opTypeCooperativeMatrixKHR, component, e.int(scopeSubgroup), e.int(rows), e.int(columns), e.int(use))
	}
	switch s := e.kernel.Matrix; t {
	case ir.FragmentA:
		return matrix(e.factor(), s.M, s.K, cooperativeMatrixUseMatrixAKHR)
	case ir.FragmentB:
		return matrix(e.factor(), s.K, s.N, cooperativeMatrixUseMatrixBKHR)
	case ir.FragmentI:
		return matrix(e.signed(32), s.M, s.N, cooperativeMatrixUseMatrixAccumulatorKHR)
	default:
		return matrix(e.float, s.M, s.N, cooperativeMatrixUseMatrixAccumulatorKHR)
	}
}

// findPanels returns the scratch that is an array of f16: fragments of those are loaded from it, and all else that it has
// is stores of f16. Shared memory can have only one type, so any other is an array of words.
func findPanels(k *ir.Kernel) map[*ir.Buffer]bool {
	panels, mixed := map[*ir.Buffer]bool{}, map[*ir.Buffer]bool{}
	for n := range ir.Walk(k.Body) {
		switch {
		case n.Elem.Scalar() == ir.F16 && n.OnFragments():
			panels[n.Buffer] = true
		case n.Elem != ir.F16 || !n.Op.Stores():
			mixed[n.Buffer] = true
		}
	}
	maps.DeleteFunc(panels, func(buf *ir.Buffer, _ bool) bool { return mixed[buf] })
	return panels
}

func (e *emitter) fragment(n *ir.Node) id {
	if n.Buffer != nil {
		return e.moveFragment(n)
	}
	const allSigned = cooperativeMatrixOperandsMatrixASignedComponentsKHRMask | cooperativeMatrixOperandsMatrixBSignedComponentsKHRMask |
		cooperativeMatrixOperandsMatrixCSignedComponentsKHRMask | cooperativeMatrixOperandsMatrixResultSignedComponentsKHRMask
	switch typ, args := e.laneType(n.Type), e.idsOf(n.Args); {
	case n.Op == ir.OpConst:
		return e.once(opConstantNull, []id{typ}, func(c id) { e.globals.add(opConstantNull, typ, c) })
	case n.Op == ir.OpMMA && e.bytes:
		return e.pure(opCooperativeMatrixMulAddKHR, typ, append(args, allSigned)...)
	case n.Op == ir.OpMMA:
		return e.pure(opCooperativeMatrixMulAddKHR, typ, args...)
	case n.Op == ir.OpFMA: // Matrices have no Fma. Without NoContraction a driver can make one.
		return e.instruction(opFAdd, typ, e.instruction(opFMul, typ, args[0], args[1]), args[2])
	case n.Args[0].Type == ir.FragmentI:
		return e.pure(core[operation{n.Op, ir.Int}], typ, args...)
	default:
		return e.pure(core[operation{n.Op, ir.Float}], typ, args...)
	}
}

// rowMajor has the elements whose lines are rows. A broadcast is a load whose lines all start at one place.
var rowMajor = map[ir.Elem]bool{ir.F16A: true, ir.I8A: true, ir.F32N: true, ir.I32N: true}

// moveFragment is a subgroup's load or store. Its stride counts the array's elements, whatever the matrix's are.
func (e *emitter) moveFragment(n *ir.Node) id {
	size, layout := 4, cooperativeMatrixLayoutColumnMajorKHR
	if e.panels[n.Buffer] {
		size = 2
	}
	if rowMajor[n.Elem] {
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
