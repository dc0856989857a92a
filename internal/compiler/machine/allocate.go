package machine

import (
	"cmp"
	"errors"
	"slices"
)

// allocate replaces virtual registers by the target's. It is a linear scan over lives with holes. What does not fit
// lives in memory throughout, and the scan is repeated with the short-lived registers that this calls for.
func (p *Program) allocate(t Target) error {
	p.coalesce()
	spillable := p.regs // those that spilling adds are as short as can be
	for {
		assigned, losers, err := scan(p.lives(), t, spillable)
		if err != nil {
			return err
		}
		if len(losers) == 0 {
			p.rename(func(r Reg) Reg { return Reg{r.Class, assigned[r.N]} })
			return nil
		}
		if err := p.spill(losers, t); err != nil {
			return err
		}
	}
}

// rename maps every register, and drops the copies that then do nothing.
func (p *Program) rename(to func(Reg) Reg) {
	for _, in := range p.Insts {
		in.registers(func(r *Reg, _ bool) { *r = to(*r) })
	}
	p.Insts = slices.DeleteFunc(p.Insts, func(in *Inst) bool { return in.isCopy() && in.Dst == in.Src[0] })
}

// coalesce gives both sides of a copy one register wherever their lives do not overlap.
func (p *Program) coalesce() {
	lives := p.lives()
	find := func(r Reg) *life {
		for lives[r.N].reg != r {
			r = lives[r.N].reg
		}
		return lives[r.N]
	}
	for _, in := range p.Insts {
		if !in.isCopy() {
			continue
		}
		if to, from := find(in.Dst.Reg), find(in.Src[0].Reg); !from.spans.overlaps(to.spans) {
			from.spans, to.reg = from.spans.union(to.spans), from.reg
		}
	}
	p.rename(func(r Reg) Reg { return find(r).reg })
}

// scan gives each life, in the order of their starts, a register that is free throughout it. Where none is, the
// least dense of the rivals loses.
func scan(lives []*life, t Target, spillable int) (assigned []int, losers []Reg, err error) {
	assigned = make([]int, len(lives))
	lives = slices.DeleteFunc(lives, func(l *life) bool { return l == nil })
	slices.SortStableFunc(lives, func(a, b *life) int { return cmp.Compare(a.spans[0].from, b.spans[0].from) })
	tenants := map[Class][][]*life{Scalar: make([][]*life, t.Registers(Scalar)), Vector: make([][]*life, t.Registers(Vector))}

	// price is what spilling a life would cost. A life of one instruction's length gains nothing by it.
	const never = 1e30
	price := func(l *life) float64 {
		if l.reg.N >= spillable || l.spans[len(l.spans)-1].to-l.spans[0].from <= 2 {
			return never
		}
		return l.density()
	}
	for _, l := range lives {
		file, inTheWay := tenants[l.reg.Class], func(other *life) bool { return other.spans.overlaps(l.spans) }
		best, cheapest := -1, price(l)
		for r := 0; r < len(file) && cheapest > 0; r++ {
			if l.offsets && !t.Gathers(r) {
				continue
			}
			file[r] = slices.DeleteFunc(file[r], func(other *life) bool { return other.spans[len(other.spans)-1].to <= l.spans[0].from })
			cost := 0.0
			for _, other := range file[r] {
				if inTheWay(other) {
					cost += price(other)
				}
			}
			if cost < cheapest {
				best, cheapest = r, cost
			}
		}
		switch {
		case cheapest >= never:
			return nil, nil, errors.New("an instruction needs more registers than the target has")
		case best < 0:
			losers = append(losers, l.reg)
			continue
		}
		for _, other := range file[best] {
			if inTheWay(other) {
				losers = append(losers, other.reg)
			}
		}
		file[best] = append(slices.DeleteFunc(file[best], inTheWay), l)
		assigned[l.reg.N] = best
	}
	return assigned, losers, nil
}
