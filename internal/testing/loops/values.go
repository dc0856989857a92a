package loops

import "github.com/crown/crown/ir"

// otherWidth has, for each type, the one of the same kind.
var otherWidth = map[ir.Type]ir.Type{ir.Int: ir.Int64, ir.Int64: ir.Int, ir.Float: ir.Float64, ir.Float64: ir.Float}

func convert(v ir.Value, t ir.Type) ir.Value {
	return map[ir.Type]func() ir.Value{ir.Int: v.Int, ir.Int64: v.Int64, ir.Float: v.Float, ir.Float64: v.Float64}[t]()
}

func (g *generator) expression(t ir.Type, depth int) ir.Value {
	operand := func() ir.Value { return g.expression(t, depth-1) }
	switch kind := g.IntN(12); {
	case depth == 0 || kind == 0:
		return g.leaf(t)
	case kind < 6 && len(g.axes) < maxDepth && depth > 1:
		return g.loop(t, depth-1)
	case g.Wide && g.oneIn(4):
		return convert(g.expression(otherWidth[t], depth-1), t)
	case g.PopCount && !t.IsFloat() && g.oneIn(4):
		return operand().PopCount()
	case kind < 8:
		return g.b.Emit(ir.Node{Op: pick(g.source, ir.OpAdd, ir.OpAdd, ir.OpMin, ir.OpMax)}, operand(), g.leaf(t))
	case kind == 8:
		return g.leaf(t).IfLess(g.leaf(t), operand(), g.leaf(t))
	case kind == 9:
		return g.factor(t).Mul(g.factor(t)).Sub(operand())
	case !t.IsFloat():
		return g.integerOp(operand())
	case g.whole:
		return convert(g.expression(ir.Int, depth-1).And(7), t)
	}
	return g.floatOp(operand())
}

func (g *generator) integerOp(x ir.Value) ir.Value {
	t, kind := x.Node.Type, g.IntN(8)
	if t == ir.Int64 { // which has neither division nor rounding
		kind = 4 + kind%3
	}
	switch kind {
	case 0, 1:
		return x.Div(pick(g.source, 2, 3, 7, 9, 16, 255, 1000))
	case 2:
		return x.Rem(pick(g.source, 2, 3, 10, 256))
	case 3:
		return x.Div(g.factor(t))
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
	t := x.Node.Type
	switch g.IntN(5) {
	case 0:
		return convert(convert(x, ir.Float).Min(4).Exp(), t)
	case 1:
		return x.Abs().Sqrt()
	case 2:
		return x.Div(g.leaf(t).Abs().Add(1))
	case 3:
		return x.FMA(g.leaf(t), g.leaf(t))
	}
	return x.Add(convert(g.expression(ir.Int, 1), t))
}

func (g *generator) constant(t ir.Type, c int) ir.Value {
	if t.IsFloat() {
		return convert(g.b.Float(float64(c)), t)
	}
	return convert(g.b.Int(c), t)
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
