package gpuplan

import (
	"maps"
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir"
)

// derive makes the space. Its base has the grid, and one thread for each workgroup. An axis may have lanes, a tile or another
// place in the nest wherever the passes take that, so their rules are not restated here.
func (sp *Space) derive() *codegen.Space {
	var plain codegen.Schedule
	grid := gridOf(sp.kernel)
	for _, n := range grid {
		plain = plain.With(n.Loop.Axis, codegen.Grid, 1)
	}
	takes := func(axis string, role codegen.Role) int { // A count of 1 opens the role to the search.
		if sp.compiles(plain.With(axis, role, 2)) {
			return 1
		}
		return 0
	}
	base := codegen.Schedule{Axes: map[string]codegen.Split{}}
	for n := range ir.Walk(sp.kernel.Body) {
		if n.Op != ir.OpLoop {
			continue
		}
		axis := n.Loop.Axis
		if _, done := base.Axes[axis]; !done {
			split := codegen.Split{Grid: plain.Axes[axis].Grid, Lanes: takes(axis, codegen.Lanes)}
			if split.Grid { // elsewhere the copies of a tile would share nothing that a loop does not
				split.Tile = takes(axis, codegen.Tile)
			}
			if n == contraction(grid) {
				split.Stage = takes(axis, codegen.Stage)
			}
			base.Axes[axis] = split
		}
	}
	gpu := sp.target.GPU
	if len(grid) > 0 { // Larger workgroups have few registers for each thread, which the cost model does not know.
		gpu.Threads = min(gpu.Threads, 256)
	}
	choices := codegen.GPUSpaceOf(sp.kernel, base, gpu)
	// The outer axis's lanes are neighbours, while it is the inner one that is usually contiguous.
	if len(grid) > 1 && takes(grid[len(grid)-2].Loop.Axis, codegen.Inner) == 1 {
		choices.Add(grid[len(grid)-2].Loop.Axis, codegen.Inner, 1)
	}
	return choices
}

// gridOf returns the outermost loops whose iterations can be workgroups. Each workgroup repeats what lies beside such a
// loop, which must therefore be cheap, and must not touch memory that is written.
func gridOf(k *ir.Kernel) (grid []*ir.Node) {
	named := map[string]int{}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop {
			named[n.Loop.Axis]++
		}
	}
	for body := k.Body; len(grid) < 3; body = grid[len(grid)-1].Loop.Body {
		acting := slices.DeleteFunc(slices.Clone(body), func(n *ir.Node) bool {
			return n.Op != ir.OpLoop && (n.Buffer == nil || n.Buffer.Access == ir.Input)
		})
		if len(acting) != 1 || acting[0].Op != ir.OpLoop {
			break
		}
		n := acting[0]
		if n.Loop.Kind != ir.Parallel || !n.Args[0].KnownToCaller() || named[n.Loop.Axis] > 1 {
			break
		}
		grid = append(grid, n)
	}
	return grid
}

// contraction returns the one fold inside two or more axes of a grid, if it has no loop in it, or nil.
func contraction(grid []*ir.Node) *ir.Node {
	if len(grid) < 2 {
		return nil
	}
	loops := slices.DeleteFunc(slices.Collect(ir.Walk(grid[len(grid)-1].Loop.Body)), func(n *ir.Node) bool { return n.Op != ir.OpLoop })
	if len(loops) != 1 || loops[0].Loop.Kind != ir.Fold {
		return nil
	}
	return loops[0]
}

// seeds returns schedules to descend from: a wide and a narrow workgroup along each axis, and the shared tile of a contraction.
// Some may lie outside the space.
func (sp *Space) seeds() (all []codegen.Schedule) {
	const wide = 128 // threads, which every device has
	base := sp.choices.Base
	atMost := func(s codegen.Schedule, axis string, role codegen.Role, n int) codegen.Schedule {
		for _, c := range sp.choices.Choices {
			if c.Subject == axis && c.Role == role {
				above, _ := slices.BinarySearch(c.Values, n+1)
				return s.With(axis, role, c.Values[max(above-1, 0)])
			}
		}
		return s
	}
	orders, grid := []codegen.Schedule{base}, gridOf(sp.kernel)
	if len(grid) > 1 {
		orders = append(orders, atMost(base, grid[len(grid)-2].Loop.Axis, codegen.Inner, 1))
	}
	for _, s := range orders {
		for _, axis := range slices.Sorted(maps.Keys(base.Axes)) {
			all = append(all, atMost(s, axis, codegen.Lanes, wide), atMost(s, axis, codegen.Lanes, sp.subgroup()))
		}
		if fold := contraction(grid); fold != nil {
			rows, columns := grid[len(grid)-2].Loop.Axis, grid[len(grid)-1].Loop.Axis
			s = atMost(atMost(s, rows, codegen.Lanes, wide/16), columns, codegen.Lanes, 16)
			s = atMost(atMost(s, rows, codegen.Tile, 4), columns, codegen.Tile, 4)
			all = append(all, s, atMost(s, fold.Loop.Axis, codegen.Stage, 16))
		}
	}
	return all
}
