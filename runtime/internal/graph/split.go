package graph

import (
	"iter"
	"slices"

	"github.com/crown/crown/ir/kernels"
)

// BeginLayer marks where a layer starts. What comes before the first goes with it, and the output with the last.
func (g *Graph) BeginLayer() { g.layers = append(g.layers, len(g.Ops)) }

// Layers is the number of layers.
func (g *Graph) Layers() int { return len(g.layers) }

// layerOf returns the layer that an op goes with.
func (g *Graph) layerOf(op int) int {
	begun, _ := slices.BinarySearch(g.layers, op+1)
	return max(begun-1, 0)
}

// Splits reports whether the graph can be cut before a layer, which it cannot if a later one reads an earlier one's cache.
func (g *Graph) Splits(layer int) bool {
	before, after := g.Ops[:g.layers[layer]], g.Ops[g.layers[layer]:]
	return !slices.ContainsFunc(after, func(op Op) bool {
		return op.Cache != nil && slices.ContainsFunc(before, func(earlier Op) bool { return earlier.Cache == op.Cache })
	})
}

// Assignment says which device runs each op. Devices are numbered from [Host].
type Assignment struct {
	Layers      []int // each one's device, whose layers are consecutive
	HostExperts int   // the experts of so many first layers are on the host, wherever the rest of those layers is
}

// Host is the CPU's number in an [Assignment].
const Host = 0

// Stage is consecutive ops that one device runs without waiting for another. It starts with an [Input] op for each tensor
// that the stage before hands over, and ends with an [Output] op for each that the next takes.
type Stage struct {
	Device int
	Index  int // among its device's stages
	Depth  int // how many layers before the one that it starts in are on the same device as that
}

// EveryStage is the [Batch.Stage] of a batch that is planned and not run.
const EveryStage = -1

// Partition returns one graph for each device that has ops, and the order in which their stages run.
func (g *Graph) Partition(a Assignment) (parts map[int]*Graph, order []Stage) {
	c := cutter{holders: make([][]int, len(g.Shapes))}
	inExperts := false
	for i, op := range g.Ops {
		layer := g.layerOf(i)
		device := a.Layers[layer]
		depth := layer - slices.Index(a.Layers, device)
		inExperts = inExperts || op.Kind == ProjectExperts
		if inExperts && layer < a.HostExperts {
			device = Host
		}
		inExperts = inExperts && op.Kernel != kernels.CombineExperts
		c.add(op, device, depth)
	}
	parts, counts := map[int]*Graph{}, map[int]int{}
	for i, s := range c.stages {
		if parts[s.Device] == nil {
			parts[s.Device] = &Graph{Shapes: g.Shapes}
		}
		part := parts[s.Device]
		part.Ops, part.Logits = append(part.Ops, c.ops(i)...), g.Logits
		if i+1 < len(c.stages) { // it has no result, and any tensor of its own can stand for one
			part.Logits = part.Ops[len(part.Ops)-1].In[0]
		}
		s.Index = counts[s.Device]
		counts[s.Device]++
		order = append(order, s.Stage)
	}
	return parts, order
}

// A cutter deals ops out to stages, and finds the tensors that cross between those.
type cutter struct {
	stages  []cut
	holders [][]int // for each tensor, the devices that have its latest values
}

type cut struct {
	Stage
	inputs []Tensor
	ops    []Op
}

func (c *cutter) add(op Op, device, depth int) {
	if n := len(c.stages); n == 0 || c.stages[n-1].Device != device {
		c.stages = append(c.stages, cut{Stage: Stage{Device: device, Depth: depth}})
	}
	last := len(c.stages) - 1
	for _, t := range op.In {
		c.fetch(t, last)
	}
	for _, t := range op.writes() {
		c.holders[t] = []int{device}
	}
	c.stages[last].ops = append(c.stages[last].ops, op)
}

// fetch brings a tensor to a stage, through all stages since the last one whose device has it.
func (c *cutter) fetch(t Tensor, stage int) {
	if s := &c.stages[stage]; !slices.Contains(c.holders[t], s.Device) {
		c.fetch(t, stage-1)
		s.inputs, c.holders[t] = append(s.inputs, t), append(c.holders[t], s.Device)
	}
}

// ops returns a stage's, with its handovers. Inputs come in the order in which they were made, so that a buffer of
// experts' numbers holds those in every layer: the tuner repeats an op on what the last layer has left.
func (c *cutter) ops(stage int) (ops []Op) {
	for _, t := range slices.Sorted(slices.Values(c.stages[stage].inputs)) {
		ops = append(ops, Op{Kind: Input, Out: []Tensor{t}})
	}
	ops = append(ops, c.stages[stage].ops...)
	if stage+1 < len(c.stages) {
		for _, t := range c.stages[stage+1].inputs {
			ops = append(ops, Op{Kind: Output, In: []Tensor{t}})
		}
	}
	return ops
}

// Staged yields each op with the index of its stage. A graph that is not split has one.
func (p *Plan) Staged() iter.Seq2[int, Op] {
	return func(yield func(int, Op) bool) {
		stage := 0
		for i, op := range p.Ops {
			if i > 0 && p.Ops[i-1].Kind == Output && op.Kind != Output {
				stage++
			}
			if !yield(stage, op) {
				return
			}
		}
	}
}

// HasResult reports whether the plan makes the model's result, which of a split graph's parts only the last does.
func (p *Plan) HasResult() bool { return p.Ops[len(p.Ops)-1].Kind != Output }
