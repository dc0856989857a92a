package ptxsim

import "bytes"

// A pendingCopy is one thread's cp.async, from its start to the wait. The specification lets a thread exit before that.
type pendingCopy struct {
	lane     int
	to, from []byte
	cells    []cell // of to
}

// copyAsync is cp.async (9.7.9.25.3.1). It copies at once, which no thread can see, since a touch of the bytes is a fault.
func (c call) copyAsync() {
	w, sources := c.w, c.copySources()
	for pending := w.mask; pending != 0; {
		r, group := c.locate(pending)
		pending &^= group
		c.noteWrites(r, group)
		skew, granule, n, _ := c.watched(r)
		for ; group != 0; group &= group - 1 {
			l := first(group)
			p := pendingCopy{lane: l, to: r.data[w.offsets[l]:][:c.in.size], from: sources[l], cells: r.cells((w.offsets[l]+skew)>>granule, n)}
			copy(p.to, p.from)
			for i := range p.cells {
				p.cells[i].write |= inFlight
			}
			w.copies = append(w.copies, p)
		}
	}
}

// copySources checks the copy's second address as that of a load, and returns each lane's bytes.
func (c call) copySources() (sources [32][]byte) {
	load := call{c.w, &instruction{
		form:   &form{name: c.in.name, access: access{space: global, size: c.in.size}},
		offset: c.in.sourceOffset, line: c.in.line, from: c.in.from,
	}}
	copy(load.in.operands[:], c.in.operands[1:])
	for pending := c.w.mask; pending != 0; {
		r, group := load.locate(pending)
		pending &^= group
		if r.pages != nil {
			load.noteReads(r, group, false)
		}
		for ; group != 0; group &= group - 1 {
			sources[first(group)] = r.data[c.w.offsets[first(group)]:][:c.in.size]
		}
	}
	return sources
}

// waitForCopies is cp.async.wait_all (9.7.9.25.3.3). It shows a thread its own copies only, so each counts as a store made now.
func (c call) waitForCopies() {
	w := c.w
	left := w.copies[:0]
	for _, p := range w.copies {
		if w.mask>>p.lane&1 == 0 {
			left = append(left, p)
			continue
		}
		if !bytes.Equal(p.to, p.from) {
			c.fail(p.lane, "ends a copy whose source has changed in flight")
		}
		for i := range p.cells {
			p.cells[i].write = w.now | p.cells[i].write&(tick-1)&^inFlight
		}
	}
	w.copies = left
}
