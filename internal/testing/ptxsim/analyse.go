package ptxsim

import (
	"math/bits"
	"slices"
)

// specials are the first values of every kernel, and the first slots.
var specials = [...]string{"%tid.x", "%ctaid.x", "%ctaid.y", "%ctaid.z"}

const slotTID, slotCTAID = 0, 1

// tracePointers finds the parameters that each global address may come from. An access has to stay in their
// allocations, and only those that a store can reach need watching for races.
func (p *parser) tracePointers() {
	k, from := p.kernel, make([]uint64, len(p.values))
	for changed := true; changed; {
		changed = false
		for i := range k.code {
			in := &k.code[i]
			for _, id := range in.operands[in.results:in.count] {
				in.from |= from[id]
			}
			if in.name == "ld.param.u64" {
				in.from = 1 << in.offset
			}
			if id := in.operands[0]; in.results > 0 && p.values[id].kind == 'w' && in.from&^from[id] != 0 {
				from[id], changed = from[id]|in.from, true
			}
		}
	}
	k.granule = [spaces]uint{4, 4}
	for i := range k.code {
		if in := &k.code[i]; in.stores {
			k.stored |= in.from
			k.granule[in.space] = min(k.granule[in.space], uint(bits.TrailingZeros(uint(in.size))))
		}
	}
}

// A life is what assignSlots knows of a value.
type life struct {
	stretch int  // of its first mention; a stretch is code that no branch enters, and they count from 1
	last    int  // the instruction of its last mention
	lasting bool // it may hold something from outside that stretch, or nothing at all
	known   int  // a stretch in which it is by now sure to be written
	slot    int32
}

// assignSlots turns values into places in a warp's register file.
//
// An emitter's registers are many, and most are written and used up within one stretch. Those share slots, which keeps
// the file in the cache, and they need no check for being unwritten.
func (p *parser) assignSlots() {
	k := p.kernel
	stretches, lives := p.lives()
	k.constants, k.names = map[int32]uint32{}, map[int32]string{}
	for id, v := range p.values {
		switch l := &lives[id]; {
		case v.constant || id < len(specials):
			*l = life{lasting: true, known: -1, slot: int32(k.slots)}
			k.slots++
			if v.constant {
				k.constants[l.slot] = v.bits
			}
		case l.lasting:
			l.slot, k.names[int32(k.slots)] = int32(k.slots), v.name
			k.slots++
		default:
			l.slot = -1
		}
	}
	var free []int32
	for i := range k.code {
		in := &k.code[i]
		ids := in.operands
		// Sources come before results. Neither is sure afterwards if the instruction is guarded.
		for _, id := range ids[in.results:in.count] {
			in.checks = lives[id].use(in.checks, stretches[i], in.guard == unguarded)
		}
		for _, id := range ids[:in.results] {
			l := &lives[id]
			if l.slot < 0 {
				if len(free) == 0 {
					free, k.slots = append(free, int32(k.slots)), k.slots+1
				}
				l.slot, free = free[len(free)-1], free[:len(free)-1]
			}
			in.marks = l.use(in.marks, stretches[i], in.guard == unguarded)
		}
		for j, id := range ids[:in.count] {
			in.operands[j] = lives[id].slot
			if l := &lives[id]; !l.lasting && l.last == i && !slices.Contains(ids[:j], id) {
				free = append(free, l.slot)
			}
		}
		if in.guard != unguarded {
			in.guard = lives[in.guard].slot
		}
	}
}

// use adds the value's slot to a list, unless it is sure to be written.
func (l *life) use(list []int32, stretch int, sure bool) []int32 {
	if !l.lasting || l.known < 0 || l.known == stretch {
		return list
	}
	if sure {
		l.known = stretch
	}
	return append(list, l.slot)
}

// lives returns each instruction's stretch and each value's life.
func (p *parser) lives() ([]int, []life) {
	code := p.kernel.code
	stretches, lives := make([]int, len(code)), make([]life, len(p.values))
	for _, at := range p.labels {
		stretches[at] = 1
	}
	stretch := 1
	for i := range code {
		in := &code[i]
		stretch += stretches[i]
		stretches[i] = stretch
		mention := func(id int32, defines bool) {
			l := &lives[id]
			if l.stretch == 0 {
				// Predicates are few, and a guard is checked every time, so each keeps a slot.
				l.stretch, l.lasting = stretch, !defines || p.values[id].kind == 'p'
			}
			l.last, l.lasting = i, l.lasting || l.stretch != stretch
		}
		if in.guard != unguarded {
			mention(in.guard, false)
		}
		for _, id := range in.operands[in.results:in.count] {
			mention(id, false)
		}
		for _, id := range in.operands[:in.results] {
			mention(id, in.guard == unguarded)
		}
	}
	return stretches, lives
}
