package ir

import (
	"fmt"
	"math"
	"strings"
)

// String is the name that the node has in a listing. Constants stand for themselves.
func (n *Node) String() string {
	switch {
	case n.Op != OpConst:
		return fmt.Sprintf("v%d", n.ID)
	case n.Type.IsFragment():
		return "zeros"
	case n.Type == Float:
		return fmt.Sprintf("%gf", math.Float32frombits(uint32(n.Imm)))
	case n.Imm > 1<<20 || n.Imm < -1<<20:
		return fmt.Sprintf("%#x", uint32(n.Imm))
	}
	return fmt.Sprint(n.Imm)
}

// String lists the kernel, one node to a line.
func (k *Kernel) String() string {
	var s strings.Builder
	fmt.Fprintf(&s, "kernel %s lanes=%d", k.Name, k.Lanes)
	if k.Subgroup > 0 {
		fmt.Fprintf(&s, " subgroup=%d", k.Subgroup)
	}
	if k.Matrix != (Shape{}) {
		fmt.Fprintf(&s, " matrix=%v", k.Matrix)
	}
	s.WriteByte('\n')
	for _, buf := range k.Buffers {
		fmt.Fprintf(&s, "%v %s", buf.Access, buf.Name)
		if buf.Access == Scratch {
			fmt.Fprintf(&s, " bytes=%d", buf.Size)
		}
		s.WriteByte('\n')
	}
	k.print(&s, k.Body, "")
	return s.String()
}

func (k *Kernel) print(s *strings.Builder, body []*Node, indent string) {
	for _, n := range body {
		switch {
		case n.Op == OpConst:
		case n.Op == OpLoop:
			k.printLoop(s, n, indent)
		case n.Type == Void:
			fmt.Fprintf(s, "%s%s\n", indent, k.expression(n))
		default:
			fmt.Fprintf(s, "%s%v %v = %s\n", indent, n, n.Type, k.expression(n))
		}
	}
}

func (k *Kernel) printLoop(s *strings.Builder, n *Node, indent string) {
	loop := n.Loop
	s.WriteString(indent)
	if len(loop.Results) > 0 {
		fmt.Fprintf(s, "%s = ", list(loop.Results))
	}
	s.WriteString(loop.Kind.String())
	if loop.Combine != 0 {
		fmt.Fprintf(s, ".%v", loop.Combine)
	}
	fmt.Fprintf(s, " %s %v < %v", loop.Axis, loop.Index, n.Args[0])
	if len(loop.Carried) > 0 {
		fmt.Fprintf(s, " with %s = %s", list(loop.Carried), list(n.Args[1:]))
	}
	s.WriteString(" {\n")
	k.print(s, loop.Body, indent+"\t")
	if len(loop.Next) > 0 {
		fmt.Fprintf(s, "%s\tnext %s\n", indent, list(loop.Next))
	}
	s.WriteString(indent + "}\n")
}

func (k *Kernel) expression(n *Node) string {
	text, args := n.Op.String(), n.Args
	switch n.Op {
	case OpParam:
		return text + " " + k.Params[n.Imm].Name
	case OpBase:
		return text + " " + n.Buffer.Name
	case OpLoad, OpStore, OpLoadIf, OpStoreIf, OpPost, OpPrefetch:
		if n.Op != OpPrefetch {
			text += "." + n.Elem.String()
		}
		text += fmt.Sprintf(" %s[%v", n.Buffer.Name, args[0])
		if n.Imm != 0 {
			text += fmt.Sprintf(" + %d", n.Imm)
		}
		if n.Stride != 0 && n.OnFragments() {
			text += fmt.Sprintf(" + %d*line", n.Stride)
		} else if n.Stride != 0 {
			text += fmt.Sprintf(" + %d*lane", n.Stride)
		}
		text, args = text+"]", args[1:]
		if n.Op == OpLoad && n.Type == Int && n.Range != elems[n.Elem].holds {
			text += fmt.Sprintf(" in [%d, %d]", n.Range.Min, n.Range.Max)
		}
	default:
		if n.Imm != 0 {
			text += fmt.Sprintf(".%d", n.Imm)
		}
		if n.Op == OpLookup {
			text += fmt.Sprintf(" %d", []byte(n.Table))
		}
	}
	return strings.TrimSpace(text + " " + list(args))
}

func list(nodes []*Node) string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.String()
	}
	return strings.Join(names, ", ")
}
