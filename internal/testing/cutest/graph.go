package cutest

import (
	"encoding/binary"
	"slices"
	"time"
	"unsafe"
)

type node struct {
	handle uint64
	after  []int // the places of the nodes that it depends on
	work
}

// work is what a node does.
type work struct {
	run   func()
	event uint64 // that it records, if any
}

type (
	graph    struct{ nodes []node }
	instance graph
)

func (c call) newGraph(args []uint64) uint64 {
	require(args[0] == 0, "INVALID_VALUE", "its flags must be 0")
	return c.add(&graph{})
}

// adds makes the handler that adds one kind of node.
func adds(kind func(c call, args []uint64) work) handler {
	return func(c call, args []uint64) uint64 {
		g, n := find[*graph](c, args[0]), node{handle: newHandle()}
		for _, handle := range words(args[1], args[2]) {
			i := slices.IndexFunc(g.nodes, func(n node) bool { return n.handle == handle })
			require(i >= 0 && !slices.Contains(n.after, i), "INVALID_VALUE", "a dependency is repeated, or is not of this graph")
			n.after = append(n.after, i)
		}
		slices.Sort(n.after)
		c.request = &request{context: c.context} // the node outlives C's
		n.work = kind(c, slices.Clone(args[3:]))
		g.nodes = append(g.nodes, n)
		return n.handle
	}
}

func (c call) spend(units int) { c.clock += time.Microsecond + time.Duration(units) }

func (c call) emptyNode([]uint64) work { return work{run: func() {}} }

func (c call) kernelNode(args []uint64) work {
	require(args[0] == 0, "INVALID_VALUE", "the stand-in has neither dynamic shared memory nor extra options")
	f := find[*function](c, args[1])
	find[*module](c, f.module)
	var grid [3]int
	for i := range grid {
		grid[i] = int(args[3+i])
		require(grid[i] >= 1 && grid[i] <= mostBlocks[i], "INVALID_VALUE", "no device has a grid of %v", args[3:6])
	}
	threads := int(args[6])
	require(threads >= 1 && threads <= 1024 && args[7] == 1 && args[8] == 1, "INVALID_VALUE", "the stand-in has no blocks of %v", args[6:9])
	var params []uint64 // copied now, as the caller may reuse their memory
	for i, size := range f.ParamSizes {
		from := words(args[2], uint64(i+1))[i]
		require(from != 0, "INVALID_VALUE", "%s takes %d parameters, and is given %d", f.Name, len(f.ParamSizes), i)
		var value [8]byte
		copy(value[:], unsafe.Slice((*byte)(pointer(from)), size))
		params = append(params, binary.LittleEndian.Uint64(value[:]))
	}
	return work{run: func() {
		find[*module](c, f.module)
		c.spend(threads * grid[0] * grid[1] * grid[2])
		if !containsAny(f.Name, c.dropped) {
			err := f.Launch(grid, threads, params, c.gpu)
			require(err == nil, "ILLEGAL_ADDRESS", "kernel %s: %v", f.Name, err)
		}
	}}
}

func (c call) requireRow(args []uint64) {
	require(args[0] == 0, "INVALID_VALUE", "it is not of one plain row")
	require(args[1] == c.context, "INVALID_CONTEXT", "it names a context other than the current one")
}

func (c call) setNode(args []uint64) work {
	c.requireRow(args)
	address, element, value := args[2], args[4], args[5]
	require(slices.Contains([]uint64{1, 2, 4}, element) && address%element == 0, "INVALID_VALUE",
		"%#x cannot hold elements of %d bytes", address, element)
	size := args[3] * element
	c.gpu.span(address, size)
	return work{run: func() {
		to := c.gpu.span(address, size)
		for n := copy(to, binary.LittleEndian.AppendUint64(nil, value)[:element]); n < len(to); n *= 2 {
			copy(to[n:], to[:n])
		}
		c.spend(len(to))
	}}
}

func (c call) copyNode(args []uint64) work {
	c.requireRow(args)
	size, from, to := args[2], c.gpu.operand(args[3], args[4]), c.gpu.operand(args[5], args[6])
	c.gpu.span(from, size)
	c.gpu.span(to, size)
	require(max(from, to)-min(from, to) >= size, "INVALID_VALUE", "its source and destination overlap")
	return work{run: func() { c.spend(copy(c.gpu.span(to, size), c.gpu.span(from, size))) }}
}

type event struct {
	at                time.Duration
	launched, reached bool
}

func (c call) newEvent(args []uint64) uint64 {
	require(args[0]&constant("CU_EVENT_DISABLE_TIMING") == 0, "INVALID_VALUE", "the stand-in's events are only for timing")
	return c.add(&event{})
}

func (c call) eventNode(args []uint64) work {
	find[*event](c, args[0])
	return work{func() { *find[*event](c, args[0]) = event{c.clock, true, true} }, args[0]}
}

func (c call) elapsed(args []uint64) uint64 {
	start, end := find[*event](c, args[0]), find[*event](c, args[1])
	require(start.launched && end.launched, "INVALID_HANDLE", "an event was never recorded")
	require(start.reached && end.reached, "NOT_READY", "an event has not been waited for")
	return uint64(end.at - start.at)
}

func (c call) instantiate(args []uint64) uint64 {
	require(args[1] == 0, "INVALID_VALUE", "the stand-in lacks the flags %#x", args[1])
	return c.add(&instance{slices.Clone(find[*graph](c, args[0]).nodes)})
}

type stream struct{ waiting []func() }

func (c call) newStream(args []uint64) uint64 {
	require(args[0]&^constant("CU_STREAM_NON_BLOCKING") == 0, "INVALID_VALUE", "there are no flags %#x", args[0])
	return c.add(&stream{})
}

func (c call) launch(args []uint64) uint64 {
	g, s := find[*instance](c, args[0]), find[*stream](c, args[1])
	for _, n := range g.nodes {
		if n.event != 0 {
			*find[*event](c, n.event) = event{launched: true}
		}
	}
	run := g.run
	c.gpu.launches++
	if c.gpu.launches == c.gpu.lostFrom {
		run = func() { fail("LAUNCH_FAILED") }
	}
	s.waiting = append(s.waiting, run)
	return 0
}

// run starts from the last node, and runs before each only what it depends on. That is as far as a driver may stray
// from the order in which they were added.
func (g *instance) run() {
	done := make([]bool, len(g.nodes))
	var reach func(int)
	reach = func(i int) {
		if !done[i] {
			done[i] = true
			for _, earlier := range slices.Backward(g.nodes[i].after) {
				reach(earlier)
			}
			g.nodes[i].run()
		}
	}
	for i := range slices.Backward(g.nodes) {
		reach(i)
	}
}

// synchronize does the work. Whatever goes wrong in that loses the device.
func (c call) synchronize(args []uint64) uint64 {
	s := find[*stream](c, args[0])
	defer func() {
		if p := recover(); p != nil {
			c.gpu.lost = "UNKNOWN"
			if r, ok := p.(refusal); ok {
				c.gpu.lost = r.code
			}
			panic(p)
		}
	}()
	waiting := s.waiting
	s.waiting = nil
	for _, run := range waiting {
		run()
	}
	return 0
}
