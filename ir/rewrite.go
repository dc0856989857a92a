package ir

import "slices"

// Rewriter copies a kernel through a [Builder], which simplifies it afresh, and lets a pass replace nodes on the way.
type Rewriter struct {
	*Builder
	rule   Rule
	images map[*Node]Value
	parent *Rewriter
}

// Rule is offered each node in program order. It either replaces the node, binding what the node defines, and
// reports true, or reports false to have it copied.
type Rule func(r *Rewriter, n *Node) bool

// Rewrite returns a verified copy of k under the rule, for the given number of lanes. It takes each integer division that
// the rule copies or emits to have a dividend of at least 0 and a divisor of at least 1.
func Rewrite(k *Kernel, lanes int, rule Rule) (*Kernel, error) {
	out := &Kernel{Name: k.Name, Buffers: slices.Clone(k.Buffers), Params: slices.Clone(k.Params), Lanes: lanes}
	out.Subgroup, out.Matrix, out.Exact = k.Subgroup, k.Matrix, k.Exact
	return build(out, func(b *Builder) {
		b.lowering = true
		(&Rewriter{Builder: b, rule: rule, images: make(map[*Node]Value, k.Nodes)}).Body(k.Body)
	})
}

// Fork returns a rewriter that sees r's bindings and keeps its own apart, for making one of several copies.
func (r *Rewriter) Fork() *Rewriter {
	return &Rewriter{Builder: r.Builder, rule: r.rule, images: map[*Node]Value{}, parent: r}
}

// Bind makes v the image of the old node n.
func (r *Rewriter) Bind(n *Node, v Value) { r.images[n] = v }

// BindAll binds each old node to its value.
func (r *Rewriter) BindAll(nodes []*Node, values []Value) {
	for i, n := range nodes {
		r.Bind(n, values[i])
	}
}

// Image returns what the old node n has become.
func (r *Rewriter) Image(n *Node) Value {
	for s := r; s != nil; s = s.parent {
		if v, ok := s.images[n]; ok {
			return v
		}
	}
	r.Failf("%v is used before it is rewritten", n)
	return Value{}
}

// Images returns what each old node has become.
func (r *Rewriter) Images(nodes []*Node) []Value {
	values := make([]Value, len(nodes))
	for i, n := range nodes {
		values[i] = r.Image(n)
	}
	return values
}

// Value wraps a node of the new kernel.
func (r *Rewriter) Value(n *Node) Value { return Value{r.Builder, n} }

// Body rewrites each node in turn.
func (r *Rewriter) Body(body []*Node) {
	outer := r.origin
	for _, n := range body {
		r.origin = n.origin
		if !r.rule(r, n) {
			r.Copy(n)
		}
	}
	r.origin = outer
}

// Copy copies n without offering it to the rule. A loop's body is offered.
func (r *Rewriter) Copy(n *Node) {
	args := r.Images(n.Args)
	if n.Op != OpLoop {
		r.Bind(n, r.Emit(*n, args...))
		return
	}
	r.BindAll(n.Loop.Results, r.Loop(*n.Loop, args[0], args[1:], func(i Value, carried []Value) []Value {
		return r.Iteration(n.Loop, i, carried)
	}))
}

// Iteration rewrites a loop's body once, for index i, and returns the images of its Next.
func (r *Rewriter) Iteration(loop *Loop, i Value, carried []Value) []Value {
	r.Bind(loop.Index, i)
	r.BindAll(loop.Carried, carried)
	r.Body(loop.Body)
	return r.Images(loop.Next)
}
