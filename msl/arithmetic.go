package msl

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/crown/crown/ir"
)

// expressions go by the type of the first argument.
var expressions = map[ir.Type]map[ir.Op]string{
	ir.Int: {
		ir.OpAdd: "%s + %s", ir.OpMul: "%s * %s", ir.OpDiv: "%s / %s", ir.OpRem: "%s %% %s",
		ir.OpMin: "min(%s, %s)", ir.OpMax: "max(%s, %s)", ir.OpIfLess: "%s < %s ? %s : %s",
		ir.OpAnd: "%s & %s", ir.OpOr: "%s | %s", ir.OpXor: "%s ^ %s", ir.OpShl: "%s << %s", ir.OpShr: "%s >> %s",
		ir.OpFloat: "float(%s)", ir.OpCast: "as_type<float>(%s)", ir.OpPopCount: "popcount(%s)",
	},
	ir.Float: {
		ir.OpAdd: "%s + %s", ir.OpSub: "%s - %s", ir.OpMul: "%s * %s", ir.OpDiv: "precise::divide(%s, %s)",
		ir.OpMin: "%[1]s < %[2]s ? %[1]s : %[2]s", ir.OpMax: "%[2]s < %[1]s ? %[1]s : %[2]s", ir.OpIfLess: "%s < %s ? %s : %s",
		ir.OpFMA: "fma(%s, %s, %s)", ir.OpSqrt: "precise::sqrt(%s)", ir.OpRound: "uint(int(rint(%s)))", ir.OpCast: "as_type<uint>(%s)",
		ir.OpHalves: "as_type<uint>(half2(half(%s), half(%s)))",
	},
}

// signed replaces those for integers that may be negative.
var signed = map[ir.Op]string{
	ir.OpMin: "uint(min(int(%s), int(%s)))", ir.OpMax: "uint(max(int(%s), int(%s)))",
	ir.OpIfLess: "int(%s) < int(%s) ? %s : %s", ir.OpFloat: "float(int(%s))",
}

func mayBeNegative(n *ir.Node) bool { return n.Type == ir.Int && n.Range.Min < 0 }

func (e *emitter) arithmetic(n *ir.Node) error {
	var args []any
	for _, v := range e.valuesOf(n.Args) {
		args = append(args, v)
	}
	switch {
	case n.Op == ir.OpConst:
		e.values[n.ID] = literal(n)
	case n.Op == ir.OpParam:
		e.define(n, "params.%s", named(e.kernel.Params[n.Imm].Name))
	case n.Op == ir.OpLane:
		e.values[n.ID] = "lane"
	case n.Op == ir.OpShuffle:
		e.define(n, "simd_shuffle_xor(%s, ushort(%d))", args[0], n.Imm)
	case n.Op == ir.OpAdd && n.Type == ir.Int && n.Args[1].Op == ir.OpConst && n.Args[1].Imm < 0:
		e.define(n, "%s - %du", args[0], uint32(-n.Args[1].Imm))
	case signed[n.Op] != "" && slices.ContainsFunc(n.Args[:min(len(args), 2)], mayBeNegative):
		e.define(n, signed[n.Op], args...)
	case len(args) > 0 && expressions[n.Args[0].Type][n.Op] != "":
		e.define(n, expressions[n.Args[0].Type][n.Op], args...)
	default:
		return fmt.Errorf("%v has no Metal form: lower the kernel for a GPU without it", n.Op)
	}
	return nil
}

func literal(n *ir.Node) string {
	bits := uint32(n.Imm)
	x := float64(math.Float32frombits(bits))
	switch {
	case n.Type == ir.Int && bits > 1<<16: // most likely a mask
		return fmt.Sprintf("%#xu", bits)
	case n.Type == ir.Int:
		return fmt.Sprintf("%du", bits)
	case math.IsNaN(x) || math.IsInf(x, 0):
		return fmt.Sprintf("as_type<float>(%#xu)", bits)
	}
	text := strconv.FormatFloat(x, 'g', -1, 32)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text + "f"
}
