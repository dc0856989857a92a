package ptx

import (
	"fmt"
	"math/bits"

	"github.com/crown/crown/ir"
)

// instructions go by the type of the first argument. A float op that names its rounding is never fused with another.
var instructions = map[ir.Type]map[ir.Op]string{
	ir.Int: {
		ir.OpAdd: "add.s32", ir.OpMul: "mul.lo.s32", ir.OpDiv: "div.u32", ir.OpRem: "rem.u32",
		ir.OpMin: "min.s32", ir.OpMax: "max.s32", ir.OpAnd: "and.b32", ir.OpOr: "or.b32", ir.OpXor: "xor.b32",
		ir.OpShl: "shl.b32", ir.OpShr: "shr.u32", ir.OpFloat: "cvt.rn.f32.s32", ir.OpCast: "mov.b32", ir.OpIfLess: "setp.lt.s32",
		ir.OpPopCount: "popc.b32",
	},
	ir.Float: {
		ir.OpAdd: "add.rn.f32", ir.OpSub: "sub.rn.f32", ir.OpMul: "mul.rn.f32", ir.OpDiv: "div.rn.f32",
		ir.OpFMA: "fma.rn.f32", ir.OpSqrt: "sqrt.rn.f32",
		ir.OpRound: "cvt.rni.s32.f32", ir.OpCast: "mov.b32", ir.OpIfLess: "setp.lt.f32",
	},
}

func (e *emitter) arithmetic(n *ir.Node) error {
	var args []string
	for _, a := range n.Args {
		args = append(args, e.operand(a))
	}
	switch {
	case n.Op == ir.OpConst && n.Type == ir.Float:
		e.bind(n, fmt.Sprintf("0f%08X", uint32(n.Imm)))
	case n.Op == ir.OpConst && (n.Imm > 1<<16 || n.Imm < -1<<16): // most likely a mask
		e.bind(n, fmt.Sprintf("%#x", uint32(n.Imm)))
	case n.Op == ir.OpConst:
		e.bind(n, fmt.Sprint(n.Imm))
	case n.Op == ir.OpParam:
		e.define(n, "ld.param"+paramTypes[n.Type], "[param_"+e.kernel.Params[n.Imm].Name+"]")
	case n.Op == ir.OpLane:
		e.define(n, "mov.u32", lane)
	case n.Op == ir.OpIfLess:
		e.ifLess(n, args...)
	case n.Op == ir.OpMin && n.Type == ir.Float: // min.f32 and max.f32 have other rules for zeros and NaNs
		e.ifLess(n, args[0], args[1], args[0], args[1])
	case n.Op == ir.OpMax && n.Type == ir.Float:
		e.ifLess(n, args[1], args[0], args[0], args[1])
	case n.Op == ir.OpDiv && isPowerOfTwo(n.Args[1]): // ptxas would multiply by a reciprocal
		e.define(n, "shr.u32", args[0], fmt.Sprint(bits.TrailingZeros32(uint32(n.Args[1].Imm))))
	case n.Op == ir.OpRem && isPowerOfTwo(n.Args[1]):
		e.define(n, "and.b32", args[0], fmt.Sprint(n.Args[1].Imm-1))
	case n.Op == ir.OpShuffle:
		e.define(n, "shfl.sync.bfly.b32", e.register(n.Args[0]), fmt.Sprint(n.Imm), fmt.Sprint(warp-1), "0xffffffff")
	case n.Op == ir.OpDot4:
		e.define(n, [...]string{"dp4a.u32.s32", "dp4a.s32.s32"}[n.Imm], args...)
	case n.Op == ir.OpLookup:
		e.lookup(n)
	case n.Op == ir.OpHalves:
		e.halves(n)
	case len(args) > 0 && instructions[n.Args[0].Type][n.Op] != "":
		e.define(n, instructions[n.Args[0].Type][n.Op], args...)
	default:
		return fmt.Errorf("%v has no PTX form: lower the kernel for a GPU", n.Op)
	}
	return nil
}

func isPowerOfTwo(n *ir.Node) bool {
	return n.Op == ir.OpConst && n.Type == ir.Int && n.Imm > 0 && n.Imm&(n.Imm-1) == 0
}

func (e *emitter) ifLess(n *ir.Node, args ...string) {
	less := e.compute(predicate, instructions[n.Args[0].Type][ir.OpIfLess], args[0], args[1])
	e.define(n, map[ir.Type]string{ir.Int: "selp.b32", ir.Float: "selp.f32"}[n.Type], args[2], args[3], less)
}

func (e *emitter) halves(n *ir.Node) {
	low, high := e.register(n.Args[0]), e.register(n.Args[1])
	if e.sm80 {
		e.define(n, "cvt.rn.f16x2.f32", high, low)
		return
	}
	e.define(n, "mov.b32", vector([]string{e.compute(halfWord, "cvt.rn.f16.f32", low), e.compute(halfWord, "cvt.rn.f16.f32", high)}))
}

// lookup permutes each half of the table by the indexes' low three bits, and then the two results by the fourth.
// prmt wants its four indexes as adjacent nibbles.
func (e *emitter) lookup(n *ir.Node) {
	op := func(instruction string, args ...string) string { return e.compute(temporary, instruction, args...) }
	table, nibbles := n.TableWords(), e.register(n.Args[0])
	if n.Imm == 1 {
		nibbles = op("prmt.b32", op("or.b32", nibbles, op("shr.u32", nibbles, "4")), "0", "0x20")
	}
	low := op("and.b32", nibbles, "0x7777")
	half := func(i int) string {
		return op("prmt.b32", fmt.Sprintf("%#x", table[i]), fmt.Sprintf("%#x", table[i+1]), low)
	}
	entries := half(0)
	if len(n.Table) > 8 {
		entries = op("prmt.b32", entries, half(2), op("or.b32", op("and.b32", op("shr.u32", nibbles, "1"), "0x4444"), "0x3210"))
	}
	if n.Imm == 0 {
		entries = op("and.b32", entries, "0xff")
	}
	e.bind(n, entries)
}
