// Package plan finds a CPU's schedules for a description that comes with none.
package plan

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
)

// Space is all the schedules that a search may try for a description on an instruction set.
type Space struct {
	kernel *ir.Kernel
	isa    emit.ISA
	kinds  []kind
}

// A kind is the schedules that give the lanes to the same axes.
type kind struct {
	*codegen.Space
	model *codegen.Model
}

// typicalSize is long enough to hide what a loop costs to start, and favours no tile.
const typicalSize = 16 * 3 * 5 * 4

// typicalSizes guesses at a call. A size that an extent subtracts is a window's or a margin's, and so is small.
func typicalSizes(k *ir.Kernel) map[string]int {
	const window = 7
	sizes := map[string]int{}
	for _, p := range k.Params {
		sizes[p.Name] = typicalSize
	}
	for n := range ir.Walk(k.Body) {
		if n.Op != ir.OpLoop {
			continue
		}
		for _, term := range n.Args[0].Affine().Terms {
			if term.Factor < 0 && term.Node.Op == ir.OpParam {
				sizes[k.Params[term.Node.Imm].Name] = window
			}
		}
	}
	return sizes
}

// For derives the space. Sizes are those of a typical call, by name, and may lack some or all.
func For(k *ir.Kernel, isa emit.ISA, sizes map[string]int) (*Space, error) {
	use := codegen.Use{Sizes: typicalSizes(k)}
	maps.Copy(use.Sizes, sizes)
	isa.Target.Exact = true
	sp, registers := &Space{kernel: k, isa: isa}, cmp.Or(isa.Registers, portableRegisters)
	for i, base := range codegen.Bases(k, isa.Target) {
		model, err := codegen.NewModel(k, base, isa.Target, registers, use)
		if err == nil {
			sp.kinds = append(sp.kinds, kind{codegen.SpaceOf(k, base, isa.Target, registers, use), model})
		} else if i == 0 {
			return nil, err
		}
	}
	return sp, nil
}

// portableRegisters is about what Go's compiler has to spare.
const portableRegisters = 8

type rated struct {
	codegen.Schedule
	cost float64
}

func byCost(a, b rated) int {
	return cmp.Or(cmp.Compare(a.cost, b.cost), cmp.Compare(a.String(), b.String()))
}

func schedules(all []rated) (list []codegen.Schedule) {
	for _, r := range slices.SortedFunc(slices.Values(all), byCost) {
		list = append(list, r.Schedule)
	}
	return list
}

// rate charges a little for each choice, and for each doubling of the code. What the model cannot tell apart is then left plain.
func (sp *Space) rate(k kind, s codegen.Schedule) rated {
	const perDoubling, perChoice = 0.012, 0.001
	surcharge := perDoubling * math.Log2(float64(s.Size(sp.kernel)))
	for _, c := range k.Choices {
		if s.Get(c.Subject, c.Role) != k.Base.Get(c.Subject, c.Role) {
			surcharge += perChoice
		}
	}
	return rated{s, k.model.Cost(s) * math.Exp(surcharge)}
}

// explore rates a kind's schedules best first, along the choices that the model knows of, and returns the cheapest few.
func (sp *Space) explore(k kind) []rated {
	const steps, kept = 48, 4
	open, seen := []rated{sp.rate(k, k.Base)}, map[string]bool{k.Base.String(): true}
	var closed []rated
	for len(open) > 0 && len(closed) < steps {
		best := open[0]
		open, closed = open[1:], append(closed, best)
		for _, s := range k.Neighbours(best.Schedule) {
			if text := s.String(); !seen[text] && k.model.Cost(s) != k.model.Cost(best.Schedule) {
				seen[text], open = true, append(open, sp.rate(k, s))
			}
		}
		slices.SortStableFunc(open, func(a, b rated) int { return cmp.Compare(a.cost, b.cost) })
	}
	return slices.SortedFunc(slices.Values(closed), byCost)[:min(kept, len(closed))]
}

// Starts returns the cost model's best of each kind, the likeliest first.
func (sp *Space) Starts() []codegen.Schedule {
	var best []rated
	for _, k := range sp.kinds {
		best = append(best, sp.explore(k)[0])
	}
	return schedules(best)
}

// Choose returns the cost model's best among the schedules that compile.
func (sp *Space) Choose() (codegen.Schedule, error) {
	var all []rated
	for _, k := range sp.kinds {
		all = append(append(all, sp.explore(k)...), sp.rate(k, k.Base))
	}
	var err error
	for _, s := range schedules(all) {
		if err = sp.compiles(s); err == nil {
			return s, nil
		}
	}
	return codegen.Schedule{}, err
}

func (sp *Space) compiles(s codegen.Schedule) error {
	program, err := codegen.Lower(sp.kernel, s, sp.isa.Target, nil)
	if err == nil {
		_, err = sp.isa.Emit("trial", program)
	}
	return err
}

// Neighbours returns the schedules that differ from s in one choice, the likeliest first. Some may not compile.
func (sp *Space) Neighbours(s codegen.Schedule) []codegen.Schedule {
	var all []rated
	if k, err := sp.kindOf(s); err == nil {
		for _, other := range k.Neighbours(s) {
			all = append(all, sp.rate(k, other))
		}
	}
	return schedules(all)
}

// Check says why a schedule is not in the space, if it is not. One that is compiles in a moment.
func (sp *Space) Check(s codegen.Schedule) error {
	_, err := sp.kindOf(s)
	return err
}

func (sp *Space) kindOf(s codegen.Schedule) (kind, error) {
	for _, k := range sp.kinds {
		if !slices.ContainsFunc(sp.kernel.Axes, func(axis string) bool { return s.Get(axis, codegen.Lanes) != k.Base.Get(axis, codegen.Lanes) }) {
			return k, k.Check(s)
		}
	}
	return kind{}, errors.New("its lanes are on axes that cannot have them, or leave out one that can")
}

// Unstaged returns the like schedule that needs no workspace.
func Unstaged(s codegen.Schedule) codegen.Schedule {
	for axis := range s.Axes {
		s = s.With(axis, codegen.Stage, 1)
	}
	return s
}
