package codegen

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// Model estimates what a typical call of a CPU's kernel costs under a schedule, in cycles of a core of no particular make.
// It is for ordering candidates, not for telling their time.
//
// It counts the operations of each loop once, before tiling, by the axes that they depend on. A schedule then only
// multiplies those counts, so an estimate takes microseconds.
type Model struct {
	base      Schedule
	registers int
	ports     float64 // for vector operations
	spill     float64 // cycles to store a register and load it again, which grow faster than its width
	use       Use
	exact     bool // nothing is known of the buffers, so all come from the second cache
	root      *loopCounts
}

// A core's limits in each cycle, and the latencies that matter.
const (
	issueWidth    = 5
	multiplyPorts = 2
	loadPorts     = 2
	cacheBytes    = 32 // from the second level
	memoryBytes   = 6
	floatLatency  = 4 // and a dot instruction's
	branchCycles  = 8 // to start a short loop and to leave it
)

// axisSet has a bit for each enclosing loop, the outermost lowest.
type axisSet uint32

// counts are the operations in a loop's own body that depend on the same axes.
type counts struct {
	vector, multiply, memory float64
	streamed                 float64 // bytes that a lane loads from the streamed buffer
	carried                  float64 // values that the loop hands on
	width                    float64 // the most registers that one of the values takes
}

type loopCounts struct {
	node      *ir.Node // nil for the kernel's body
	extent    int
	counts    map[axisSet]*counts
	constants int     // that its operations want in registers
	latency   float64 // from one iteration's carried values to the next's
	dots      int     // the longest chain of dot instructions
	inner     []*loopCounts
}

// NewModel counts a description's operations. The base is a schedule that the target can run.
func NewModel(k *ir.Kernel, base Schedule, t Target, registers int, use Use) (*Model, error) {
	l := lowering{Schedule: base, target: t}
	l.target.Lanes = 1
	for _, p := range passes[:slices.IndexFunc(passes, func(p pass) bool { return p.name == "threads" })] {
		if p.when != nil && !p.when(l) || p.name == "panels" { // which would hide the extents
			continue
		}
		var err error
		if k, err = p.run(k, l); err != nil {
			return nil, err
		}
	}
	c := counter{kernel: k, use: use, steering: k.Steering(), base: base, exact: t.Exact}
	m := &Model{base: base, registers: registers, ports: 3, spill: float64(t.Lanes*t.Lanes) / 256, use: use, exact: t.Exact, root: c.body(nil, 1, k.Body, nil)}
	if t.Lanes >= 16 { // no core runs more than two such operations at once
		m.ports = 2
	}
	return m, nil
}

type counter struct {
	kernel   *ir.Kernel
	use      Use
	steering map[*ir.Node]bool
	base     Schedule
	exact    bool

	spread *ir.Loop // the enclosing loop that has the lanes
	moves  func(*ir.Node) bool
}

// apart is how many plain accesses it costs to serve lanes one by one. A panel gathers its elements just once.
func (c counter) apart(n *ir.Node) float64 {
	const gathered, inserted = 2, 6 // for each lane: by an instruction for the purpose, or through a general register
	if !c.exact || c.spread == nil || n.Buffer == nil || !c.moves(n.Args[0]) || contiguous(n, c.spread.Index, c.moves) {
		return 0
	}
	split := c.base.Axes[c.spread.Axis]
	if split.Stage > 1 && n.Op.Loads() && !readsWritable(n) {
		return 0
	}
	if n.Op.Loads() && n.Elem.Size() >= 4 {
		return float64(gathered * split.Lanes)
	}
	return float64(inserted * split.Lanes)
}

// body takes, for each enclosing loop, the test of whether a node depends on its index.
func (c counter) body(node *ir.Node, extent int, body []*ir.Node, moves []func(*ir.Node) bool) *loopCounts {
	l, constants := &loopCounts{node: node, extent: extent, counts: map[axisSet]*counts{}}, map[int32]bool{}
	of := func(n *ir.Node) *counts {
		var set axisSet
		for i, depends := range moves {
			if depends(n) {
				set |= 1 << i
			}
		}
		l.counts[set] = cmp.Or(l.counts[set], new(counts))
		return l.counts[set]
	}
	delay, dots := map[*ir.Node]float64{}, map[*ir.Node]int{} // delay has only what follows from the carried values
	if node != nil {
		for i, carried := range node.Loop.Carried {
			of(node.Loop.Next[i]).carried += registersOf(carried)
			delay[carried] = 0
		}
		if c.base.Axes[node.Loop.Axis].Lanes > 1 {
			c.spread, c.moves = node.Loop, moves[len(moves)-1]
		}
	}
	for _, n := range body {
		if n.Op == ir.OpLoop {
			l.inner = append(l.inner, c.body(n, c.use.extent(c.kernel, n), n.Loop.Body, append(slices.Clip(moves), dependsOn(c.kernel, is(n.Loop.Index)))))
			continue
		}
		if c.steering[n] && (!c.exact || !n.Op.Loads()) || len(n.Args) == 0 { // addresses come to a few additions for each iteration
			continue
		}
		of(n).width = max(of(n).width, registersOf(n))
		for range int(registersOf(n)) {
			of(n).add(n)
		}
		if n.Buffer != nil && (c.exact || slices.Contains(c.use.Streamed, n.Buffer.Name)) {
			of(n).streamed += float64(n.Elem.Size())
		}
		of(n).memory += c.apart(n)
		of(n).vector += c.apart(n)
		for _, a := range n.Args {
			if since, ok := delay[a]; ok {
				delay[n] = max(delay[n], since+latency(n))
			}
			if a.Op == ir.OpConst && n.Op != ir.OpShl && n.Op != ir.OpShr && !n.Op.Loads() {
				constants[a.Imm] = true
			}
		}
		switch n.Op {
		case ir.OpWiden:
			constants[n.Imm<<16|n.Imm] = true
		case ir.OpDot4:
			dots[n] = dots[n.Args[2]] + 1
		}
		l.latency, l.dots = max(l.latency, delay[n]), max(l.dots, dots[n])
	}
	l.constants = len(constants)
	return l
}

func (c *counts) add(n *ir.Node) {
	switch {
	case n.Op.Loads() || n.Op.Stores():
		c.memory++
		if n.Elem.Size() < 4 {
			c.vector++ // to convert it
		}
	case n.Op == ir.OpCast:
	case n.Op == ir.OpDiv || n.Op == ir.OpSqrt:
		c.vector, c.multiply = c.vector+1, c.multiply+10
	case n.Op == ir.OpIfLess:
		c.vector += 2
	case slices.Contains([]ir.Op{ir.OpMul, ir.OpFMA, ir.OpDot4, ir.OpPairs, ir.OpWiden}, n.Op):
		c.vector, c.multiply = c.vector+1, c.multiply+1
	default:
		c.vector++
	}
}

// registersOf is how many a value takes, or the value that a store writes.
func registersOf(n *ir.Node) float64 {
	if n.Type.IsWide() || n.Elem.Type().IsWide() {
		return 2
	}
	return 1
}

func latency(n *ir.Node) float64 {
	if n.Type.IsFloat() || n.Op == ir.OpDot4 {
		return floatLatency
	}
	return 1
}

// Cost is the estimate for a schedule that differs from the model's base in the choices of its space.
func (m *Model) Cost(s Schedule) float64 {
	all := m.loop(s, m.root, nil)
	if m.exact {
		return all.cycles
	}
	narrow, stalled := m.stream(s, all.burst)
	reading := all.bytes / memoryBytes
	return overlap(all.cycles, reading*(1+narrow)) + reading*stalled
}

// overlap is the time of some work that goes on side by side. The longest decides, but the others are never quite free.
func overlap(times ...float64) (total float64) {
	const exposed = 0.15
	for _, t := range times {
		total += exposed * t
	}
	return total + (1-exposed)*slices.Max(times)
}

// An enclosing axis is one whose step a loop's body is part of.
type enclosing struct {
	copies, lanes, trips float64
	fold                 bool
}

func copiesIn(axes []enclosing) float64 {
	copies := 1.0
	for _, a := range axes {
		copies *= a.copies
	}
	return copies
}

// load is what all of a loop's iterations ask of a core.
type load struct {
	cycles float64
	bytes  float64 // that they are the first to bring from memory
	burst  float64 // the most streamed bytes that one iteration of it, or of a loop inside it, reads
}

func (m *Model) loop(s Schedule, l *loopCounts, around []enclosing) load {
	own, unroll := enclosing{copies: 1, lanes: 1, trips: 1}, 1.0
	closing := 0.0 // cycles in which partial results meet
	if l.node != nil {
		loop := l.node.Loop
		split := s.Axes[loop.Axis]
		own.lanes, own.fold = float64(max(split.Lanes, 1)), loop.Kind == ir.Fold
		own.copies = float64(split.Step()) / own.lanes
		switch {
		case loop.Kind == ir.Reduce:
			own.copies = float64(l.extent) / own.lanes
		case s.descends(l.node):
			closing = 2 * float64(min(l.extent, ir.Partials)) * (branchCycles + copiesIn(around))
		case own.fold && (ordered(l.node) || own.lanes > 1):
			own.copies = float64(split.registers(l.node))
			closing = (own.copies + math.Log2(own.lanes)) * copiesIn(around)
		}
		own.trips = math.Ceil(float64(l.extent) / (own.copies * own.lanes))
		unroll = float64(s.Get(loop.Axis, Unroll)) / float64(m.base.Get(loop.Axis, Unroll))
		around = append(slices.Clip(around), own)
	}

	var sum counts
	bytes := 0.0
	hot, shared := 0.0, 0.0                                  // the most copies of a value, and of one that all of some other axis's copies read
	for _, set := range slices.Sorted(maps.Keys(l.counts)) { // in one order, so that estimates round alike in every run
		c, copies, lanes, repeats, whole := l.counts[set], 1.0, 1.0, 1.0, true
		for i, a := range around {
			if set&(1<<i) != 0 {
				copies, lanes = copies*a.copies, lanes*a.lanes
			} else if !a.fold {
				repeats, whole = repeats*a.trips, whole && a.copies == 1
			}
		}
		sum.vector, sum.multiply, sum.memory = sum.vector+copies*c.vector, sum.multiply+copies*c.multiply, sum.memory+copies*c.memory
		sum.streamed, sum.carried = sum.streamed+copies*lanes*c.streamed, sum.carried+copies*c.carried
		bytes += copies * lanes * c.streamed / repeats
		registers := copies * max(c.width, 1)
		hot = max(hot, registers)
		if lanes > 1 && !whole {
			shared = max(shared, registers)
		}
	}
	if m.use.distance(s) > 0 {
		sum.memory += sum.streamed / cacheLine
	}

	// The sums that a loop carries may wait in memory for little, but not those that its body is busy with.
	const temporaries, mostConstants, mostPointers, spillCost = 2, 2, 4, 0.15
	spare := float64(m.registers) - hot - shared - temporaries - float64(min(l.constants, mostConstants))
	spilled := 0.0
	if l.dots > 0 || sum.multiply > sum.carried {
		spilled = min(max(sum.carried-spare, 0), sum.carried)
	}
	overhead := (4 + shared) / unroll
	if m.exact { // each copy of an axis without lanes has addresses of its own, for which there are few registers
		pointers := 1.0
		for _, a := range around {
			if a.lanes == 1 {
				pointers *= a.copies
			}
		}
		overhead += (pointers + 2*max(pointers-mostPointers, 0)) / unroll
	}
	chain := float64(l.dots) * floatLatency / float64(sumsOf(s)) / 3 // which the next iterations' chains run beside
	cycles := overlap(
		(sum.vector+sum.memory+overhead)/issueWidth, sum.vector/m.ports, sum.multiply/multiplyPorts, sum.memory/loadPorts,
		sum.streamed/cacheBytes, l.latency, chain,
	)*(1+spillCost*max(-spare, 0)) + spilled*m.spill

	burst := sum.streamed
	for _, inner := range l.inner {
		more := m.loop(s, inner, around)
		cycles, bytes, burst = cycles+more.cycles, bytes+more.bytes, max(burst, more.burst)
	}
	return load{cycles: cycles*own.trips + closing, bytes: bytes * own.trips, burst: burst}
}

func sumsOf(s Schedule) int {
	sums := 1
	for _, split := range s.Axes {
		sums = max(sums, split.Sums)
	}
	return sums
}

// stream returns two shares of the least time that a core takes to read the streamed buffer: what it loses by reading in
// one place only, and what it spends waiting with nothing to compute. The waits end once about 2 KiB are on the way. An
// iteration's own loads count for that, and so does a prefetch, unless it runs off a panel into one that the same step reads.
// More than that gets in the way. A step that is narrower than a panel reads it in passes, of which only the first waits for memory.
func (m *Model) stream(s Schedule, burst float64) (narrow, stalled float64) {
	const enough = 2 << 10
	streams, useful, passes := 1.0, 1.0, 0
	for _, split := range s.Axes {
		if split.Lanes > 1 && m.use.Panel > 0 {
			streams = max(float64(split.Step()/m.use.Panel), streams)
			passes += max(m.use.Panel/split.Step(), 1) - 1
			if float64(max(split.Streams, 1)) < streams {
				useful = 0.25
			}
		}
	}
	asked := streams * float64(m.use.distance(s))
	stalled = 0.3*max(1-(burst+useful*asked)/enough, 0) + 0.08*max((burst+asked)/enough-1, 0)
	return 0.15 / min(streams, 2), stalled + 0.06*float64(passes)
}
