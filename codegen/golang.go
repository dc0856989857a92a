package codegen

import (
	"fmt"
	"math"
	"strings"

	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/ir"
)

// Portable is the target of [Go]: one lane, and no dot product.
func Portable() Target { return Target{Lanes: 1} }

// Go prints a lane program for [Portable] as a Go function that takes a pointer to an abi.Args. Its file must import
// unsafe and [github.com/crown/crown/codegen/abi].
func Go(name string, k *ir.Kernel) (string, error) {
	if err := contract.Fits(k); err != nil {
		return "", err
	}
	if k.Lanes != 1 {
		return "", fmt.Errorf("kernel %s has %d lanes, and portable Go has one", k.Name, k.Lanes)
	}
	p := &goPrinter{depth: 1}
	fmt.Fprintf(p, "func %s(args *abi.Args) {\n", name)
	used := map[*ir.Buffer]bool{}
	for n := range ir.Walk(k.Body) {
		used[n.Buffer] = used[n.Buffer] || n.Op != ir.OpPrefetch
	}
	for _, buf := range k.Buffers {
		switch {
		case !used[buf]:
		case buf.Access == ir.Scratch:
			p.line("%s := unsafe.Pointer(&args.Scratch[%d])", pointer(buf), buf.Slot)
		default:
			p.line("%s := args.Buffers[%d]", pointer(buf), buf.Slot)
		}
	}
	p.body(k.Body)
	p.WriteString("}\n")
	if p.err != nil {
		return "", fmt.Errorf("kernel %s: %w", k.Name, p.err)
	}
	return p.String(), nil
}

type goPrinter struct {
	strings.Builder
	depth int
	err   error
}

func (p *goPrinter) line(format string, args ...any) {
	fmt.Fprintf(p, strings.Repeat("\t", p.depth)+format+"\n", args...)
}

func (p *goPrinter) body(body []*ir.Node) {
	for _, n := range body {
		switch n.Op {
		case ir.OpConst, ir.OpPrefetch, ir.OpBarrier:
		case ir.OpLoop:
			p.loop(n)
		case ir.OpStore:
			p.line("%s = "+goElems[n.Elem].narrow, element(n), operand(n.Args[1]))
		default:
			p.line("%v := %s", n, p.expression(n))
		}
	}
}

func (p *goPrinter) loop(n *ir.Node) {
	loop := n.Loop
	if len(loop.Carried) > 0 {
		p.line("%s := %s", operands(loop.Carried), operands(n.Args[1:]))
	}
	p.line("for %[1]v := int32(0); %[1]v < %s; %[1]v++ { // %[3]s", loop.Index, operand(n.Args[0]), loop.Axis)
	p.depth++
	p.body(loop.Body)
	if len(loop.Carried) > 0 {
		p.line("%s = %s", operands(loop.Carried), operands(loop.Next))
	}
	p.depth--
	p.line("}")
	if len(loop.Carried) > 0 {
		p.line("%s := %s", operands(loop.Results), operands(loop.Carried))
		p.line("%s = %s", strings.Repeat(", _", len(loop.Results))[2:], operands(loop.Results))
	}
}

var goElems = map[ir.Elem]struct{ typ, widen, narrow string }{
	ir.F32:  {"float32", "%s", "%s"},
	ir.F16:  {"uint16", "abi.FromHalf(%s)", "abi.ToHalf(%s)"},
	ir.BF16: {"uint16", "abi.Float(int32(%s) << 16)", ""},
	ir.I32:  {"int32", "%s", "%s"},
	ir.U16:  {"uint16", "int32(%s)", "uint16(%s)"},
	ir.I8:   {"int8", "int32(%s)", "int8(%s)"},
	ir.U8:   {"uint8", "int32(%s)", "uint8(%s)"},
	ir.I64:  {"int64", "%s", "%s"},
	ir.F64:  {"float64", "%s", "%s"},
}

// goOps has each op's expression, by the type of its first argument. The conversion round a float product keeps
// Go from fusing it into a later addition.
var goOps = map[ir.Type]map[ir.Op]string{
	ir.Int: {
		ir.OpAdd: "%s + %s", ir.OpMul: "%s * %s", ir.OpMin: "min(%s, %s)", ir.OpMax: "max(%s, %s)",
		ir.OpDiv: "int32(uint32(%s) / uint32(%s))", ir.OpRem: "int32(uint32(%s) %% uint32(%s))",
		ir.OpAnd: "%s & %s", ir.OpOr: "%s | %s", ir.OpXor: "%s ^ %s", ir.OpShl: "%s << %s", ir.OpShr: "int32(uint32(%s) >> %s)",
		ir.OpIfLess: "abi.If(%s < %s, %s, %s)", ir.OpFloat: "float32(%s)", ir.OpCast: "abi.Float(%s)",
		ir.OpPopCount: "abi.PopCount(%s)", ir.OpJoin: "abi.Join(%s, %s)",
	},
	ir.Float: {
		ir.OpAdd: "%s + %s", ir.OpSub: "%s - %s", ir.OpMul: "float32(%s * %s)", ir.OpDiv: "float32(%s / %s)",
		ir.OpMin: "abi.If(%[1]s < %[2]s, %[1]s, %[2]s)", ir.OpMax: "abi.If(%[1]s > %[2]s, %[1]s, %[2]s)",
		ir.OpFMA: "abi.FMA(%s, %s, %s)", ir.OpSqrt: "abi.Sqrt(%s)",
		ir.OpIfLess: "abi.If(%s < %s, %s, %s)", ir.OpRound: "abi.Round(%s)", ir.OpCast: "abi.Bits(%s)",
	},
	ir.Int64: {
		ir.OpAdd: "%s + %s", ir.OpSub: "%s - %s", ir.OpMul: "%s * %s", ir.OpMin: "min(%s, %s)", ir.OpMax: "max(%s, %s)",
		ir.OpAnd: "%s & %s", ir.OpOr: "%s | %s", ir.OpXor: "%s ^ %s", ir.OpShl: "%s << %s", ir.OpShr: "int64(uint64(%s) >> %s)",
		ir.OpIfLess: "abi.If(%s < %s, %s, %s)", ir.OpCast: "abi.Float64(%s)", ir.OpPopCount: "abi.PopCount64(%s)",
	},
	ir.Float64: {
		ir.OpAdd: "%s + %s", ir.OpSub: "%s - %s", ir.OpMul: "float64(%s * %s)", ir.OpDiv: "float64(%s / %s)",
		ir.OpMin: "abi.If(%[1]s < %[2]s, %[1]s, %[2]s)", ir.OpMax: "abi.If(%[1]s > %[2]s, %[1]s, %[2]s)",
		ir.OpFMA: "abi.FMA64(%s, %s, %s)", ir.OpSqrt: "abi.Sqrt64(%s)",
		ir.OpIfLess: "abi.If(%s < %s, %s, %s)", ir.OpCast: "abi.Bits64(%s)",
	},
}

var goTypes = map[ir.Type]string{ir.Int: "int32", ir.Float: "float32", ir.Int64: "int64", ir.Float64: "float64"}

func (p *goPrinter) expression(n *ir.Node) string {
	switch {
	case n.Op == ir.OpLoad:
		return fmt.Sprintf(goElems[n.Elem].widen, element(n))
	case n.Op == ir.OpParam && n.Type == ir.Float:
		return fmt.Sprintf("abi.Float(int32(args.Params[%d]))", n.Imm)
	case n.Op == ir.OpParam:
		return fmt.Sprintf("int32(args.Params[%d])", n.Imm)
	case n.Op == ir.OpLookup:
		return goLookup(n)
	case n.Op == ir.OpConvert:
		return fmt.Sprintf("%s(%s)", goTypes[n.Type], operand(n.Args[0]))
	case len(n.Args) == 0 || goOps[n.Args[0].Type][n.Op] == "":
		p.err = fmt.Errorf("portable Go has no %v", n.Op)
		return ""
	}
	args := make([]any, len(n.Args))
	for i, a := range n.Args {
		args[i] = operand(a)
	}
	// Go's constants have rules of their own: none is infinite or a negative zero, and a negative one has no uint32.
	switch a := n.Args[0]; {
	case a.Op != ir.OpConst:
	case n.Op == ir.OpShr && a.Imm < 0:
		args[0] = fmt.Sprintf("%#x", uint32(a.Imm))
	case a.Type == ir.Float && len(n.Args) == 2 && n.Args[1].Op == ir.OpConst:
		args[0] = fmt.Sprintf("abi.Float(%d)", a.Imm)
	}
	return fmt.Sprintf(goOps[n.Args[0].Type][n.Op], args...)
}

// goLookup indexes a string, which is filled up so that Go needs no check of bounds.
func goLookup(n *ir.Node) string {
	table, index := fmt.Sprintf("%+q", n.Table+strings.Repeat("\x00", 16-len(n.Table))), operand(n.Args[0])
	text := fmt.Sprintf("int32(%s[%s&15])", table, index)
	for shift := 8; shift < 32 && n.Imm == 1; shift += 8 {
		text += fmt.Sprintf(" | int32(%s[%s>>%d&15])<<%[3]d", table, index, shift)
	}
	return text
}

func pointer(buf *ir.Buffer) string { return buf.Name + "Ptr" }

func element(n *ir.Node) string {
	offset := fmt.Sprintf("int(%s)", operand(n.Args[0]))
	if n.Imm != 0 {
		offset += fmt.Sprintf("%+d", n.Imm)
	}
	return fmt.Sprintf("*(*%s)(unsafe.Add(%s, %s))", goElems[n.Elem].typ, pointer(n.Buffer), offset)
}

func operand(n *ir.Node) string {
	f := float64(math.Float32frombits(uint32(n.Imm)))
	switch {
	case n.Op != ir.OpConst:
		return n.String()
	case n.Type == ir.Int:
		return fmt.Sprintf("int32(%d)", n.Imm)
	case math.IsNaN(f) || math.IsInf(f, 0) || n.Imm == math.MinInt32: // not Go constants
		return fmt.Sprintf("abi.Float(%d)", n.Imm)
	}
	return fmt.Sprintf("float32(%g)", float32(f))
}

func operands(nodes []*ir.Node) string {
	list := make([]string, len(nodes))
	for i, n := range nodes {
		list[i] = operand(n)
	}
	return strings.Join(list, ", ")
}
