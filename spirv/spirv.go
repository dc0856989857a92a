// Package spirv writes a GPU's lane program as a SPIR-V 1.3 compute shader, for Vulkan 1.1 and later. It knows only
// the IR's small ops.
//
// The entry point is "main", and a lane is a thread of its workgroup. The caller's buffers are the storage buffers of
// descriptor set 0, bound in the order of their declaration, each a whole number of 32-bit words at an offset that is a
// multiple of 16. The parameters are the push constants, four bytes each. [ir.Kernel.Workgroups] gives the size of a
// dispatch. A shader that declares the GroupNonUniform capability needs a pipeline with full subgroups of
// [ir.Kernel.Subgroup] threads.
package spirv

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

// Features are the optional parts of Vulkan that a shader may use. With none, it runs on any device.
type Features struct {
	// Dot is shaderIntegerDotProduct, which [ir.OpDot4] needs.
	Dot bool

	// NarrowStores is storageBuffer8BitAccess and storageBuffer16BitAccess. Without them, an element of less than a
	// word is stored by two integer atomics.
	NarrowStores bool

	// Subgroup is the size of the full subgroups that a pipeline can be given, if they can shuffle; otherwise 0.
	Subgroup int

	// Matrix is a shape of VK_KHR_cooperative_matrix that multiplies f16 and adds in f32, with shaderFloat16 and
	// vulkanMemoryModel; otherwise zero. It needs Subgroup.
	Matrix ir.Shape

	// ByteMatrices are shapes that multiply sint8 and add in sint32, without saturating. They also need shaderInt8, and an
	// accumulator of f32 with their M and N.
	ByteMatrices [2]ir.Shape
}

// Emit returns the binary of a program from codegen.LowerGPU.
func Emit(k *ir.Kernel, features Features) ([]byte, error) {
	grid, err := k.Grid()
	if err := cmp.Or(err, access.Check(k)); err != nil {
		return nil, err
	}
	e := &emitter{
		module: module{declared: map[string]id{}}, kernel: k, features: features, grid: grid,
		ids: make([]id, k.Nodes), known: map[string]id{}, views: map[view]id{}, panels: findPanels(k), words: access.InputWords(k),
		bytes: k.MultipliesBytes(),
	}
	if err = checkSubgroups(k, features); err == nil {
		err = e.main()
	}
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return e.binary(), nil
}

type emitter struct {
	module
	kernel   *ir.Kernel
	features Features
	grid     []*ir.Node
	bytes    bool // the factors of its matrices are bytes

	word, float, boolean id // types; an instruction says whether it takes a word as signed
	glsl                 id // the imported instructions
	lane, workgroup      id // values
	params               id // the variable
	views                map[view]id
	panels               map[*ir.Buffer]bool
	words                access.Words
	inputs               []id // the built-in variables

	ids     []id          // of the nodes
	known   map[string]id // the pure instructions that dominate this point
	current id            // block
}

func (e *emitter) main() error {
	e.require("", capabilityShader)
	e.word, e.float, e.boolean, e.glsl = e.unsigned(32), e.typeOf(opTypeFloat, 32), e.typeOf(opTypeBool), e.newID()
	void, triple, main := e.typeOf(opTypeVoid), e.typeOf(opTypeVector, e.word, 3), e.newID()
	e.declareParams()

	e.code.add(opFunction, void, main, functionControlMaskNone, e.typeOf(opTypeFunction, void))
	e.label(e.newID())
	e.lane, e.workgroup = e.laneNumber(), e.builtIn("workgroup", builtInWorkgroupID, triple)
	err := e.body(e.kernel.Body)
	e.code.add(opReturn)
	e.code.add(opFunctionEnd)

	model := uint32(memoryModelGLSL450)
	if e.cooperative() {
		model = memoryModelVulkan
		e.require("SPV_KHR_vulkan_memory_model", capabilityVulkanMemoryModel)
		e.require("SPV_KHR_cooperative_matrix", capabilityCooperativeMatrixKHR)
	}
	e.entry.add(opExtInstImport, append([]uint32{e.glsl}, text("GLSL.std.450")...)...)
	e.entry.add(opMemoryModel, addressingModelLogical, model)
	e.entry.add(opEntryPoint, slices.Concat([]uint32{executionModelGLCompute, main}, text("main"), e.inputs)...)
	e.entry.add(opExecutionMode, main, executionModeLocalSize, uint32(e.kernel.Lanes), 1, 1)
	e.names.add(opName, append([]uint32{main}, text(e.kernel.Name)...)...)
	return err
}

func (e *emitter) builtIn(name string, which uint32, typ id) id {
	v := e.variable(name, storageClassInput, typ)
	e.decorate(v, decorationBuiltIn, which)
	e.inputs = append(e.inputs, v)
	return e.pure(opLoad, typ, v)
}

// laneNumber goes by subgroups if the kernel has them, as Vulkan does not say which threads make up each.
func (e *emitter) laneNumber() id {
	if e.kernel.Subgroup == 0 {
		return e.builtIn("lane", builtInLocalInvocationIndex, e.word)
	}
	e.require("", capabilityGroupNonUniform)
	first := e.withConstant(opIMul, e.builtIn("subgroup", builtInSubgroupID, e.word), e.kernel.Subgroup)
	return e.pure(opIAdd, e.word, first, e.builtIn("member", builtInSubgroupLocalInvocationID, e.word))
}

func (e *emitter) declareParams() {
	var members []id
	for _, p := range e.kernel.Params {
		members = append(members, e.laneType(p.Type))
	}
	if len(members) == 0 {
		return
	}
	block := e.block(members...)
	for i, p := range e.kernel.Params {
		e.names.add(opMemberName, append([]uint32{block, uint32(i)}, text(p.Name)...)...)
	}
	e.params = e.variable("params", storageClassPushConstant, block)
}

func (e *emitter) laneType(t ir.Type) id {
	switch {
	case t == ir.Float:
		return e.float
	case t.IsFragment():
		return e.fragmentType(t)
	}
	return e.word
}

func (e *emitter) int(c int) id { return e.constant(e.word, uint32(c)) }

func (e *emitter) idsOf(nodes []*ir.Node) []id {
	ids := make([]id, len(nodes))
	for i, n := range nodes {
		ids[i] = e.ids[n.ID]
	}
	return ids
}

// instruction emits one that has a result.
func (e *emitter) instruction(op opcode, typ id, operands ...uint32) id {
	result := e.newID()
	e.code.add(op, append([]uint32{typ, result}, operands...)...)
	return result
}

// pure is instruction for one that need not be repeated.
//
// The IR says where a multiply and an add are fused. Without NoContraction a driver would also feel free to
// regroup, and would cancel the constant that Exp adds and subtracts in order to round.
func (e *emitter) pure(op opcode, typ id, operands ...uint32) id {
	k := key(op, append([]uint32{typ}, operands...)...)
	if e.known[k] == 0 {
		e.known[k] = e.instruction(op, typ, operands...)
		if op == opFAdd || op == opFSub || op == opFMul || op == opFDiv || op == opExtInst && operands[1] == glslStd450Fma {
			e.decorate(e.known[k], decorationNoContraction)
		}
	}
	return e.known[k]
}

func (e *emitter) extended(instruction uint32, typ id, operands ...id) id {
	return e.pure(opExtInst, typ, append([]uint32{e.glsl, instruction}, operands...)...)
}

// withConstant is an integer instruction whose second operand is c.
func (e *emitter) withConstant(op opcode, v id, c int) id { return e.pure(op, e.word, v, e.int(c)) }
