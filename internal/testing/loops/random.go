package loops

import (
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// Options says what a random description may have.
type Options struct {
	// AnyOrder keeps floats to small integers and to exact ops, so that a sum is the same in any order.
	AnyOrder bool

	// NoTies stores no float that is halfway between two values of F16, which Bochs does not round to the even one.
	NoTies bool

	PopCount bool
	Wide     bool // 64-bit types, in some of the descriptions
}

// Random returns the description that a seed stands for. Its parameters are the sizes m, n and k and a float, and it has
// up to eight buffers and three levels of loops, so a call may take time in the product of three sizes.
func Random(seed int, o Options) Case {
	c := Case{Name: fmt.Sprintf("Random%d", seed), Wide: o.Wide}
	c.Describe = func(b *ir.Builder) { generate(b, seed, o) }
	c.draw = func(s source, size [3]int) Args {
		var g *generator
		k := must(ir.Build(c.Name, func(b *ir.Builder) { g = generate(b, seed, o) }))
		s.whole = o.AnyOrder
		return g.arguments(k, s, append(params(size[:]...), math.Float32bits(float32(s.float()))))
	}
	return c
}

const (
	maxDepth   = 3
	maxInputs  = 4 // besides the one of indexes
	maxOutputs = 3
)

type generator struct {
	source
	Options
	b       *ir.Builder
	sizes   []ir.Value
	scalar  ir.Value
	axes    []axis    // of the open loops
	loops   int       // how many have been made
	buffers []*buffer // in the order of their declaration

	inputs, outputs []*buffer
	finished        int     // how many of the outputs no later loop writes
	table           *buffer // of indexes, from 0 to n
}

// An axis is an integer from 0 up to a limit, which is made of parameters.
type axis struct{ at, limit ir.Value }

func generate(b *ir.Builder, seed int, o Options) *generator {
	g := &generator{source: newSource(seed), Options: o, b: b, sizes: []ir.Value{b.Size("m"), b.Size("n"), b.Size("k")}, scalar: b.Scalar("alpha")}
	g.whole = o.AnyOrder
	for range pick(g.source, 1, 1, 1, 2) {
		g.statement()
		g.finished = len(g.outputs)
	}
	return g
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// An extent is a loop's, and a value made of parameters that is no less.
type extent struct{ value, limit ir.Value }

func (g *generator) extent() extent {
	size := pick(g.source, g.sizes...)
	switch kind := g.IntN(12); {
	case kind < 2:
		c := g.b.Int(pick(g.source, 1, 2, 3, 4, 5, 8, 16, 17, 32, 33, 64))
		return extent{c, c}
	case kind == 2:
		return extent{size.Sub(2), size}
	case kind == 3:
		return extent{size.Div(2), size.Div(2)}
	case kind == 4 && len(g.axes) > 0 && g.looping(): // triangular
		outer := pick(g.source, g.axes...)
		return extent{outer.at.Add(g.IntN(2)), outer.limit}
	case kind == 5 && len(g.axes) > 0: // ragged
		length := g.gather(pick(g.source, g.axes...))
		return extent{length.at, length.limit}
	}
	return extent{size, size}
}

func (g *generator) name() string {
	g.loops++
	return fmt.Sprintf("i%d", g.loops)
}

// inside runs body with one more axis open.
func (g *generator) inside(i ir.Value, e extent, body func()) {
	g.axes = append(g.axes, axis{i, e.limit})
	body()
	g.axes = g.axes[:len(g.axes)-1]
}

func (g *generator) parallel(e extent, body func()) {
	g.b.For(g.name(), e.value, func(i ir.Value) { g.inside(i, e, body) })
}

// statement writes at least one new output, if there is room for one.
func (g *generator) statement() {
	switch depth := len(g.axes); {
	case len(g.outputs) == maxOutputs:
	case depth < maxDepth && g.IntN(10) < []int{9, 4, 2}[depth]:
		g.parallel(g.extent(), func() {
			for range pick(g.source, 1, 1, 1, 1, 2) {
				g.statement()
			}
		})
	case depth < maxDepth && g.oneIn(6):
		g.twoPasses()
	default:
		out := g.output()
		g.update(out, g.expression(out.elem.Type(), 3))
	}
}

func (g *generator) update(out place, v ir.Value) {
	if g.oneIn(4) {
		v = v.Add(out.load(g))
	}
	out.store(g, v)
}

// twoPasses stores the terms of a sum, and then changes each by the total, as a softmax does.
func (g *generator) twoPasses() {
	e := g.extent()
	var out place
	total := g.sum(e, func() ir.Value {
		out = g.output()
		term := g.expression(out.elem.Type(), 1)
		g.update(out, term)
		return term
	})
	g.parallel(e, func() { out.store(g, out.load(g).Sub(total)) })
}

// sum always makes a loop, so its term may declare a buffer. A short Sum would be written out.
func (g *generator) sum(e extent, term func() ir.Value) ir.Value {
	if c, ok := e.value.Node.Const(); ok && c&(c-1) != 0 && c <= ir.Partials {
		e.value = e.value.Min(g.sizes[0].Add(c))
	}
	return g.reduce(ir.OpAdd, e, term)
}

func (g *generator) reduce(op ir.Op, e extent, term func() ir.Value) ir.Value {
	// A short reduction asks for each term by itself. They are kept alike.
	seed := g.Int()
	return g.b.Reduce(op, g.name(), e.value, func(i ir.Value) (v ir.Value) {
		g.Rand = newSource(seed).Rand
		g.inside(i, e, func() { v = term() })
		return v
	})
}

// loop returns the result of a reduction or a fold.
func (g *generator) loop(t ir.Type, depth int) ir.Value {
	e := g.extent()
	term := func() ir.Value { return g.expression(t, depth) }
	if g.oneIn(3) {
		term = func() ir.Value { return g.factor(t).Mul(g.factor(t)) }
	}
	switch g.IntN(8) {
	case 0:
		// With no terms it is infinite, which the bounds keep from spreading.
		return g.reduce(pick(g.source, ir.OpMin, ir.OpMax), e, term).Min(1000).Max(-1000)
	case 1, 2, 3:
		return g.fold(t, e, term)
	}
	return g.reduce(ir.OpAdd, e, term)
}

func (g *generator) fold(t ir.Type, e extent, term func() ir.Value) ir.Value {
	start := pick(g.source, g.constant(t, 0), g.constant(t, 0), g.leaf(t))
	return g.b.Accumulate(g.name(), e.value, start, func(i, acc ir.Value) ir.Value {
		g.inside(i, e, func() {
			switch kind := g.IntN(6); {
			case kind < 3 && t.IsFloat():
				acc = g.factor(t).FMA(g.factor(t), acc)
			case kind == 3 && !t.IsFloat(): // a hash, whose order matters
				acc = acc.Mul(31).Add(term())
			case kind == 4:
				acc = acc.Max(term())
			default:
				acc = acc.Add(term())
			}
			if len(g.outputs) < maxOutputs && g.looping() && g.oneIn(8) { // a scan
				g.outputOf(t).store(g, acc)
			}
		})
		return acc
	})
}

// looping reports whether no open loop is being written out. In such a one a store would be described several times, and an
// extent could be the constant 0.
func (g *generator) looping() bool {
	return !slices.ContainsFunc(g.axes, func(a axis) bool { return a.at.Node.Op == ir.OpConst })
}
