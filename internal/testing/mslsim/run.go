package mslsim

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/crown/crown/internal/sys/dylib"
)

// region and dispatch have twins in testdata/machine.h.
type region struct {
	name, data                          *byte
	size, space, writable, skew, shadow uint64
}

type dispatch struct {
	entry, grains   uintptr
	regions         *region
	regionCount     uint64
	watched         [2]uint64
	grid            [3]uint64
	threads, budget uint64
	fault           [512]byte
}

const (
	deviceSpace, threadgroupSpace = 0, 1
	unwatched                     = math.MaxUint64
)

// idle holds the runtime's machines between dispatches, so that their stacks and records stay mapped.
var idle = make(chan uintptr, 1<<10)

// Run dispatches a grid of threadgroups, each of threads by 1 by 1. arguments[i] is bound at [[buffer(i)]], and is
// changed in place. Arguments may overlap, and only those of Device buffers are written.
//
// The first fault ends the dispatch, and the error names its line: an access that is out of bounds, misaligned or in a
// race; a barrier or simd function that not all threads reach; undefined integer arithmetic; a runaway loop.
// Threadgroup memory starts as NaNs.
func (k *Kernel) Run(grid [3]int, threads int, arguments [][]byte) error {
	if threads < 1 || threads > k.MaxThreads {
		return fmt.Errorf("%s: %d threads, but max_total_threads_per_threadgroup allows 1 to %d", k.Name, threads, k.MaxThreads)
	}
	d := &dispatch{entry: k.entry, grains: k.grains, threads: uint64(threads), budget: k.budget}
	for i, n := range grid {
		if d.grid[i] = uint64(n); n < 1 || d.grid[i] > math.MaxUint32 {
			return fmt.Errorf("%s: each side of the grid %v must be between 1 and 2^32 - 1", k.Name, grid)
		}
	}
	if err := k.bind(d, arguments); err != nil {
		return err
	}
	h, err := loadHost()
	if err != nil {
		return err
	}
	h.dispatch(d)
	if fault, _, _ := bytes.Cut(d.fault[:], []byte{0}); len(fault) > 0 {
		return fmt.Errorf("%s: %s", k.Name, fault)
	}
	return nil
}

func (h host) dispatch(d *dispatch) {
	var machine uintptr
	select {
	case machine = <-idle:
	default:
		machine = dylib.Call(h.newMachine)
	}
	dylib.Call(h.run, machine, uintptr(unsafe.Pointer(d)))
	idle <- machine
}

func (r *region) start() uint64 { return uint64(uintptr(unsafe.Pointer(r.data))) }

// bind lists the regions in the order of their addresses in the kernel.
func (k *Kernel) bind(d *dispatch, arguments [][]byte) error {
	regions := make([]region, 0, len(k.Buffers)+len(k.arrays))
	for _, b := range k.Buffers {
		if b.Index >= len(arguments) || len(arguments[b.Index]) == 0 {
			return fmt.Errorf("%s: missing argument for %s at [[buffer(%d)]]", k.Name, b.Name, b.Index)
		}
		data := arguments[b.Index]
		r := region{name: dylib.CString(b.Name), data: &data[0], size: uint64(len(data)), space: deviceSpace, shadow: unwatched}
		if b.Space == Device {
			r.writable = 1
		}
		// Go aligns an allocation of 32 bytes or more to 16, so an odd address there is the caller's offset.
		if cap(data) >= 32 {
			r.skew = r.start() % 16
		}
		regions = append(regions, r)
	}
	d.watched[deviceSpace] = watch(regions)
	shared := make([]byte, sharedSize(k.arrays))
	for _, a := range k.arrays {
		at := d.watched[threadgroupSpace]
		regions = append(regions,
			region{name: dylib.CString(a.name), data: &shared[at], size: uint64(a.size), space: threadgroupSpace, writable: 1, shadow: at})
		d.watched[threadgroupSpace] += uint64(a.padded())
	}
	d.regions, d.regionCount = unsafe.SliceData(regions), uint64(len(regions))
	return nil
}

// watch numbers the bytes that can be in a race, and returns their count. A byte that two buffers share has one number.
func watch(regions []region) (total uint64) {
	var watched []*region
	for i := range regions {
		r := &regions[i]
		if slices.ContainsFunc(regions, func(w region) bool {
			return w.writable == 1 && w.start() < r.start()+r.size && r.start() < w.start()+w.size
		}) {
			watched = append(watched, r)
		}
	}
	slices.SortFunc(watched, func(a, b *region) int { return cmp.Compare(a.start(), b.start()) })
	var first, start, end uint64 // the run of overlapping buffers so far, and its first byte's number
	for _, r := range watched {
		if r.start() >= end {
			first, start = (total+15)&^15+r.skew, r.start()
		}
		end = max(end, r.start()+r.size)
		r.shadow, total = first+r.start()-start, first+end-start
	}
	return total
}
