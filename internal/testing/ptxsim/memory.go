package ptxsim

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"
)

type space uint8

const (
	global space = iota
	shared
	spaces
)

var spaceNames = [spaces]string{"global", "shared"}

// An access is how a form touches memory, if it does.
type access struct {
	space          space
	size, element  int  // in bytes: a lane's whole vector, and one element of it
	stores, cached bool // st; ld.global.nc
}

// A region is a global allocation or a shared variable.
type region struct {
	name   string // of a variable
	start  uint64
	data   []byte
	params uint64  // a bit for each parameter that points into an allocation
	pages  []*page // of its history, or nil if nothing can write to it
}

func (r *region) String() string {
	if r.name != "" {
		return r.name
	}
	return fmt.Sprintf("the allocation of parameter %d", bits.TrailingZeros64(r.params))
}

func (m *machine) mapRegions(memory Memory) {
	k := m.kernel
	var allocations, variables []region
	for i, size := range k.ParamSizes {
		if size != 8 {
			continue
		}
		if data, start, ok := memory.Find(m.params[i]); ok {
			j := slices.IndexFunc(allocations, func(r region) bool { return r.start == start })
			if j < 0 {
				j, allocations = len(allocations), append(allocations, region{start: start, data: data})
			}
			allocations[j].params |= 1 << i
		}
	}
	for i := range allocations {
		if r := &allocations[i]; r.params&k.stored != 0 {
			r.watch(k.granule[global])
		}
	}
	free := m.bytes[:]
	for _, v := range k.variables {
		r := region{name: v.name, start: uint64(v.address), data: free[:v.size]}
		r.watch(k.granule[shared])
		variables, free = append(variables, r), free[v.size:]
	}
	m.regions = [spaces][]region{allocations, variables}
}

// locate finds the region that the first of the pending lanes addresses. It returns all of them that address it, with
// their offsets in w.offsets.
func (c call) locate(pending uint32) (*region, uint32) {
	in, offsets := c.in, &c.w.offsets
	low := c.at(int(in.results))
	if offset := in.offset; in.space == shared {
		for l, a := range low {
			offsets[l] = uint64(a + uint32(offset))
		}
	} else {
		for l, high := range c.at(int(in.results) + 1) {
			offsets[l] = uint64(high)<<32 + uint64(low[l]) + uint64(offset)
		}
	}
	r := c.region(first(pending))
	start, last, misaligned, group := r.start, uint64(len(r.data)-in.size), uint64(in.size-1), pending
	for l, address := range offsets {
		// An odd lane is left for a later call, in which it comes first and gets a closer look.
		if offsets[l] = address - start; address-start > last || address&misaligned != 0 {
			group &^= 1 << l
		}
	}
	return r, group
}

// region checks one lane's address, which is in w.offsets.
func (c call) region(lane int) *region {
	address, size := c.w.offsets[lane], uint64(c.in.size)
	var nearest *region
	distance := func(r *region) uint64 { return min(address-r.start, r.start-address) }
	for i := range c.w.regions[c.in.space] {
		r := &c.w.regions[c.in.space][i]
		if c.in.space == global && r.params&c.in.from == 0 {
			continue
		}
		if offset := address - r.start; offset < uint64(len(r.data)) && offset+size <= uint64(len(r.data)) {
			if address&(size-1) != 0 {
				c.fail(lane, "is misaligned: %d bytes at byte %d of %v, which starts at %#x", size, offset, r, r.start)
			}
			return r
		}
		if nearest == nil || distance(r) < distance(nearest) {
			nearest = r
		}
	}
	if nearest == nil {
		c.fail(lane, "is out of bounds: %#x comes from no %s memory that the kernel has", address, spaceNames[c.in.space])
	}
	c.fail(lane, "is out of bounds: %d bytes at byte %d of %v, which has %d",
		size, int64(address-nearest.start), nearest, len(nearest.data))
	return nil
}

func (c call) load() {
	in, offsets := c.in, &c.w.offsets
	for pending := c.w.mask; pending != 0; {
		r, group := c.locate(pending)
		pending &^= group
		if r.pages != nil {
			c.noteReads(r, group, false)
		}
		for i := range int(in.results) {
			d, data := c.at(i), r.data[i*in.element:]
			for rest := group; rest != 0; rest &= rest - 1 {
				switch l := first(rest); in.element {
				case 4:
					d[l] = binary.LittleEndian.Uint32(data[offsets[l]:])
				case 2:
					d[l] = uint32(binary.LittleEndian.Uint16(data[offsets[l]:]))
				default:
					d[l] = uint32(data[offsets[l]])
				}
			}
		}
	}
}

func (c call) store() {
	in, offsets := c.in, &c.w.offsets
	elements := in.size / in.element
	for pending := c.w.mask; pending != 0; {
		r, group := c.locate(pending)
		pending &^= group
		c.noteWrites(r, group)
		for i := range elements {
			source, data := c.at(int(in.count)-elements+i), r.data[i*in.element:]
			for rest := group; rest != 0; rest &= rest - 1 {
				switch l := first(rest); in.element {
				case 4:
					binary.LittleEndian.PutUint32(data[offsets[l]:], source[l])
				case 2:
					binary.LittleEndian.PutUint16(data[offsets[l]:], uint16(source[l]))
				default:
					data[offsets[l]] = uint8(source[l])
				}
			}
		}
	}
}
