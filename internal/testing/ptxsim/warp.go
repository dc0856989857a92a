package ptxsim

import "fmt"

const everyLane = 1<<32 - 1

// lanes is one register of a warp. A predicate keeps a bit for each lane in the first.
type lanes [32]uint32

func (r *lanes) fill(bits uint32) {
	for l := range r {
		r[l] = bits
	}
}

// A warp is up to 32 threads that run in step.
type warp struct {
	*machine
	file    []lanes
	written []uint32 // for each value, the lanes that have written it
	thread  int      // the first lane's index in the block
	present uint32   // the lanes that are threads
	live    uint32   // those that have not returned
	mask    uint32   // those that run this instruction
	next    int
	waiting *instruction // the barrier that it is at
	copies  []pendingCopy

	d, a, b, c *lanes // this instruction's first four operands
}

func (c call) fail(lane int, format string, args ...any) {
	w := c.w
	panic(fault{fmt.Errorf("%s: line %d, block %v, thread %d: %s %s",
		w.kernel.Name, c.in.line, w.blockIndex(len(w.starts)-1), w.thread+lane, c.in.name, fmt.Sprintf(format, args...))})
}

// run goes on to the next barrier, or to the end.
func (w *warp) run() {
	code := w.kernel.code
	for w.waiting = nil; w.live != 0 && w.waiting == nil; {
		in := &code[w.next]
		c, mask := call{w, in}, w.live
		w.next++
		w.steps++
		if in.guard != unguarded {
			c.checkWritten(in.guard, mask)
			if p := w.file[in.guard][0]; in.negated {
				mask &^= p
			} else {
				mask &= p
			}
			if mask == 0 {
				continue
			}
		}
		for _, id := range in.operands[in.results:in.count] {
			c.checkWritten(id, mask)
		}
		for _, id := range in.operands[:in.results] {
			w.written[id] |= mask
		}
		w.d, w.a, w.b, w.c = c.at(0), c.at(1), c.at(2), c.at(3)
		if w.mask = mask; mask == w.live || in.masked {
			in.run(c)
		} else {
			c.runSome()
		}
	}
}

func (c call) checkWritten(id int32, mask uint32) {
	if unwritten := mask &^ c.w.written[id]; unwritten != 0 && int(id) >= len(specials) && !c.w.kernel.values[id].constant {
		c.fail(first(unwritten), "reads %s, which this thread never wrote", c.w.kernel.values[id].name)
	}
}

// runSome runs an instruction whose guard holds in only some lanes.
func (c call) runSome() {
	var before [4]lanes
	for i := range int(c.in.results) {
		before[i] = *c.at(i)
	}
	c.in.run(c)
	for i := range int(c.in.results) {
		for d, idle := c.at(i), ^c.w.mask; idle != 0; idle &= idle - 1 {
			d[first(idle)] = before[i][first(idle)]
		}
	}
}

func (c call) branch() {
	w := c.w
	if w.mask != w.live {
		c.fail(first(w.mask), "is divergent: thread %d does not take it", w.thread+first(w.live&^w.mask))
	}
	if w.steps > w.kernel.budget {
		c.fail(first(w.mask), "is in a runaway loop: the block has run over %d instructions", w.kernel.budget)
	}
	w.next = int(c.in.offset)
}

func (c call) exit() { c.w.live &^= c.w.mask }

func (c call) barrier() {
	c.converge(c.w.present)
	c.w.waiting = c.in
}

// converge requires that these lanes all run the instruction.
func (c call) converge(lanes uint32) {
	if absent := lanes &^ c.w.mask; absent != 0 {
		c.fail(first(c.w.mask), "is not reached by thread %d", c.w.thread+first(absent))
	}
}

// butterfly is shfl.sync.bfly (9.7.9.6).
func (c call) butterfly() {
	d, source, flips, bounds, members := c.at(0), *c.at(1), c.at(2), c.at(3), c.at(4)
	for rest := c.w.mask; rest != 0; rest &= rest - 1 {
		l := first(rest)
		if members[l]>>l&1 == 0 {
			c.fail(l, "is run by a thread outside its member mask %#x", members[l])
		}
		c.converge(members[l] & c.w.present)
		clamp, segment := int(bounds[l]&31), int(bounds[l]>>8&31)
		from := l ^ int(flips[l]&31)
		if from > l&segment|clamp&^segment {
			from = l
		}
		if (members[l]&c.w.mask)>>from&1 == 0 {
			c.fail(l, "reads lane %d, which takes no part", from)
		}
		d[l] = source[from]
	}
}
