package codegen

import (
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/crown/crown/ir"
)

// Prices are what a kind of GPU pays, in a thread's arithmetic operations.
type Prices struct {
	Load, Broadcast float64 // from memory, at an address of each thread's own, and at one that neighbours share
	Sector          float64 // more, for each 32 bytes that a subgroup touches beyond what consecutive floats would
	Scratch         float64 // to read a staged value
	Barrier         float64
	Thread          float64 // to start one
	Crowding        float64 // the share that the largest tile adds, as it spills or leaves room for few threads
	Width           float64 // how many threads it takes to keep the device busy
}

// GPUCost returns a rough count of what a typical call costs under a schedule. It is good only for ordering a search.
func GPUCost(k *ir.Kernel, gpu GPU, prices Prices, use Use) func(Schedule) float64 {
	extents, moves := map[*ir.Node]int{}, map[*ir.Node]func(*ir.Node) bool{}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop {
			extents[n], moves[n] = max(use.extent(k, n), 1), dependsOn(k, is(n.Loop.Index))
		}
	}
	return func(s Schedule) float64 {
		c := gpuCount{Schedule: s, Prices: prices, gpu: gpu, extents: s.slicedExtents(extents), moves: moves, groups: 1}
		c.threads = float64(max(s.workgroup(k.Body), gpu.Subgroup))
		each := prices.Thread + c.body(k.Body, nil, false)
		copies, _ := s.expansion(k.Body)
		crowding := 1 + prices.Crowding*float64(copies*copies)/(mostCopies*mostCopies)
		return each * crowding * max(c.groups*c.threads, prices.Width)
	}
}

// slicedExtents returns the loops' extents as [slice] leaves them.
func (s Schedule) slicedExtents(whole map[*ir.Node]int) map[*ir.Node]int {
	extents := maps.Clone(whole)
	for n := range whole {
		count, inner := s.slicing(n)
		extents[n] *= count
		for _, sum := range inner {
			extents[sum] /= count
		}
	}
	return extents
}

type gpuCount struct {
	Schedule
	Prices
	gpu             GPU
	extents         map[*ir.Node]int
	moves           map[*ir.Node]func(*ir.Node) bool // with a loop's index
	threads, groups float64
}

// body is what one thread pays to run it once inside some loops.
func (c *gpuCount) body(body, around []*ir.Node, staged bool) (sum float64) {
	for _, n := range body {
		if n.Op == ir.OpLoop {
			sum += c.loop(n, around, staged)
		} else {
			sum += c.node(n, around, staged)
		}
	}
	return sum
}

func (c *gpuCount) loop(n *ir.Node, around []*ir.Node, staged bool) float64 {
	const turn = 8 // what going round costs, with the shifts and addresses that unrolling would have made constants
	split, lanes := c.Axes[n.Loop.Axis], c.lanes(n)
	width := lanes * max(split.Tile, 1)
	steps := float64((c.extents[n] + width - 1) / width)
	each := c.body(n.Loop.Body, append(slices.Clip(around), n), staged || split.Stage > 1)
	if split.Grid {
		c.groups *= steps
		return each
	}
	if n.Loop.Kind != ir.Reduce || slices.ContainsFunc(around, func(outer *ir.Node) bool { return c.Axes[outer.Loop.Axis].Dequantize }) {
		each += turn / float64(max(split.Unroll, 1))
	}
	if split.Stage > 1 {
		each += 2 * c.Barrier / float64(split.Stage*max(split.Unroll, 1))
	}
	if n.Loop.Kind == ir.Parallel || lanes == 1 {
		return steps * each
	}
	return steps*each + c.Barrier + float64(bits.Len(uint(lanes)))*c.node(n.Loop.Next[0], around, false)*c.Scratch
}

// node counts an operation once for each copy that the tiles make of it. In a stage the threads share out whatever belongs to one axis.
func (c *gpuCount) node(n *ir.Node, around []*ir.Node, staged bool) float64 {
	price, access, together, copies, places, axes := 1.0, c.Broadcast, 1, 1.0, 1.0, 0
	for _, loop := range around {
		split := c.Axes[loop.Loop.Axis]
		if split.Step() == 1 || !c.moves[loop](n) {
			continue
		}
		copies, places, axes = copies*float64(max(split.Tile, 1)), places*float64(split.Step()), axes+1
		if split.Lanes > 1 {
			access = c.Load
		}
		if split.Adjacent {
			together = min(split.Tile, 4)
		}
	}
	if n.Op.Loads() || n.Op.Stores() {
		price = access/float64(together) + c.scatter(n, around)
	}
	if staged && axes < 2 {
		return price*places/c.threads + copies*c.Scratch/8 // few of those are read from the panel
	}
	if staged && slices.ContainsFunc(around, func(loop *ir.Node) bool { return c.Axes[loop.Loop.Axis].Matrix }) {
		return copies / float64(c.gpu.Matrix.K)
	}
	return price * copies
}

// scatter is what an access pays for the sectors of memory that a subgroup's threads touch together.
func (c *gpuCount) scatter(n *ir.Node, around []*ir.Node) float64 {
	const sector = 32
	if c.Sector == 0 || n.Buffer.Access == ir.Scratch {
		return 0
	}
	around = slices.Clone(around)
	for i := len(around) - 2; i >= 0; i-- {
		if c.Axes[around[i].Loop.Axis].Inner {
			around[i], around[i+1] = around[i+1], around[i]
		}
	}
	sectors, left := 1.0, max(c.gpu.Subgroup, 1)
	for _, loop := range around { // the outermost varies fastest
		lanes := min(c.lanes(loop), left)
		left /= lanes
		sectors *= min(max(float64(lanes)*c.distance(n.Args[0], loop)/sector, 1), float64(lanes))
	}
	return c.Sector * max(sectors-float64(4*c.gpu.Subgroup)/sector, 0)
}

// distance is about how much an integer changes from one iteration of a loop to the next. It is infinite if that is not known.
func (c *gpuCount) distance(n, loop *ir.Node) float64 {
	if !c.moves[loop](n) {
		return 0
	}
	if n == loop.Loop.Index {
		return 1
	}
	if len(n.Args) != 2 {
		return math.Inf(1)
	}
	factor, constant := n.Args[1].Const()
	switch {
	case n.Op == ir.OpAdd, n.Op == ir.OpMin, n.Op == ir.OpMax, n.Op == ir.OpRem:
		return c.distance(n.Args[0], loop) + c.distance(n.Args[1], loop)
	case n.Op == ir.OpMul && constant:
		return c.distance(n.Args[0], loop) * math.Abs(float64(factor))
	case n.Op == ir.OpDiv && constant:
		return c.distance(n.Args[0], loop) / float64(factor)
	}
	return math.Inf(1)
}
