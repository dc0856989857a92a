package machine

import (
	"maps"
	"slices"
)

// forward shortens runs of arithmetic on spilled scalars. It does not load one that a register still has, nor store one
// that is stored again before anything reads it. Registers are assigned already.
func (p *Program) forward() {
	copies := map[Reg]int64{} // the place whose value a register has
	unread := map[int64]int{} // the last store to a place, by its index
	for i, in := range p.Insts {
		if in.Kind == Label {
			clear(copies)
		}
		if in.Kind == Label || in.Kind == Branch {
			clear(unread)
		}
		loads := in.Kind == Move && in.Dst.Is(Scalar) && p.isHome(in.Src[0])
		from := int64(0)
		if loads {
			from = in.Src[0].Imm
			if r, ok := holder(copies, from, in.Dst.Reg); ok {
				in.Src[0] = Operand{Reg: r}
			}
		}
		for _, o := range in.Src {
			if p.isHome(o) {
				delete(unread, o.Imm)
			}
		}
		in.registers(func(r *Reg, written bool) {
			if written {
				delete(copies, *r)
			}
		})
		switch {
		case loads:
			copies[in.Dst.Reg] = from
		case in.Kind == Move && in.Src[0].Is(Scalar) && p.isHome(in.Dst):
			if earlier, ok := unread[in.Dst.Imm]; ok {
				p.Insts[earlier] = nil
			}
			maps.DeleteFunc(copies, func(_ Reg, place int64) bool { return place == in.Dst.Imm })
			copies[in.Src[0].Reg], unread[in.Dst.Imm] = in.Dst.Imm, i
		}
	}
	p.Insts = slices.DeleteFunc(p.Insts, func(in *Inst) bool { return in == nil || in.isCopy() && in.Dst == in.Src[0] })
}

// holder returns a register that has a place's value: the preferred one if it does, and otherwise the lowest.
func holder(copies map[Reg]int64, place int64, preferred Reg) (Reg, bool) {
	for _, r := range append([]Reg{preferred}, slices.SortedFunc(maps.Keys(copies), func(a, b Reg) int { return a.N - b.N })...) {
		if copies[r] == place {
			return r, true
		}
	}
	return Reg{}, false
}

// isHome reports whether an operand is the place of a spilled value.
func (p *Program) isHome(o Operand) bool {
	return o.Memory && o.Reg == Args && o.Imm >= slot(p.staging, p.Lanes).Imm && o.Imm < scratchAt
}
