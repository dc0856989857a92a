package loops

import (
	"encoding/binary"
	"fmt"

	"github.com/crown/crown/ir"
)

// Reckless returns a description whose extents and addresses are random expressions. Many of its calls go out of bounds,
// and its arguments make no effort to stay inside.
func Reckless(seed int) Case {
	describe := func(b *ir.Builder) {
		r := reckless{source: newSource(seed), b: b, ids: b.Input("ids"), leaves: []ir.Value{b.Size("m"), b.Size("n")}}
		r.x, r.out = b.Input("x").Array(ir.I32), b.Output("out").Array(ir.I32)
		r.nest(0)
	}
	draw := func(s source, size [3]int) Args {
		var ids []byte
		for least := pick(s, 0, 0, 0, -2); len(ids) < 4*pick(s, 6, 400, 400); {
			ids = binary.LittleEndian.AppendUint32(ids, uint32(least+s.IntN(9)))
		}
		if s.IntN(8) == 0 {
			binary.LittleEndian.PutUint32(ids[4*s.IntN(6):], pick[uint32](s, 1<<30, 1<<31-1, 1<<31, 1<<32-1))
		}
		return Args{[][]byte{ids, s.elements(ir.I32, pick(s, 9, 600)), s.elements(ir.I32, pick(s, 9, 600))}, params(size[0], size[1])}
	}
	return Case{Name: fmt.Sprintf("Reckless%d", seed), Describe: describe, draw: draw}
}

type reckless struct {
	source
	b      *ir.Builder
	ids    ir.Memory
	x, out ir.Array
	leaves []ir.Value
}

// nest writes an access, in which every open loop has a say, or else another loop.
func (r reckless) nest(depth int) {
	if depth == 3 || depth > 0 && r.IntN(2) == 0 {
		r.out.Set(r.address(), r.x.At(r.address()))
		return
	}
	extent := r.expression(r.IntN(3))
	if extent.Node.Op == ir.OpConst {
		extent = r.leaves[0]
	}
	r.b.Fold(fmt.Sprintf("i%d", depth), extent.Min(9), nil, func(i ir.Value, _ []ir.Value) []ir.Value {
		r.leaves = append(r.leaves, i)
		r.nest(depth + 1)
		return nil
	})
}

func (r reckless) address() ir.Value { return r.expression(r.IntN(4)) }

func (r reckless) expression(depth int) ir.Value {
	if depth == 0 {
		return pick(r.source, r.leaves...)
	}
	x, y, c := r.expression(depth-1), r.expression(r.IntN(depth)), 1+r.IntN(5)
	return pick(r.source,
		func() ir.Value { return x.Add(y) }, func() ir.Value { return x.Sub(y) }, func() ir.Value { return x.Mul(y) },
		func() ir.Value { return x.Add(c - 2) }, func() ir.Value { return x.Mul(pick(r.source, c, c, c, 1<<28)).Add(y) },
		func() ir.Value { return x.Min(y) }, func() ir.Value { return x.Max(y) }, func() ir.Value { return x.Sub(c).Max(0) },
		func() ir.Value { return x.Div(c) }, func() ir.Value { return x.Rem(c) },
		func() ir.Value { return x.Div(r.leaves[1]) }, func() ir.Value { return x.Rem(r.leaves[len(r.leaves)-1].Add(1)) },
		func() ir.Value { return x.And(y) }, func() ir.Value { return x.And(pick(r.source, 3, 6, -4)) },
		func() ir.Value { return x.Or(y) }, func() ir.Value { return x.Xor(y) },
		func() ir.Value { return x.Shl(r.leaves[len(r.leaves)-1]) }, func() ir.Value { return x.Shr(pick(r.source, 1, 28)) },
		func() ir.Value { return x.IfLess(y, r.expression(depth-1), x.Sub(y)) },
		func() ir.Value { return r.ids.Array(ir.I32).At(x) }, func() ir.Value { return r.ids.Array(ir.I32).At(x.Mul(2)).Add(y) },
		func() ir.Value { return r.ids.Load(pick(r.source, ir.U8, ir.I8, ir.U16), x.Mul(4)) },
		func() ir.Value { return r.out.At(x).Max(0).Min(y) },
	)()
}

// Spin counts in state[0], with state[1] steps for each of n turns. Another thread can end it by clearing state[1].
func Spin(b *ir.Builder) {
	state, zero := b.Output("state").Array(ir.I32), b.Int(0)
	b.Fold("turn", b.Size("n"), nil, func(ir.Value, []ir.Value) []ir.Value {
		return b.Fold("step", state.At(b.Int(1)), nil, func(ir.Value, []ir.Value) []ir.Value {
			state.Set(zero, state.At(zero).Add(1).Or(1))
			return nil
		})
	})
}
