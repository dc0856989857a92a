package machine

import (
	"cmp"
	"math"
	"slices"
)

// A span is the half-open range of times in which a register is live. Instruction i reads at time 2i and writes
// at 2i+1.
type span struct{ from, to int }

// spans are in order and do not overlap.
type spans []span

func (a spans) overlaps(b spans) bool {
	for _, s := range b {
		i, _ := slices.BinarySearchFunc(a, s.from, func(t span, from int) int { return cmp.Compare(t.to-1, from) })
		if i < len(a) && a[i].from < s.to {
			return true
		}
	}
	return false
}

func (a spans) union(b spans) spans {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(s, t span) int { return s.from - t.from })
	joined := all[:0]
	for _, s := range all {
		if last := len(joined) - 1; last >= 0 && joined[last].to >= s.from {
			joined[last].to = max(joined[last].to, s.to)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// A life is what the allocator knows of a virtual register.
type life struct {
	reg   Reg
	spans spans
	uses  float64 // how often it is read or written, by the heat of its loops

	offsets bool // it holds those of a gather
}

// density is how much a register gains from the time that it is held. The least dense is spilled first.
func (l *life) density() float64 {
	length := 0
	for _, s := range l.spans {
		length += s.to - s.from
	}
	return l.uses / float64(length)
}

// lives returns the life of each virtual register, by its number; nil for one that does not occur.
func (p *Program) lives() []*life {
	entering := map[int32][]int{} // the numbers of the registers that are live at each label
	for {
		if lives, settled := p.scanBackwards(entering); settled {
			for _, l := range lives {
				if l != nil && len(l.spans) > 1 {
					l.spans = l.spans.union(nil)
				}
			}
			return lives
		}
	}
}

// loops is 1 for a label or a branch that makes a loop, and 0 for one that skips it.
func (in *Inst) loops() int {
	if in.Imm > 0 {
		return 1
	}
	return 0
}

// scanBackwards finds the lives, given what is live at each label, and reports whether that was complete.
func (p *Program) scanBackwards(entering map[int32][]int) (lives []*life, settled bool) {
	lives, settled = make([]*life, p.regs), true
	all := make([]life, p.regs)
	until := make([]int, p.regs) // the end of each open span, or 0
	heat := 0
	for i, in := range slices.Backward(p.Insts) {
		switch in.Kind {
		case Label:
			heat -= in.Heat
			var live []int
			for r, end := range until {
				if end > 0 {
					live = append(live, r)
				}
			}
			settled = settled && len(entering[in.Imm]) == len(live)
			entering[in.Imm] = live
		case Branch:
			heat += in.Heat
			for _, r := range entering[in.Imm] {
				until[r] = max(until[r], 2*i+2)
			}
		}
		in.registers(func(r *Reg, written bool) {
			if lives[r.N] == nil {
				all[r.N].reg, lives[r.N] = *r, &all[r.N]
			}
			l := lives[r.N]
			l.uses += math.Ldexp(1, heat)
			l.offsets = l.offsets || in.IsGather() && r == &in.Src[2].Reg
			switch {
			case r == &in.Temp:
				l.spans = append(l.spans, span{2 * i, 2*i + 2})
			case written:
				l.spans = append(l.spans, span{2*i + 1, max(until[r.N], 2*i+2)})
				until[r.N] = 0
			default:
				until[r.N] = max(until[r.N], 2*i+1)
			}
		})
	}
	return lives, settled
}
