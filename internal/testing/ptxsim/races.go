package ptxsim

import (
	"fmt"
	"slices"
)

// A stamp says when an access was made, on which line and by whom.
//
// The clock ticks at each barrier and block. So a stamp's size alone tells whether it is from an earlier block, or from before
// the last barrier, and old ones need no clearing.
type stamp uint64

const (
	who       stamp = 1<<11 - 1 // a thread, or maxThreads plus a warp
	several   stamp = 1 << 11   // others too have read since the last tick
	viaCache  stamp = 1 << 12   // by ld.global.nc
	inFlight  stamp = 1 << 13   // by a cp.async that its thread has not waited for
	lineShift       = 14
	maxLine         = 1<<21 - 1
	tick      stamp = (maxLine + 1) << lineShift
)

// A cell is the history of one granule, which is as wide as the kernel's narrowest store to that space. A store
// therefore covers whole cells, and two accesses that share a cell, one a store, do share a byte.
type cell struct{ write, read stamp }

const pageCells = 512

// A page is made when it is first touched, since a launch may use little of a large allocation.
type page [pageCells]cell

type history struct {
	block, now stamp   // the ticks at which each began
	starts     []stamp // of each block so far
}

func (h *history) beginBlock() {
	h.now += tick
	h.block, h.starts = h.now, append(h.starts, h.now)
}

func (r *region) watch(granule uint) { r.pages = make([]*page, (len(r.data)+15)>>granule/pageCells+1) }

// cells returns n cells from the given one on. An aligned access never crosses a page.
func (r *region) cells(index, n uint64) []cell {
	p := &r.pages[index/pageCells]
	if *p == nil {
		*p = new(page)
	}
	return (*p)[index%pageCells:][:n]
}

// watched returns what turns an offset into cells, and the oldest stamp that counts: each block has new shared memory.
func (c call) watched(r *region) (skew uint64, granule uint, n uint64, since stamp) {
	granule = c.w.kernel.granule[c.in.space] & 7
	return r.start % 16, granule, max(uint64(c.in.size)>>granule, 1), [spaces]stamp{global: tick, shared: c.w.block}[c.in.space]
}

// noteReads checks and records the reads at w.offsets, each by its lane or else by the whole warp.
func (c call) noteReads(r *region, group uint32, byWarp bool) {
	w := c.w
	skew, granule, n, since := c.watched(r)
	block, now, cached := w.block, w.now, c.in.cached
	base, step := now|stamp(c.in.line)<<lineShift|stamp(w.thread), stamp(1)
	if byWarp {
		base, step = base&^who|stamp(maxThreads+w.thread/32), 0
	}
	if cached {
		base |= viaCache
	}
	previous := [2]uint64{1 << 63, 1 << 63}
	for ; group != 0; group &= group - 1 {
		l := first(group)
		offset, me := w.offsets[l], base+step*stamp(l)
		if offset == previous[0] && offset == previous[1] { // After two readers, a third shows nothing new.
			continue
		}
		previous = [2]uint64{offset, previous[0]}
		cells := r.cells((offset+skew)>>granule, n)
		for i := range cells {
			cell := &cells[i]
			switch write := cell.write; {
			case write < since:
				if c.in.space == shared {
					c.fail(l, "reads byte %d of %v, which this block never wrote, or not before a barrier",
						offset+uint64(i)<<granule, r)
				}
			case cached || write&inFlight != 0 || write < block || write >= now && (write^me)&who != 0:
				c.conflict(l, r, offset+uint64(i)<<granule, write, "write")
			}
			// Of the reads, keep the one that the most later writes would conflict with.
			switch read := cell.read; {
			case cached:
				cell.read = me
			case read >= now:
				if (read^me)&who != 0 {
					cell.read |= several
				}
			case read < since || read >= block && read&viaCache == 0:
				cell.read = me
			}
		}
	}
}

// noteWrites checks and records the writes at w.offsets.
func (c call) noteWrites(r *region, group uint32) {
	w := c.w
	skew, granule, n, since := c.watched(r)
	block, now := w.block, w.now
	for ; group != 0; group &= group - 1 {
		l := first(group)
		me := now | stamp(c.in.line)<<lineShift | stamp(w.thread+l)
		conflicts := func(s stamp) bool {
			return s >= since && (s < block || s&(viaCache|inFlight) != 0 || s >= now && (s^me)&(who|several) != 0)
		}
		cells := r.cells((w.offsets[l]+skew)>>granule, n)
		for i := range cells {
			switch cell, offset := &cells[i], w.offsets[l]+uint64(i)<<granule; {
			case conflicts(cell.write):
				c.conflict(l, r, offset, cell.write, "write")
			case conflicts(cell.read):
				c.conflict(l, r, offset, cell.read, "read")
			default:
				cell.write = me
			}
		}
	}
}

func (c call) conflict(lane int, r *region, offset uint64, other stamp, kind string) {
	by := fmt.Sprintf("thread %d", other&who)
	switch {
	case other&who >= maxThreads:
		by = fmt.Sprintf("warp %d", other&who-maxThreads)
	case other&several != 0:
		by += " and others"
	}
	later, _ := slices.BinarySearch(c.w.starts, other+1)
	what := fmt.Sprintf("byte %d of %v with a %s on line %d by %s of block %v",
		offset, r, kind, other>>lineShift&maxLine, by, c.w.blockIndex(later-1))
	switch {
	case c.in.cached || other&viaCache != 0:
		c.fail(lane, "shares %s, but ld.global.nc is only for bytes that the launch never writes", what)
	case other&inFlight != 0:
		c.fail(lane, "races for %s: that thread has not waited for its copy", what)
	case other < c.w.block:
		c.fail(lane, "races for %s: nothing orders blocks", what)
	default:
		c.fail(lane, "races for %s: there is no barrier between them", what)
	}
}
