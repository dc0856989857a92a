package ptxsim

import (
	"fmt"
	"math"
	"slices"
	"sync"
)

// A machine runs one launch. Its warps are used again by the next, uncleared.
type machine struct {
	kernel  *Kernel
	params  []uint64
	grid    [3]int
	warps   []*warp // the block's are the first ones
	regions [spaces][]region
	bytes   [maxShared]byte
	offsets [32]uint64 // in its region, of each lane's access
	steps   int        // instructions that the block has run
	history
}

var machines = sync.Pool{New: func() any { return new(machine) }}

// Launch runs the kernel in blocks of so many threads along x. Each parameter is given as its bits, a 4-byte one in the low half.
//
// Memory is asked only about the 8-byte parameters. An address must stay in the allocation of the one that it comes from.
func (k *Kernel) Launch(grid [3]int, threads int, params []uint64, memory Memory) (err error) {
	if err := k.admit(grid, threads, len(params)); err != nil {
		return fmt.Errorf("%s: %w", k.Name, err)
	}
	m := machines.Get().(*machine)
	defer machines.Put(m)
	defer catch(&err)
	m.kernel, m.params, m.grid, m.history = k, params, grid, history{}
	m.mapRegions(memory)
	warps := m.makeWarps(threads)
	for i := range grid[0] * grid[1] * grid[2] {
		m.runBlock(warps, m.blockIndex(i))
	}
	return nil
}

// admit refuses what a driver would.
func (k *Kernel) admit(grid [3]int, threads, params int) error {
	for axis, most := range [3]int{math.MaxInt32, 65535, 65535} {
		if grid[axis] < 1 || grid[axis] > most {
			return fmt.Errorf("a grid of %v is out of range", grid)
		}
	}
	switch {
	case threads < 1 || threads > maxThreads:
		return fmt.Errorf("a block of %d threads is out of range", threads)
	case k.required != 0 && threads != k.required:
		return fmt.Errorf("a block of %d threads differs from .reqntid %d", threads, k.required)
	case params != len(k.ParamSizes):
		return fmt.Errorf("got %d parameters for %d", params, len(k.ParamSizes))
	}
	return nil
}

func (m *machine) blockIndex(i int) [3]int {
	return [3]int{i % m.grid[0], i / m.grid[0] % m.grid[1], i / m.grid[0] / m.grid[1]}
}

func (m *machine) makeWarps(threads int) []*warp {
	size, count := len(m.kernel.values), (threads+31)/32
	for len(m.warps) < count {
		m.warps = append(m.warps, &warp{machine: m, thread: 32 * len(m.warps)})
	}
	for _, w := range m.warps[:count] {
		w.file, w.written = slices.Grow(w.file[:0], size)[:size], slices.Grow(w.written[:0], size)[:size]
		w.present = 1<<min(threads-w.thread, 32) - 1
		for id, v := range m.kernel.values {
			if v.constant {
				w.file[id].fill(v.bits)
			}
		}
		for l := range 32 {
			w.file[specialTID][l] = uint32(w.thread + l)
		}
	}
	return m.warps[:count]
}

func (m *machine) runBlock(warps []*warp, index [3]int) {
	m.beginBlock()
	m.steps = 0
	for _, w := range warps {
		w.live, w.next, w.copies = w.present, 0, w.copies[:0]
		clear(w.written)
		for axis, i := range index {
			w.file[specialCTAID+axis].fill(uint32(i))
		}
	}
	for {
		var waiter *warp
		for _, w := range warps {
			if w.run(); waiter == nil && w.waiting != nil {
				waiter = w
			}
		}
		if waiter == nil {
			return
		}
		// bar.sync is .aligned: every thread of the block must run the very same instruction (9.7.13.1).
		for _, w := range warps {
			if w.waiting != waiter.waiting {
				call{waiter, waiter.waiting}.fail(0, "is not reached by thread %d", w.thread)
			}
		}
		m.now += tick
	}
}
