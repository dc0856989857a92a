package spirv

import (
	"errors"
	"fmt"

	"github.com/crown/crown/ir"
)

// operation is an op and the type of its first argument.
type operation struct {
	op ir.Op
	on ir.Type
}

var core = map[operation]opcode{
	{ir.OpAdd, ir.Int}: opIAdd, {ir.OpAdd, ir.Float}: opFAdd, {ir.OpSub, ir.Float}: opFSub,
	{ir.OpMul, ir.Int}: opIMul, {ir.OpMul, ir.Float}: opFMul,
	{ir.OpDiv, ir.Int}: opUDiv, {ir.OpDiv, ir.Float}: opFDiv, {ir.OpRem, ir.Int}: opUMod,
	{ir.OpAnd, ir.Int}: opBitwiseAnd, {ir.OpOr, ir.Int}: opBitwiseOr, {ir.OpXor, ir.Int}: opBitwiseXor,
	{ir.OpShl, ir.Int}: opShiftLeftLogical, {ir.OpShr, ir.Int}: opShiftRightLogical,
	{ir.OpFloat, ir.Int}: opConvertSToF, {ir.OpCast, ir.Int}: opBitcast, {ir.OpCast, ir.Float}: opBitcast,
	{ir.OpPopCount, ir.Int}: opBitCount,
}

var glsl = map[operation]uint32{
	{ir.OpMin, ir.Int}: glslStd450SMin, {ir.OpMax, ir.Int}: glslStd450SMax,
	{ir.OpFMA, ir.Float}: glslStd450Fma, {ir.OpSqrt, ir.Float}: glslStd450Sqrt,
}

var less = map[ir.Type]opcode{ir.Int: opSLessThan, ir.Float: opFOrdLessThan}

func (e *emitter) arithmetic(n *ir.Node) (id, error) {
	typ, args := e.laneType(n.Type), e.idsOf(n.Args)
	switch n.Op {
	case ir.OpConst:
		return e.constant(typ, uint32(n.Imm)), nil
	case ir.OpParam:
		pointer := e.typeOf(opTypePointer, storageClassPushConstant, typ)
		return e.pure(opLoad, typ, e.pure(opAccessChain, pointer, e.params, e.int(int(n.Imm)))), nil
	case ir.OpLane:
		return e.lane, nil
	case ir.OpIfLess:
		return e.ifLess(n.Args[0].Type, typ, args...), nil
	case ir.OpRound:
		return e.pure(opConvertFToS, typ, e.extended(glslStd450RoundEven, e.float, args[0])), nil
	case ir.OpShuffle:
		e.require("", capabilityGroupNonUniformShuffle)
		return e.pure(opGroupNonUniformShuffleXor, typ, e.int(scopeSubgroup), args[0], e.int(int(n.Imm))), nil
	case ir.OpHalves:
		return e.extended(glslStd450PackHalf2x16, typ, e.pure(opCompositeConstruct, e.typeOf(opTypeVector, e.float, 2), args...)), nil
	case ir.OpDot4:
		return e.dot(n.Imm == 1, args[0], args[1], args[2])
	}
	if len(args) > 0 {
		op := operation{n.Op, n.Args[0].Type}
		if code, ok := core[op]; ok {
			return e.pure(code, typ, args...), nil
		}
		if instruction, ok := glsl[op]; ok {
			return e.extended(instruction, typ, args...), nil
		}
		switch n.Op { // FMin and FMax leave zeros and NaNs to the driver
		case ir.OpMin:
			return e.ifLess(ir.Float, typ, args[0], args[1], args[0], args[1]), nil
		case ir.OpMax:
			return e.ifLess(ir.Float, typ, args[1], args[0], args[0], args[1]), nil
		}
	}
	return 0, fmt.Errorf("%v has no SPIR-V form: lower the kernel for a GPU", n.Op)
}

func (e *emitter) ifLess(compared ir.Type, typ id, args ...id) id {
	return e.pure(opSelect, typ, e.pure(less[compared], e.boolean, args[0], args[1]), args[2], args[3])
}

func (e *emitter) dot(signed bool, a, b, sum id) (id, error) {
	if !e.features.Dot {
		return 0, errors.New("dot4 needs the integer dot product feature: lower the kernel without it")
	}
	e.require("SPV_KHR_integer_dot_product", capabilityDotProduct, capabilityDotProductInput4x8BitPacked)
	op := opSUDot // which takes its signed operand first
	if signed {
		op = opSDot
	}
	return e.pure(opIAdd, e.word, sum, e.pure(op, e.word, b, a, packedVectorFormatPackedVectorFormat4x8Bit)), nil
}

// fromHalf widens an f16's bits. A driver's UnpackHalf2x16 may flush a subnormal to zero, and most of some models' scales
// are subnormal, so those are converted as the integers that they are multiples of.
func (e *emitter) fromHalf(bits id) id {
	const sign, leastNormal, lastPlace = 0x8000, 0x400, (127 - 24) << 23
	normal := e.pure(opCompositeExtract, e.float, e.extended(glslStd450UnpackHalf2x16, e.typeOf(opTypeVector, e.float, 2), bits), 0)
	magnitude := e.withConstant(opBitwiseAnd, bits, sign-1)
	step := e.withConstant(opBitwiseOr, e.withConstant(opShiftLeftLogical, e.withConstant(opBitwiseAnd, bits, sign), 16), lastPlace)
	subnormal := e.pure(opFMul, e.float, e.pure(opConvertSToF, e.float, magnitude), e.pure(opBitcast, e.float, step))
	return e.ifLess(ir.Int, e.float, magnitude, e.int(leastNormal), subnormal, normal)
}

// toHalf rounds a float's bits to the nearest f16's. PackHalf2x16 would leave the rounding to the driver, and some
// truncate.
func (e *emitter) toHalf(bits id) id {
	const (
		rebias      = (127 - 15) << 23
		leastNormal = rebias + 1<<23
		infinity    = 0xff << 23
		oneHalf     = 126 << 23 // its last place is the f16 subnormals'
	)
	magnitude := e.withConstant(opBitwiseAnd, bits, 1<<31-1)
	odd := e.pure(opBitFieldUExtract, e.word, magnitude, e.int(13), e.int(1))
	rounded := e.pure(opIAdd, e.word, e.withConstant(opIAdd, magnitude, 1<<12-1-rebias), odd)
	normal := e.extended(glslStd450SMin, e.word, e.withConstant(opShiftRightLogical, rounded, 13), e.int(0x7c00))
	shifted := e.pure(opFAdd, e.float, e.pure(opBitcast, e.float, magnitude), e.constant(e.float, oneHalf))
	subnormal := e.withConstant(opIAdd, e.pure(opBitcast, e.word, shifted), -oneHalf)

	half := e.ifLess(ir.Int, e.word, magnitude, e.int(leastNormal), subnormal, normal)
	half = e.ifLess(ir.Int, e.word, e.int(infinity), magnitude, e.int(0x7e00), half)
	return e.pure(opBitwiseOr, e.word, half, e.withConstant(opBitwiseAnd, e.withConstant(opShiftRightLogical, bits, 16), 0x8000))
}
