package ir

import (
	"fmt"
	"math"
	"regexp"
	"slices"
)

// Builder collects a kernel. It shares equal values, simplifies integer arithmetic, and puts each pure value in
// the outermost loop that has its arguments, so neither descriptions nor passes need to.
type Builder struct {
	kernel    *Kernel
	scopes    []scope         // the kernel's body, then each open loop's
	epoch     int32           // advances whenever memory may have changed
	tables    []string        // those of lookups so far
	constants map[int32]*Node // the integers

	// lowering is set for a pass. Its dividends are not negative and have not wrapped round, and its divisors are
	// positive, whatever their ranges say.
	lowering bool
	origin   stack // of the node that the pass is rewriting
}

type scope struct {
	body   *[]*Node
	values map[valueKey]*Node

	// The outermost scopes that a load, and anything else but a constant, may move to.
	loadFloor, floor int
}

// A valueKey has no string and no padding, so it is hashed in one piece.
type valueKey struct {
	args         [4]*Node
	buffer       *Buffer
	imm, stride  int32
	table, epoch int32
	kind         uint64 // the op, the type and the element
}

// failure carries a builder's error out through the description's own calls.
type failure struct{ error }

// Build runs describe and returns the verified kernel. An error names the line of the description that caused it.
// The name is also the entry's in PTX and Metal, where it must be an identifier.
func Build(name string, describe func(*Builder)) (*Kernel, error) {
	return build(&Kernel{Name: name, Lanes: 1}, describe)
}

func build(k *Kernel, describe func(*Builder)) (_ *Kernel, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			err = fmt.Errorf("kernel %s: %w", k.Name, r.error)
		default:
			panic(r)
		}
	}()
	describe(&Builder{kernel: k, constants: map[int32]*Node{}, scopes: []scope{{body: &k.Body, values: map[valueKey]*Node{}}}})
	k.prune()
	if err := k.Verify(); err != nil {
		return nil, err
	}
	return k, nil
}

// Failf abandons the kernel with an error.
func (b *Builder) Failf(format string, args ...any) { fail(format, args...) }

func fail(format string, args ...any) {
	panic(failure{fmt.Errorf("%s: %s", callers(deepest), fmt.Sprintf(format, args...))})
}

// Input declares the caller's next buffer, which the kernel only reads.
func (b *Builder) Input(name string) Memory { return b.declare(&Buffer{Name: name, Access: Input}) }

// Output declares the caller's next buffer, which the kernel writes and may read.
func (b *Builder) Output(name string) Memory { return b.declare(&Buffer{Name: name, Access: Output}) }

// Scratch declares working memory, which holds nothing in particular on entry.
func (b *Builder) Scratch(name string, bytes int) Memory {
	if bytes < 1 {
		b.Failf("scratch %s has %d bytes", name, bytes)
	}
	return b.declare(&Buffer{Name: name, Access: Scratch, Slot: b.kernel.ScratchSize(), Size: (bytes + 63) &^ 63})
}

// checkName keeps to names that every emitter can print.
func (b *Builder) checkName(what, name string) {
	if !identifier.MatchString(name) {
		b.Failf("%s %q: a name is a letter, then letters, digits and underscores", what, name)
	}
}

var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

func (b *Builder) declare(buf *Buffer) Memory {
	b.checkName("buffer", buf.Name)
	for _, other := range b.kernel.Buffers {
		if other.Name == buf.Name {
			b.Failf("buffer %s is declared twice", buf.Name)
		}
		if buf.Access != Scratch && other.Access != Scratch {
			buf.Slot++
		}
	}
	b.kernel.Buffers = append(b.kernel.Buffers, buf)
	return Memory{b, buf}
}

// Size declares the caller's next parameter, an integer that is not negative.
func (b *Builder) Size(name string) Value { return b.param(name, Int) }

// Scalar declares the caller's next parameter, a float.
func (b *Builder) Scalar(name string) Value { return b.param(name, Float) }

// Scalar64 declares the caller's next parameter, a float64. It takes two of the kernel's Params, the low word first.
func (b *Builder) Scalar64(name string) Value {
	b.checkParam(name)
	// The words are read as floats, since an integer parameter is a size.
	low, high := b.addParam(Param{name, Float64}, Float), b.addParam(Param{name + ".high", Void}, Float)
	return b.join(low.Cast(), high.Cast()).Cast()
}

func (b *Builder) param(name string, t Type) Value {
	b.checkParam(name)
	return b.addParam(Param{name, t}, t)
}

func (b *Builder) checkParam(name string) {
	b.checkName("parameter", name)
	if slices.ContainsFunc(b.kernel.Params, func(other Param) bool { return other.Name == name }) {
		b.Failf("parameter %s is declared twice", name)
	}
}

func (b *Builder) addParam(p Param, as Type) Value {
	b.kernel.Params = append(b.kernel.Params, p)
	return b.Emit(Node{Op: OpParam, Type: as, Imm: int32(len(b.kernel.Params) - 1)})
}

// Int returns an integer constant: the low 32 bits of c.
func (b *Builder) Int(c int) Value {
	n := b.constants[int32(c)]
	if n == nil {
		n = b.Emit(Node{Op: OpConst, Type: Int, Imm: int32(c)}).Node
		b.constants[int32(c)] = n
	}
	return Value{b, n}
}

// Float returns the float constant nearest to c.
func (b *Builder) Float(c float64) Value {
	return b.Emit(Node{Op: OpConst, Type: Float, Imm: int32(math.Float32bits(float32(c)))})
}

// Int64 returns a 64-bit integer constant.
func (b *Builder) Int64(c int64) Value { return b.join(b.Int(int(c)), b.Int(int(c>>32))) }

// Float64 returns a 64-bit float constant.
func (b *Builder) Float64(c float64) Value { return b.Int64(int64(math.Float64bits(c))).Cast() }

func (b *Builder) join(low, high Value) Value { return b.Emit(Node{Op: OpJoin}, low, high) }

// Assume states that x equals known, which the caller has worked out already. A pass that needs x may use known.
func (b *Builder) Assume(x, known Value) { b.Emit(Node{Op: OpAssume}, x, known) }

// operand turns a Value or one of Go's numbers into a Value. A number takes the type like, but a float64 stays a float.
func (b *Builder) operand(x any, like Type) Value {
	switch x := x.(type) {
	case Value:
		return x
	case float64:
		if like == Float64 {
			return b.Float64(x)
		}
		return b.Float(x)
	case float32:
		return b.operand(float64(x), like)
	case int:
		return number(b, x, like)
	case int32:
		return number(b, int64(x), like)
	case uint32:
		return number(b, int64(x), like)
	case int64:
		if like.IsWide() {
			return number(b, x, like)
		}
	case uint64:
		if like.IsWide() {
			return number(b, x, like)
		}
	}
	b.Failf("operand %v is a %T, want a Value, an int or a float64, or beside 64 bits an int64 or a uint64", x, x)
	return Value{}
}

func number[T int | int64 | uint64](b *Builder, c T, t Type) Value {
	switch t {
	case Float:
		return b.Float(float64(c))
	case Float64:
		return b.Float64(float64(c))
	case Int64:
		return b.Int64(int64(c))
	}
	return b.Int(int(c))
}

// Emit adds a node like the template, with these arguments, and returns the simplest value equal to it.
// It is for passes; descriptions have [Value]'s methods.
func (b *Builder) Emit(template Node, args ...Value) Value {
	n := &template
	n.Args = make([]*Node, len(args))
	for i, a := range args {
		if a.Node == nil || a.b != b {
			b.Failf("%v: argument %d is not a value of this kernel", n.Op, i+1)
		}
		if a.Node.depth >= len(b.scopes) {
			b.Failf("%v: argument %d is used outside its loop, which only the result of a Sum, Reduce or Fold can leave", n.Op, i+1)
		}
		n.Args[i] = a.Node
	}
	var err error
	if n.Type, err = typeOf(n); err != nil {
		b.Failf("%v", err)
	}
	if v, ok := b.simplify(n); ok {
		return v
	}
	return b.place(n)
}

// place puts n in its scope as it is, unless its equal is there already.
func (b *Builder) place(n *Node) Value {
	key := valueKey{kind: kindOf(n.Op, n.Type, n.Elem), imm: n.Imm, stride: n.Stride, buffer: n.Buffer}
	if n.Table != "" {
		if !slices.Contains(b.tables, n.Table) {
			b.tables = append(b.tables, n.Table)
		}
		key.table = int32(1 + slices.Index(b.tables, n.Table))
	}
	copy(key.args[:], n.Args)
	here := b.scopes[len(b.scopes)-1]
	n.depth = 0
	for _, a := range n.Args {
		n.depth = max(n.depth, a.depth)
	}
	if n.Op.Stores() || n.Op == OpBarrier {
		b.epoch++
	}
	if n.Type == Void || n.Op.Loads() && n.Buffer.Access != Input {
		n.depth, key.epoch = len(b.scopes)-1, b.epoch
	}
	floor := n.depth
	if n.Op.Loads() {
		floor = max(floor, here.loadFloor)
	} else if len(n.Args) > 0 || n.Op == OpLane {
		floor = max(floor, here.floor)
	}
	for _, s := range b.scopes[n.depth : floor+1] {
		if same, ok := s.values[key]; ok {
			return Value{b, same}
		}
	}
	n.depth = floor
	s := b.scopes[n.depth]
	n.ID, n.Range = b.nextID(), b.rangeOf(n)
	b.locate(n)
	s.values[key] = n
	*s.body = append(*s.body, n)
	return Value{b, n}
}

func kindOf(op Op, t Type, e Elem) uint64 { return uint64(op)<<16 | uint64(t)<<8 | uint64(e) }

// placeBinary is [Builder.place] for integer arithmetic. It makes no node if there is one already.
func (b *Builder) placeBinary(op Op, x, y Value) Value {
	key := valueKey{kind: kindOf(op, Int, 0), args: [4]*Node{x.Node, y.Node}}
	if same, ok := b.scopes[max(x.Node.depth, y.Node.depth)].values[key]; ok {
		return Value{b, same}
	}
	return b.place(&Node{Op: op, Type: Int, Args: []*Node{x.Node, y.Node}})
}

func (b *Builder) nextID() int {
	b.kernel.Nodes++
	return b.kernel.Nodes - 1
}
