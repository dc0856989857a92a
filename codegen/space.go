package codegen

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/crown/crown/ir"
)

// Space is the schedules that a search may try: all that differ from a base in some choices.
type Space struct {
	Base    Schedule
	Choices []Choice

	// Fits refuses a combination of choices; nil takes them all. It bounds what a schedule from a file can cost to compile.
	Fits func(Schedule) error
}

// Choice is a role that a search may vary; see [Schedule.Get].
type Choice struct {
	Subject string
	Role    Role
	Values  []int
	Others  []string // subjects that always have the same value
}

func (c Choice) set(s Schedule, n int) Schedule {
	for _, subject := range c.Others {
		s = s.With(subject, c.Role, n)
	}
	return s.With(c.Subject, c.Role, n)
}

// word starts the choice's part in a tag. Unrolling is the commonest, and goes by the bare axis. A space
// has one distance for the buffers that it streams.
func (c Choice) word() string {
	switch c.Role {
	case Unroll:
		return c.Subject
	case Prefetch:
		return string(c.Role)
	}
	return c.Subject + string(c.Role)
}

// Add adds a choice among some values and the base's own, unless that is the only one.
func (sp *Space) Add(subject string, role Role, values ...int) {
	values = slices.Compact(slices.Sorted(slices.Values(append(slices.Clip(values), sp.Base.Get(subject, role)))))
	if len(values) > 1 {
		sp.Choices = append(sp.Choices, Choice{Subject: subject, Role: role, Values: values})
	}
}

// Check says why a schedule is not in the space, if it is not.
func (sp *Space) Check(s Schedule) error {
	nearest := sp.Base
	for _, c := range sp.Choices {
		n := s.Get(c.Subject, c.Role)
		if !slices.Contains(c.Values, n) {
			return fmt.Errorf("%s is %d, and must be one of %v", strings.TrimSpace(c.Subject+" "+string(c.Role)), n, c.Values)
		}
		nearest = c.set(nearest, n)
	}
	if nearest.String() != s.String() {
		return fmt.Errorf("it has a role that the kernel cannot vary, or lacks one that it needs: the nearest schedule is %q", nearest)
	}
	if sp.Fits == nil {
		return nil
	}
	return sp.Fits(s)
}

// Neighbours returns the schedules in the space that differ from one of them in a single choice.
func (sp *Space) Neighbours(s Schedule) (all []Schedule) {
	for _, c := range sp.Choices {
		for _, n := range c.Values {
			if n == s.Get(c.Subject, c.Role) {
				continue
			}
			if other := c.set(s, n); sp.Fits == nil || sp.Fits(other) == nil {
				all = append(all, other)
			}
		}
	}
	return all
}

// Tag spells the choices in which a schedule differs from another, for a variant's name, as in "group2_rowstreams2".
func (sp *Space) Tag(s, from Schedule) string {
	var parts []string
	for _, c := range sp.Choices {
		if n := s.Get(c.Subject, c.Role); n != from.Get(c.Subject, c.Role) {
			parts = append(parts, c.word()+strconv.Itoa(n))
		}
	}
	return strings.Join(parts, "_")
}

// ParseTag is the inverse of [Space.Tag]. The result may yet be outside the space.
func (sp *Space) ParseTag(tag string, from Schedule) (Schedule, bool) {
	for part := range strings.FieldsFuncSeq(tag, func(r rune) bool { return r == '_' }) {
		word := strings.TrimRight(part, "0123456789")
		n, err := strconv.Atoi(part[len(word):])
		i := slices.IndexFunc(sp.Choices, func(c Choice) bool { return c.word() == word })
		if err != nil || i < 0 || !slices.Contains(sp.Choices[i].Values, n) {
			return from, false
		}
		from = sp.Choices[i].set(from, n)
	}
	return from, true
}

// Use is how a CPU's kernel is called, which its description cannot say.
type Use struct {
	// Steps gives the steps that the caller can run, for each axis whose extent it rounds up. Any other axis's step must
	// divide every extent that the description allows.
	Steps map[string][]int

	// Sizes has typical values for the parameters. One that it lacks counts as 1.
	Sizes map[string]int

	// Streamed has the buffers that come from far away, which the kernel reads in turns. They are worth a prefetch.
	Streamed []string
	// Panel is how many iterations of the lanes' axis share each run of their bytes, or 0 if all do.
	Panel int
}

var (
	factors2  = []int{1, 2, 4, 8}
	distances = []int{0, 1 << 10, 2 << 10, 4 << 10}
)

// SpaceOf derives a CPU's space from a description. The base says which axes have the lanes, and the registers bound the tiles.
func SpaceOf(k *ir.Kernel, base Schedule, t Target, registers int, use Use) *Space {
	sp, loops := &Space{Base: base}, loopsOf(k)
	for _, axis := range slices.Sorted(maps.Keys(loops)) {
		if t.Exact {
			sp.addExactAxis(k, loops[axis], t)
		} else {
			sp.addAxis(k, loops[axis], t, use)
		}
	}
	if t.Exact && t.Lanes > 1 {
		sp.addPrefetches(k)
	}
	if len(use.Streamed) > 0 && t.Lanes > 1 { // portable Go has no prefetch
		sp.Choices = append(sp.Choices, Choice{use.Streamed[0], Prefetch, distances, use.Streamed[1:]})
	}
	sp.Fits = func(s Schedule) error {
		const mostNodes = 1 << 17 // of the description, once all is written out; that compiles in a fraction of a second
		for axis, steps := range use.Steps {
			if step := s.Axes[axis].Step(); !slices.Contains(steps, step) {
				return fmt.Errorf("axis %s takes %d at a step, and the runtime can run %v", axis, step, steps)
			}
		}
		switch copies, nodes := s.expansion(k.Body); {
		case copies > registers:
			return fmt.Errorf("its tile has %d values, and there are %d registers", copies, registers)
		case nodes > mostNodes:
			return fmt.Errorf("it writes out %d operations, and the most is %d", nodes, mostNodes)
		}
		return nil
	}
	return sp
}

// addAxis adds the choices that all of an axis's loops allow.
func (sp *Space) addAxis(k *ir.Kernel, loops []*ir.Node, t Target, use Use) {
	axis := loops[0].Loop.Axis
	all := func(test func(*ir.Node) bool) bool { return every(loops, test) }
	lanes := sp.Base.Get(axis, Lanes)
	dividing := slices.DeleteFunc(slices.Clone(factors2), func(factor int) bool {
		return !all(func(n *ir.Node) bool { return n.Args[0].Affine().MultipleOf(factor * lanes) })
	})
	parallel := all(func(n *ir.Node) bool { return n.Loop.Kind == ir.Parallel })
	switch steps, rounded := use.Steps[axis]; {
	case all(func(n *ir.Node) bool { return isIntSum(n.Loop) }):
		if t.Dot == DotQuads && lanes == 1 && !sp.Base.Axes[axis].Matrix {
			sp.Add(axis, Sums, 2, 4)
		}
	case all(func(n *ir.Node) bool { return n.Loop.Kind == ir.Reduce }):
	case rounded:
		var tiles []int
		for _, step := range steps {
			if step%lanes == 0 {
				tiles = append(tiles, step/lanes)
			}
		}
		sp.Add(axis, Tile, tiles...)
		if lanes > 1 && use.Panel > 0 {
			sp.Add(axis, Streams, 2, 4)
		}
	case parallel && lanes > 1:
		sp.Add(axis, Tile, dividing...)
	case lanes == 1:
		sp.Add(axis, Unroll, dividing...)
	}
	if t.Lanes > 1 && all(func(n *ir.Node) bool { return enclosed(k, n) != nil && use.loops(k, n) && use.loops(k, enclosed(k, n)) }) {
		sp.Add(axis, Inner, 1)
	}
}

// distance is how far ahead a schedule fetches the streamed buffers.
func (u Use) distance(s Schedule) int {
	if len(u.Streamed) == 0 {
		return 0
	}
	return s.Prefetch[u.Streamed[0]]
}

// loops reports whether a typical call takes a loop round more than once, whatever its step.
func (u Use) loops(k *ir.Kernel, n *ir.Node) bool {
	return u.extent(k, n) > slices.Max(append([]int{1}, u.Steps[n.Loop.Axis]...))
}

// extent is a loop's in a typical call.
func (u Use) extent(k *ir.Kernel, n *ir.Node) int {
	const unknown = 16 // for one that is read from memory
	if !n.Args[0].KnownToCaller() {
		return unknown
	}
	params := make([]uint32, len(k.Params))
	for i, p := range k.Params {
		params[i] = uint32(max(u.Sizes[p.Name], 1))
	}
	return n.Args[0].In(params)
}

// Size is about how many operations a description has once the schedule has written it out.
func (s Schedule) Size(k *ir.Kernel) int {
	_, nodes := s.expansion(k.Body)
	return nodes
}

// expansion returns the most copies that the schedule's tiles make of anything in a body, and the size of the body once
// they and the unrolling have written it out.
func (s Schedule) expansion(body []*ir.Node) (copies, nodes int) {
	copies, nodes = 1, len(body)
	for _, n := range body {
		if n.Op != ir.OpLoop {
			continue
		}
		split := s.Axes[n.Loop.Axis]
		tile, repeats := max(split.Tile, 1)*max(split.Streams, 1), max(split.Unroll, 1)
		if n.Loop.Kind == ir.Reduce {
			terms, _ := n.Args[0].Const()
			repeats = max(terms/max(split.Lanes, 1), 1)
		}
		if n.Loop.Kind == ir.Fold && (ordered(n) || split.Lanes > 1) && !s.descends(n) {
			repeats = split.registers(n)
		}
		innerCopies, innerNodes := s.expansion(n.Loop.Body)
		copies, nodes = max(copies, tile*innerCopies), nodes+tile*repeats*innerNodes
	}
	return copies, nodes
}
