package cutest

import (
	"maps"
	"slices"
)

// A gpu is a device and its primary context.
type gpu struct {
	name             string
	sm, memory, room int
	lostFrom         int
	spills           bool
	attributes       map[uint64]int // those that a setting has changed

	context     uint64
	retained    int
	held        int
	launches    int
	lost        status        // the sticky error
	allocations []*allocation // in order of address
}

func (c call) start(args []uint64) uint64 {
	require(args[0] == 0, "INVALID_VALUE", "its flags must be 0")
	if c.started = len(c.gpus) > 0; !c.started {
		fail("NO_DEVICE")
	}
	return 0
}

func (c call) driverVersion([]uint64) uint64 { return uint64(c.version) }
func (c call) deviceCount([]uint64) uint64   { return uint64(len(c.gpus)) }

// firstDevice keeps an ordinal from passing for a CUdevice.
const firstDevice = 100

func (c call) deviceAt(args []uint64) uint64 {
	c.device(firstDevice + args[0])
	return firstDevice + args[0]
}

func (c call) device(handle uint64) *gpu {
	require(handle-firstDevice < uint64(len(c.gpus)), "INVALID_DEVICE", "there is no such device")
	return c.gpus[handle-firstDevice]
}

func (c call) deviceName(args []uint64) uint64 {
	return cString(c.device(args[0]).name)
}

func (c call) totalMemory(args []uint64) uint64 { return uint64(c.device(args[0]).memory) }

var mostBlocks = [3]int{1<<31 - 1, 65535, 65535}

func (c call) attribute(args []uint64) uint64 {
	g := c.device(args[0])
	value, ok := g.attributes[args[1]]
	for name, usual := range map[string]int{
		"MAX_GRID_DIM_X": mostBlocks[0], "MAX_GRID_DIM_Y": mostBlocks[1], "MAX_GRID_DIM_Z": mostBlocks[2],
		"INTEGRATED": 0, "COMPUTE_MODE": 0, "COMPUTE_CAPABILITY_MAJOR": g.sm / 10, "COMPUTE_CAPABILITY_MINOR": g.sm % 10,
	} {
		if !ok && constant("CU_DEVICE_ATTRIBUTE_"+name) == args[1] {
			value, ok = usual, true
		}
	}
	require(ok, "INVALID_VALUE", "the stand-in has no attribute %d", args[1])
	return uint64(value)
}

func (c call) retain(args []uint64) uint64 {
	g := c.device(args[0])
	if g.lost != "" {
		fail(g.lost)
	}
	if g.retained++; g.retained == 1 {
		g.context = newHandle()
	}
	return g.context
}

// release frees all that a context has left. That is a leak, unless the device is lost and nothing else could.
func (c call) release(args []uint64) uint64 {
	g := c.device(args[0])
	require(g.retained > 0, "INVALID_CONTEXT", "the context is not retained")
	if g.retained--; g.retained > 0 {
		return 0
	}
	left := map[string]int{}
	for range g.allocations {
		left["allocation"]++
	}
	maps.DeleteFunc(c.objects, func(_ uint64, o object) bool {
		if _, owned := o.value.(*function); o.gpu == g && !owned {
			left[kind(o.value)]++
		}
		return o.gpu == g
	})
	g.allocations, g.held = nil, 0
	require(len(left) == 0 || g.lost != "", "", "these were never freed: %v", left)
	return 0
}

func (d *Driver) owner(context uint64) *gpu {
	require(context != 0, "INVALID_CONTEXT", "there is no context on this thread")
	i := slices.IndexFunc(d.gpus, func(g *gpu) bool { return g.context == context && g.retained > 0 })
	require(i >= 0, "INVALID_CONTEXT", "%#x is not a live context", context)
	return d.gpus[i]
}

func (c call) push(args []uint64) uint64 {
	c.owner(args[0])
	require(args[1] == 0, "INVALID_VALUE", "contexts pile up on this thread")
	c.pushed++
	return 0
}

func (c call) pop([]uint64) uint64 {
	require(c.context != 0, "INVALID_CONTEXT", "there is no context on this thread")
	c.pushed--
	return 0
}
