package gpu

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Space is the variants of one kernel that a device may be given for a class of calls.
type Space struct {
	families []family // of every class
	class    abi.Classes
	target   Target
	cost     func(codegen.Schedule) float64
}

// leastRows is the fewest in a workgroup, but for CUDA, whose grids are longer.
const leastRows = 8

// A family is the schedules that share a base's structure.
type family struct {
	*codegen.Space
	base Entry
}

// Space returns the space of an entry's kernel. The class is [abi.Any] for a kernel that serves any number of tokens.
func (t Target) Space(e Entry, class abi.Classes) (*Space, error) {
	return t.SpaceAt(e, class, Shape{})
}

// SpaceAt is [Target.Space] with the likeliest variants for one shape first.
func (t Target) SpaceAt(e Entry, class abi.Classes, shape Shape) (*Space, error) {
	description, err := e.Kernel.IR()
	if err != nil {
		return nil, err
	}
	bases, sp := []Entry{e}, &Space{class: class, target: t}
	if e.Kernel.Name == "MatMul" {
		bases = t.Plans(e.Kernel)
	}
	if plans := t.expertPlans(e.Kernel); plans != nil {
		bases = plans
	}
	if e.Kernel.Stages != nil {
		bases = t.fused(e.Kernel)
	}
	for _, base := range bases {
		sp.families = append(sp.families, t.family(description, base))
	}
	sp.cost = codegen.GPUCost(description, t.GPU, t.Prices(), typical(e.Kernel, class, shape))
	return sp, nil
}

func (t Target) family(description *ir.Kernel, base Entry) family {
	f := family{codegen.GPUSpaceOf(description, base.Schedule, t.GPU), base}
	if slices.Contains(description.Axes, "block") && base.Schedule.Axes["row"].Tile > 0 {
		f.addRows(cmp.Or(map[Language]int{PTX: leastRows / 2}[t.Language], leastRows))
	}
	if base.Kernel.Stages != nil { // its plan names its threads
		f.Choices = slices.DeleteFunc(f.Choices, func(c codegen.Choice) bool { return c.Role == codegen.Lanes })
	}
	if base.Kernel.Name == "AttendPrompt" { // whose tiles are its description's
		f.Choices = slices.DeleteFunc(f.Choices, func(c codegen.Choice) bool { return c.Role == codegen.Lanes || c.Role == codegen.Tile })
	}
	return f
}

// addRows adds what a matmul's caller knows. A repacked matrix is whole panels, so the last tile of adjacent rows has rows to
// read. A matrix may have so many rows that too short a step would pass the limit of a grid.
func (f family) addRows(least int) {
	f.Add("row", codegen.Adjacent, 0, 1)
	if structure(f.Base)[2] { // its plan names its tokens
		f.Choices = slices.DeleteFunc(f.Choices, func(c codegen.Choice) bool { return c.Subject == "token" })
	}
	fits := f.Fits
	f.Fits = func(s codegen.Schedule) error {
		if rows := s.Axes["row"].Step(); rows < least {
			return fmt.Errorf("a workgroup takes %d rows, and the least is %d", rows, least)
		}
		return fits(s)
	}
}

// Prices are guesses. A driver that runs on the CPU makes a vector of neighbouring threads, loads for them one by one,
// and switches coroutines at a barrier.
func (t Target) Prices() codegen.Prices {
	if t.Software {
		return codegen.Prices{Load: 24, Broadcast: 2, Scratch: 24, Barrier: 100, Thread: 100, Crowding: 0.25, Width: 64}
	}
	return codegen.Prices{Load: 4, Broadcast: 2, Scratch: 2, Barrier: 20, Thread: 20, Crowding: 1, Width: 1 << 14}
}

// typical describes the executor's calls of a kernel, for a model of a common size.
func typical(k *kernels.Kernel, class abi.Classes, shape Shape) codegen.Use {
	const width, heads = 2048, 8
	tokens := cmp.Or(shape.Tokens, map[abi.Classes]int{abi.One: 1, abi.Few: usualTokens}[class], 128)
	sizes := map[string]int{
		"tokens": tokens, "rows": tokens, "tiles": tokens, "span_count": tokens / max(k.Heads.Span, 1),
		"heads": heads, "used": heads, "experts": heads * heads, "width": width, "chunks": width / kernels.Chunk,
	}
	rows, columns := cmp.Or(shape.Rows, width/2+64), cmp.Or(shape.Columns, width) // few matrices are a multiple of a long step
	if k.Weights.Weights > 0 {
		sizes["rows"], sizes["blocks"] = rows, columns/k.Weights.Weights
	}
	for i, f := range k.Joint {
		sizes[fmt.Sprint("chunks", i)], sizes[fmt.Sprint("blocks", i)] = rows/len(k.Joint)/kernels.Chunk, columns/f.Weights
	}
	if len(k.AxesAmong("head")) > 0 {
		sizes["chunks"] = 2
	}
	return codegen.Use{Sizes: sizes}
}

func (sp *Space) serves(e Entry) bool { return e.Races == 0 || e.Races&sp.class != 0 }

// Entry returns the variant that has a schedule, or says why that is not in the space. Where families overlap, the first
// gives the name.
func (sp *Space) Entry(s codegen.Schedule) (Entry, error) {
	var refusal error
	for _, f := range sp.families {
		err := f.Check(s)
		if err == nil && sp.serves(f.base) {
			return f.entry(s), nil
		}
		if err == nil {
			refusal = fmt.Errorf("its plan %s is for other numbers of tokens", f.base.Plan)
			break
		}
		if sp.serves(f.base) && (refusal == nil || structure(f.Base) == structure(s)) {
			refusal = err
		}
	}
	return Entry{}, fmt.Errorf("the schedule does not suit %v: %w", sp.families[0].base.Kernel, refusal)
}

// structure tells most families apart, so that a refusal can be the nearest one's.
func structure(s codegen.Schedule) (has [4]bool) {
	for _, split := range s.Axes {
		has = [4]bool{has[0] || split.Dequantize, has[1] || split.Stage > 1, has[2] || split.Matrix, has[3] || split.Floats}
	}
	return has
}

func (f family) entry(s codegen.Schedule) Entry {
	e := f.base
	if e.Tag = f.Tag(s, f.Base); e.Tag != "" {
		e.Schedule, e.Default = s, 0
	}
	return e
}

// Plain is the first family's base without its tiles and unrolling, as far as the space allows.
func (sp *Space) Plain() Entry {
	f := sp.families[slices.IndexFunc(sp.families, func(f family) bool { return sp.serves(f.base) })]
	e := f.base
	for _, c := range slices.Backward(f.Choices) { // a tile cannot go while it is adjacent
		if other, err := sp.Entry(e.Schedule.With(c.Subject, c.Role, c.Values[0])); err == nil && c.Role != codegen.Lanes {
			e = other
		}
	}
	return e
}

// Starts returns each family's base, and the best that the cost model reaches from that. The likeliest come first.
func (sp *Space) Starts() (all []Entry) {
	for _, f := range sp.families {
		if !sp.serves(f.base) {
			continue
		}
		ends := []Entry{sp.descend(f.base)}
		if e, err := sp.Entry(f.narrow(max(sp.target.Subgroup, leastRows))); err == nil {
			ends = append(ends, sp.descend(e))
		}
		all = append(all, f.base, sp.byCost(ends)[0])
	}
	const hopeless = 1.5 // but only on the CPU, where the prices have been tried and each candidate takes seconds
	all = sp.byCost(all)
	limit := hopeless * sp.cost(all[0].Schedule)
	return slices.DeleteFunc(all, func(e Entry) bool { return sp.target.Software && sp.cost(e.Schedule) > limit })
}

// narrow cuts the base's workgroup down to so many threads. No single step leads there if several loops fill it in turn.
func (f family) narrow(threads int) codegen.Schedule {
	s := f.Base
	for _, c := range f.Choices {
		switch {
		case c.Role != codegen.Lanes:
		case s.Get(c.Subject, c.Role) >= quant.PanelRows:
			s = s.With(c.Subject, c.Role, threads)
		default:
			s = s.With(c.Subject, c.Role, 1)
		}
	}
	return s
}

// descend follows the cost model for as long as a step gains enough to be worth its code.
func (sp *Space) descend(e Entry) Entry {
	const worthwhile = 0.97
	for next := sp.Neighbours(e); len(next) > 0 && sp.cost(next[0].Schedule) < worthwhile*sp.cost(e.Schedule); next = sp.Neighbours(e) {
		e = next[0]
	}
	return e
}

// Neighbours returns the variants that differ from one in a single choice, the likeliest first.
func (sp *Space) Neighbours(e Entry) (all []Entry) {
	for _, f := range sp.families {
		if f.base.Plan != e.Plan {
			continue
		}
		for _, s := range f.Neighbours(e.Schedule) {
			if other, err := sp.Entry(s); err == nil {
				all = append(all, other)
			}
		}
	}
	return sp.byCost(all)
}

// byCost also drops repeats.
func (sp *Space) byCost(all []Entry) []Entry {
	costs := map[[2]string]float64{}
	key := func(e Entry) [2]string { return [2]string{e.Plan, e.Tag} }
	all = slices.DeleteFunc(all, func(e Entry) bool {
		_, repeated := costs[key(e)]
		costs[key(e)] = sp.cost(e.Schedule)
		return repeated
	})
	slices.SortStableFunc(all, func(a, b Entry) int { return cmp.Compare(costs[key(a)], costs[key(b)]) })
	return all
}
