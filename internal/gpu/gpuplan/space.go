// Package gpuplan finds schedules on a GPU for a description that comes with none, and makes programs of them that take any size.
package gpuplan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/crown/crown/codegen"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/ir"
)

// Space is the schedules of a description on a device. None has a role that loses precision or needs padding.
// It is safe for concurrent use.
type Space struct {
	kernel  *ir.Kernel
	target  catalogue.Target
	choices *codegen.Space
	cost    func(codegen.Schedule) float64
	starts  func() []codegen.Schedule
}

// typicalSize stands for a size that the caller does not know.
const typicalSize = 1 << 10

// For derives a description's space. Sizes are those of a typical call, and may lack any.
func For(k *ir.Kernel, t catalogue.Target, sizes map[string]int) (*Space, error) {
	exact := *k
	exact.Exact = true
	sp := &Space{kernel: &exact, target: t}
	if _, err := sp.Compile(codegen.Schedule{}, nil); err != nil {
		return nil, err
	}
	sp.choices = sp.derive()

	use := codegen.Use{Sizes: map[string]int{}}
	for _, p := range k.Params {
		use.Sizes[p.Name] = typicalSize
	}
	maps.Copy(use.Sizes, sizes)
	gpu, prices := t.GPU, t.Prices()
	gpu.Subgroup, prices.Sector = sp.subgroup(), 1
	sp.cost = codegen.GPUCost(sp.kernel, gpu, prices, use)
	sp.starts = sync.OnceValue(sp.findStarts)
	return sp, nil
}

// subgroup is how many threads run in step, which a device has even if it cannot promise the number.
func (sp *Space) subgroup() int {
	if sp.target.Software {
		return cmp.Or(sp.target.Subgroup, 8)
	}
	return cmp.Or(sp.target.Subgroup, 32)
}

// Choose returns the cost model's best schedule that compiles.
func (sp *Space) Choose() (codegen.Schedule, error) { return sp.starts()[0], nil }

// Starts returns the best schedule of each kind, the likeliest first. They all compile.
func (sp *Space) Starts() []codegen.Schedule { return slices.Clone(sp.starts()) }

// Neighbours returns the schedules that differ from one in a single choice, the likeliest first. Some may fail to compile.
func (sp *Space) Neighbours(s codegen.Schedule) []codegen.Schedule {
	return sp.byCost(sp.choices.Neighbours(s))
}

// Check says why a schedule is not in the space, if it is not.
func (sp *Space) Check(s codegen.Schedule) error {
	if err := sp.choices.Check(s); err != nil {
		return fmt.Errorf("the schedule does not suit %s: %w", sp.kernel.Name, err)
	}
	return nil
}

func (sp *Space) findStarts() []codegen.Schedule {
	const most = 4
	var ends, starts []codegen.Schedule
	for _, seed := range sp.seeds() {
		if sp.choices.Check(seed) == nil {
			ends = append(ends, sp.descend(seed)...)
		}
	}
	seen, kinds := map[string]bool{}, map[string]bool{}
	for _, s := range sp.byCost(ends) {
		if len(starts) < most && !seen[s.String()] && !kinds[kind(s)] && sp.compiles(s) {
			starts, kinds[kind(s)] = append(starts, s), true
		}
		seen[s.String()] = true
	}
	if len(starts) == 0 {
		return []codegen.Schedule{sp.choices.Base}
	}
	return starts
}

// kind tells apart the schedules between which a search would hardly find its way.
func kind(s codegen.Schedule) (text string) {
	for _, axis := range slices.Sorted(maps.Keys(s.Axes)) {
		if split := s.Axes[axis]; split.Lanes > 1 || split.Stage > 1 {
			text += fmt.Sprintln(axis, split.Stage > 1)
		}
	}
	return text
}

// descend follows the cost model for as long as a step gains enough to be worth its code. It returns the whole path, since
// the end may not compile.
func (sp *Space) descend(s codegen.Schedule) []codegen.Schedule {
	const worthwhile = 0.97
	path := []codegen.Schedule{s}
	for next := sp.Neighbours(s); len(next) > 0 && sp.cost(next[0]) < worthwhile*sp.cost(s); next = sp.Neighbours(s) {
		s = next[0]
		path = append(path, s)
	}
	return path
}

func (sp *Space) byCost(all []codegen.Schedule) []codegen.Schedule {
	type priced struct {
		codegen.Schedule
		cost float64
	}
	sorted := make([]priced, len(all))
	for i, s := range all {
		sorted[i] = priced{s, sp.cost(s)}
	}
	slices.SortStableFunc(sorted, func(a, b priced) int { return cmp.Compare(a.cost, b.cost) })
	for i, p := range sorted {
		all[i] = p.Schedule
	}
	return all
}
