package pager

// A pool is the slots of one size. Tables differ in size with their op and formats, and a slot that could hold any would
// waste a third of the cache.
type pool struct {
	bytes, slots int
	reserved     int
	fresh        []byte   // that has never been used
	free         [][]byte // slots whose reads have failed
	holders      []*entry
}

// Bounds returns the size of the smallest cache that works, and of one that holds everything.
func Bounds(tables []Table) (least, most int) {
	for bytes, n := range census(tables) {
		least, most = least+bytes, most+n*bytes
	}
	return least, most
}

// census counts the experts for each size of slot.
func census(tables []Table) map[int]int {
	experts := map[int]int{}
	for _, t := range tables {
		experts[slotBytes(t.Parts)] += t.Experts
	}
	return experts
}

// share gives each pool one slot, and room for the same fraction of its other experts, as a token uses as many of each table.
func share(tables []Table, size int) map[int]*pool {
	least, most := Bounds(tables)
	pools := map[int]*pool{}
	for bytes, n := range census(tables) {
		pools[bytes] = &pool{bytes: bytes, slots: 1 + (n-1)*(min(size, most)-least)/max(most-least, 1)}
	}
	return pools
}

// mayReserve leaves most slots to demands, which therefore never wait for a guess's turn to come.
func (p *pool) mayReserve() bool { return p.reserved < p.slots/3 }

func (e *entry) reserve() { e.queued, e.reserved, e.pool.reserved = false, true, e.pool.reserved+1 }

// forget undoes a guess, but for the reading.
func (e *entry) forget() {
	if e.reserved {
		e.pool.reserved--
	}
	e.queued, e.reserved = false, false
}

// admit finds the entry a slot, if need be that of the least used expert, or reports that all are busy.
func (p *pool) admit(e *entry) bool {
	switch last := len(p.free) - 1; {
	case last >= 0:
		e.slot, p.free = p.free[last], p.free[:last]
	case len(p.fresh) > 0:
		e.slot, p.fresh = p.fresh[:p.bytes], p.fresh[p.bytes:]
	default:
		var victim **entry
		for i, h := range p.holders {
			if !h.reading && !h.demanded && !h.reserved && (victim == nil || h.worth() < (*victim).worth()) {
				victim = &p.holders[i]
			}
		}
		if victim != nil {
			e.slot, (*victim).slot, *victim = (*victim).slot, nil, e
		}
		return victim != nil
	}
	p.holders = append(p.holders, e)
	return true
}

// worth lets this pass's uses break a tie, so that a wrong guess goes before a right one.
func (e *entry) worth() int { return 2*e.uses + min(e.recent, 1) }
