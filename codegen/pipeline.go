package codegen

import (
	"slices"

	"github.com/crown/crown/ir"
)

// A stage is a few iterations of a product, whose operands the workgroup has put in the arena for the matrix unit.
//
// The iterations of the nested folds are numbered as one sequence, and the stages make a software pipeline along it: each
// starts to load the next one's operands, multiplies its own, and only then waits for those loads.
type stage struct {
	*matrixTile
	folds         []*ir.Node // from the sum's own in to the one that the schedule marks
	depth         int        // iterations in a stage
	total, stages ir.Value   // iterations and stages in the product
	panels        [2]*panel
	varies        func(*ir.Node) bool // within a stage

	// The arena has so many sets of the panels' lines, and then two of their scalars, which outlast their stage.
	sets, lineBytes, scalarBytes int

	number, iteration ir.Value // that the matrix unit is at
}

// A panel has one side's operands for a stage.
type panel struct {
	side
	factors []*ir.Node // of an iteration's products: floats, or words of bytes
	elem    ir.Elem
	direct  bool // they lie in the description's scratch already
	masked  bool // it has zeros where the last stage is short

	offset, pitch int // of its lines, which are places unless the element is transposed
	run           int // consecutive iterations that one thread fills

	scalars []*ir.Node       // what multiplies or starts the products
	cells   map[*ir.Node]int // their offsets

	shrinks map[ir.Value]ir.Value // the scale of each place that this thread fills, if the factors have any
}

// linePad keeps the lines of a panel in different banks of shared memory, and aligned. It counts bytes.
const linePad = 16

// size is that of a factor in a line.
func (p *panel) size() int {
	if p.factors[0].Type == ir.Int {
		return 4
	}
	return 2
}

// newStage rounds the schedule's depth up until a line is whole fragments.
func (m *matrixTile) newStage(folds []*ir.Node, factors [2][]*ir.Node, elems [2]ir.Elem) *stage {
	fold := folds[len(folds)-1]
	s := &stage{matrixTile: m, folds: folds, depth: max(m.schedule.Axes[fold.Loop.Axis].Stage, 1), total: m.at(map[*ir.Node]ir.Value{})(folds[0].Args[0])}
	s.varies = dependsOn(m.kernel, is(fold.Loop.Index))
	for _, inner := range folds[1:] {
		extent, ok := inner.Args[0].Const()
		if !ok {
			m.r.Failf("axis %s feeds the matrix unit from inside another fold, so its extent must be a constant", inner.Loop.Axis)
		}
		s.total = s.total.Mul(extent)
	}
	if total, ok := s.total.Node.Const(); ok {
		s.depth = min(s.depth, total)
	}
	for i := range s.panels {
		s.panels[i] = &panel{side: m.sides[i], factors: factors[i], elem: elems[i], cells: map[*ir.Node]int{}}
	}
	bytes := len(factors[0]) * s.panels[0].size()
	for s.depth*bytes%(m.shape.K*elems[0].Size()) != 0 || s.depth*bytes%linePad != 0 {
		s.depth++
	}
	for _, p := range s.panels { // A thread takes one run, of whole wide stores, unless there are more places than threads.
		for p.run = 1; p.run < s.depth && (s.depth%p.run != 0 || p.run*bytes%linePad != 0 || p.width*s.depth/p.run > s.size); {
			p.run++
		}
	}
	s.stages, s.sets = s.total.Add(s.depth-1).Div(s.depth), 1
	if m.schedule.Axes[fold.Loop.Axis].Double && !s.lone() {
		s.sets = 2
	}
	return s
}

func (s *stage) fold() *ir.Loop { return s.folds[len(s.folds)-1].Loop }
func (s *stage) whole() bool    { return s.total.Node.Affine().MultipleOf(s.depth) }

func (s *stage) lone() bool {
	stages, ok := s.stages.Node.Const()
	return ok && stages == 1
}

// layOut gives the panels their places in the arena.
func (s *stage) layOut() {
	for _, p := range s.panels {
		if p.direct {
			continue
		}
		if slices.ContainsFunc(slices.Concat(p.factors, p.scalars), s.foreign(p.spread)) {
			s.r.Failf("axis %s has a factor that does not follow from the inputs and one axis alone", s.fold().Axis)
		}
		bytes := len(p.factors) * p.size()
		lines, length := p.width, s.depth*bytes
		if p.elem == ir.F16AT {
			lines, length = s.depth, 2*p.width
		}
		p.offset, p.pitch = s.lineBytes, length+linePad
		s.lineBytes += lines * p.pitch
		for _, n := range p.scalars {
			p.cells[n] = s.scalarBytes
			s.scalarBytes += 4 * p.width * s.copiesOf(n)
		}
	}
}

// copiesOf is how many values a scalar has in a stage, for one place.
func (s *stage) copiesOf(n *ir.Node) int {
	if s.varies(n) {
		return s.depth
	}
	return 1
}

// lineAt is where a line of a stage's panel starts.
func (s *stage) lineAt(p *panel, number, line ir.Value) ir.Value {
	return number.Rem(s.sets).Mul(s.lineBytes).Add(line.Mul(p.pitch)).Add(p.offset)
}

// scalarAt is where a stage has a scalar.
func (s *stage) scalarAt(p *panel, n *ir.Node, number, iteration, place ir.Value) ir.Value {
	offset, ok := p.cells[n]
	if !ok || number.Node == nil {
		s.r.Failf("the matrix unit needs %v before axis %s has staged it", n, s.fold().Axis)
	}
	if s.copiesOf(n) > 1 {
		place = place.Add(iteration.Mul(p.width))
	}
	return number.Rem(2).Mul(s.scalarBytes).Add(place.Mul(4)).Add(s.sets*s.lineBytes + offset)
}

// indexes gives the folds' indexes in one of the product's iterations, and a side's index.
func (s *stage) indexes(p *panel, index, iteration ir.Value) map[*ir.Node]ir.Value {
	made := map[*ir.Node]ir.Value{p.loop.Index: index}
	for _, fold := range slices.Backward(s.folds[1:]) {
		extent, _ := fold.Args[0].Const()
		made[fold.Loop.Index], iteration = iteration.Rem(extent), iteration.Div(extent)
	}
	made[s.folds[0].Loop.Index] = iteration
	return made
}

// prime fills the first stage, if there is one.
func (s *stage) prime() {
	s.claim(s.r, s.sets*s.lineBytes+2*s.scalarBytes)
	s.r.Fold(s.fold().Axis, s.total.Min(1), nil, func(ir.Value, []ir.Value) []ir.Value {
		s.put(s.post(s.fetch(s.r.Int(0), s.r.Int(0))))
		return nil
	})
}

// step multiplies a stage, and fills the next. After the last it fills that one again, which costs less than a branch.
func (s *stage) step(number ir.Value, multiply func()) {
	s.barrier(s.r)
	s.number = number
	if s.lone() {
		multiply()
	} else {
		next := s.fetch(number.Add(1).Min(s.stages.Sub(1)), number.Add(1))
		if s.sets > 1 {
			next = s.post(next)
		}
		multiply()
		if s.sets == 1 {
			s.barrier(s.r)
		}
		s.put(next)
	}
	s.pending = append(s.pending, access{s.arena, true})
}

// loop is a fold over stages. If it may be empty, none of its barriers is sure to have been passed.
func (s *stage) loop(n *ir.Node, extent ir.Value, start []ir.Value, body func(i ir.Value, carried []ir.Value) []ir.Value) []ir.Value {
	pending := slices.Clone(s.pending)
	results := s.r.Fold(n.Loop.Axis, extent, start, body)
	if extent.Node.Range.Min < 1 {
		s.pending = append(s.pending, pending...)
	}
	return results
}

// operand loads a fragment of factors, from so many bytes along its lines.
func (s *stage) operand(which int, f fragment, bytes ir.Value) ir.Value {
	p := s.panels[which]
	load, line := ir.Node{Op: ir.OpLoad, Buffer: s.arena, Elem: p.elem, Stride: int32(p.pitch)}, p.line(f.along[which])
	switch {
	case p.direct:
		load.Buffer = p.factors[0].Buffer
		return s.r.Emit(load, s.at(s.indexes(p, line, s.r.Int(0)))(p.factors[0].Args[0]).Add(s.number.Mul(2*s.depth)).Add(bytes))
	case p.elem == ir.F16AT:
		return s.r.Emit(load, s.lineAt(p, s.number, bytes.Div(2)).Add(line.Mul(2)))
	}
	return s.r.Emit(load, s.lineAt(p, s.number, line).Add(bytes))
}
