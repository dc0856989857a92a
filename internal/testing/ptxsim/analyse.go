package ptxsim

import "math/bits"

// specials are the first values of every kernel.
var specials = [...]string{"%tid.x", "%ctaid.x", "%ctaid.y", "%ctaid.z"}

const specialTID, specialCTAID = 0, 1

// tracePointers finds the parameters that each global address may come from. An access has to stay in their
// allocations, and only those that a store can reach need watching for races.
func (k *Kernel) tracePointers() {
	from := make([]uint64, len(k.values))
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
			if id := in.operands[0]; in.results > 0 && k.values[id].kind == 'w' && in.from&^from[id] != 0 {
				from[id], changed = from[id]|in.from, true
			}
		}
	}
	k.granule = [spaces]uint{4, 4}
	for i := range k.code {
		if in := &k.code[i]; in.stores {
			if in.space == global {
				k.stored |= in.from
			}
			k.granule[in.space] = min(k.granule[in.space], uint(bits.TrailingZeros(uint(in.size))))
		}
	}
}
