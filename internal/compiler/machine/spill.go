package machine

import (
	"fmt"
	"slices"

	"github.com/crown/crown/codegen/abi"
)

// The slots through which vectors are taken apart and put together. Spilled values have those after the last that is used.
const (
	valueSlot = iota
	offsetSlot
)

// slot is a vector's worth of the argument block's spill area.
func slot(n, lanes int) Operand {
	return Operand{Reg: Args, Imm: spillAt + int64(4*lanes*n), Memory: true}
}

// house finds each register a place in the spill area. A small call keeps its block on the stack, so a value takes only
// its own size, and shares that with those that are never live with it.
func (p *Program) house(regs []Reg) map[Reg]Operand {
	homes, lives := map[Reg]Operand{}, p.lives()
	share := func(class Class, size int) {
		type place struct {
			Operand
			taken spans
		}
		var places []*place
		for _, r := range regs {
			if r.Class != class {
				continue
			}
			at := slices.IndexFunc(places, func(other *place) bool { return !other.taken.overlaps(lives[r.N].spans) })
			if at < 0 {
				at, places = len(places), append(places, &place{Operand: p.nextHome(size)})
			}
			homes[r], places[at].taken = places[at].Operand, places[at].taken.union(lives[r.N].spans)
		}
	}
	share(Vector, 4*p.Lanes)
	share(Scalar, 8)
	p.Spills += len(regs)
	return homes
}

func (p *Program) nextHome(size int) Operand {
	home := slot(p.staging, p.Lanes)
	p.housed = (p.housed + size - 1) / size * size
	home.Imm, p.housed = home.Imm+int64(p.housed), p.housed+size
	return home
}

// spill moves registers to memory. An instruction reads one from there if it can, and otherwise gets a register
// for just as long as it needs it.
func (p *Program) spill(regs []Reg, t Target) error {
	homes := p.house(regs)
	if p.SpillBytes() > abi.SpillBytes {
		return fmt.Errorf("%d values do not fit the registers, which is too many to spill: use a smaller tile", p.Spills)
	}
	var code []*Inst
	for _, in := range p.Insts {
		fold(in, homes, t)
		var stores []*Inst
		standIns, loaded := map[Reg]Operand{}, map[Reg]bool{}
		in.registers(func(r *Reg, written bool) {
			home, spilled := homes[*r]
			if !spilled {
				return
			}
			if _, ok := standIns[*r]; !ok {
				standIns[*r] = p.newReg(r.Class)
			}
			if written {
				stores = append(stores, move(home, standIns[*r]))
			} else if !loaded[*r] {
				code, loaded[*r] = append(code, move(standIns[*r], home)), true
			}
			*r = standIns[*r].Reg
		})
		code = append(append(code, in), stores...)
	}
	p.Insts = code
	p.fuseReloads(t)
	return nil
}

// fold replaces one spilled operand by its home in memory, if the instruction allows that.
func fold(in *Inst, homes map[Reg]Operand, t Target) {
	var candidates []*Operand
	switch {
	case in.touchesMemory():
	case in.isCopy():
		candidates = []*Operand{&in.Src[0], &in.Dst}
	case in.Kind == Compute:
		memory := t.Form(in).Memory
		for i := range in.Src {
			if slices.Contains(memory, i) && in.Src[i] != in.Dst {
				candidates = append(candidates, &in.Src[i])
			}
		}
	}
	for _, o := range candidates {
		if home, spilled := homes[o.Reg]; spilled {
			*o = home
			return
		}
	}
}

// fuseReloads shortens the update of a spilled sum:
//
//	t = [m]; t = op a b t; [m] = t    becomes    a = op a b [m]; [m] = a
//
// where a is not needed again, and the instruction can overwrite it and read the sum from memory.
func (p *Program) fuseReloads(t Target) {
	lives, code := p.lives(), p.Insts
	diesAt := func(o Operand, i int) bool { return !lives[o.Reg.N].spans.overlaps(spans{{2*i + 1, 2*i + 2}}) }
	for i := 1; i+1 < len(code); i++ {
		load, in, store := code[i-1], code[i], code[i+1]
		if load.Kind != Move || in.Kind != Compute || store.Kind != Move || in.touchesMemory() || !in.Dst.Is(Vector) ||
			load.Dst != in.Dst || store.Src[0] != in.Dst || store.Dst != load.Src[0] || store.Dst.Elem != 0 || !diesAt(in.Dst, i+1) {
			continue
		}
		form, sum := t.Form(in), slices.Index(in.Src, in.Dst)
		free := slices.IndexFunc(form.Tied, func(a int) bool { return diesAt(in.Src[a], i) })
		if free >= 0 && slices.Contains(form.Memory, sum) && !slices.Contains(in.Src[sum+1:], in.Dst) {
			in.Dst, in.Src[sum] = in.Src[form.Tied[free]], store.Dst
			store.Src[0], code[i-1] = in.Dst, nil
		}
	}
	p.Insts = slices.DeleteFunc(code, func(in *Inst) bool { return in == nil })
}
