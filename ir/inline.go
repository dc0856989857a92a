package ir

// Window is the part of a buffer that starts at a byte offset.
type Window struct {
	Memory
	Offset Value
}

// Inline adds all that another description does, as if it were called with these parameters and with these windows for its
// buffers. Its axes and its scratch keep their names, after a prefix.
func (b *Builder) Inline(k *Kernel, prefix string, params []Value, buffers []Window) {
	if len(params) != len(k.Params) || len(buffers) != len(k.Arguments()) {
		b.Failf("%s takes %d parameters and %d buffers, not %d and %d", k.Name, len(k.Params), len(k.Arguments()), len(params), len(buffers))
	}
	windows := map[*Buffer]Window{}
	for _, buf := range k.Buffers {
		if buf.Access == Scratch {
			windows[buf] = Window{b.Scratch(prefix+buf.Name, buf.Size), b.Int(0)}
		} else {
			windows[buf] = buffers[buf.Slot]
		}
	}
	rule := func(r *Rewriter, n *Node) bool {
		switch moved := *n; {
		case n.Op == OpParam:
			r.Bind(n, params[n.Imm])
		case n.Op == OpLoop:
			moved.Loop = new(*n.Loop)
			moved.Loop.Axis = prefix + n.Loop.Axis
			r.Copy(&moved)
		case n.Buffer != nil:
			w, args := windows[n.Buffer], r.Images(n.Args)
			moved.Buffer, args[0] = w.Buffer, w.Offset.Add(args[0])
			r.Bind(n, r.Emit(moved, args...))
		default:
			return false
		}
		return true
	}
	(&Rewriter{Builder: b, rule: rule, images: map[*Node]Value{}}).Body(k.Body)
}

// Substitute returns what a node of another description that is [Node.KnownToCaller] comes to, given values for its parameters.
func (b *Builder) Substitute(n *Node, params []Value) Value {
	if n.Op == OpParam {
		return params[n.Imm]
	}
	args := make([]Value, len(n.Args))
	for i, a := range n.Args {
		args[i] = b.Substitute(a, params)
	}
	return b.Emit(*n, args...)
}
