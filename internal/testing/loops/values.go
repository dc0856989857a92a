package loops

import "github.com/crown/crown/ir"

func integer(t ir.Type) bool { return t == ir.Int }

func (g *generator) expression(t ir.Type, depth int) ir.Value {
	operand := func() ir.Value { return g.expression(t, depth-1) }
	switch kind := g.IntN(12); {
	case depth == 0 || kind == 0:
		return g.leaf(t)
	case kind < 6 && len(g.axes) < maxDepth && depth > 1:
		return g.loop(t, depth-1)
	case kind < 8:
		return g.b.Emit(ir.Node{Op: pick(g.source, ir.OpAdd, ir.OpAdd, ir.OpMin, ir.OpMax)}, operand(), g.leaf(t))
	case kind == 8:
		return g.leaf(t).IfLess(g.leaf(t), operand(), g.leaf(t))
	case kind == 9:
		return g.factor(t).Mul(g.factor(t)).Sub(operand())
	case integer(t):
		return g.integerOp(operand())
	case g.whole:
		return g.expression(ir.Int, depth-1).And(7).Float()
	}
	return g.floatOp(operand())
}

func (g *generator) integerOp(x ir.Value) ir.Value {
	t := x.Node.Type
	switch g.IntN(8) {
	case 0, 1:
		return x.Div(pick(g.source, 2, 3, 7, 9, 16, 255, 1000))
	case 2:
		return x.Rem(pick(g.source, 2, 3, 10, 256))
	case 3:
		return x.Div(g.leaf(t))
	case 4:
		return g.b.Emit(ir.Node{Op: pick(g.source, ir.OpAnd, ir.OpOr, ir.OpXor, ir.OpMul)}, x, g.leaf(t))
	case 5:
		return x.Shr(g.IntN(9))
	case 6:
		return x.Shl(g.IntN(9))
	}
	return x.Add(g.leaf(ir.Float).Mul(4).Round())
}

func (g *generator) floatOp(x ir.Value) ir.Value {
	switch g.IntN(5) {
	case 0:
		return x.Min(4).Exp()
	case 1:
		return x.Abs().Sqrt()
	case 2:
		return x.Div(g.leaf(ir.Float).Abs().Add(1))
	case 3:
		return x.FMA(g.leaf(ir.Float), g.leaf(ir.Float))
	}
	return x.Add(g.expression(ir.Int, 1).Float())
}

func (g *generator) constant(t ir.Type, c int) ir.Value {
	if integer(t) {
		return g.b.Int(c)
	}
	return g.b.Float(float64(c))
}

func (g *generator) leaf(t ir.Type) ir.Value {
	switch kind := g.IntN(10); {
	case kind == 0:
		return g.constant(t, g.IntN(7)-3)
	case kind == 1 && t == ir.Float:
		return g.scalar
	case kind == 1 && t == ir.Int && len(g.axes) > 0:
		return pick(g.source, g.axes...).at
	case kind < 4 && g.finished > 0:
		if out := pick(g.source, g.outputs[:g.finished]...); out.elem.Type() == t {
			return g.reread(out)
		}
	}
	return g.factor(t)
}

// factor is an input's element, which is small if it is a float.
func (g *generator) factor(t ir.Type) ir.Value {
	in := g.input(t)
	if in == nil {
		return g.constant(t, 2)
	}
	index, gathered := g.index()
	in.loose = in.loose || gathered
	return in.array(index).At(index.at)
}
