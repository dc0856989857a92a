package runtime

import (
	"errors"
	"fmt"
	"slices"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/runtime/internal/graph"
)

// split is a model on several devices, whose stages run one after another.
type split struct {
	graph.Executor        // the last part's, which makes the logits
	parts          []part // in the order of their layers
	stages         []stage
	twins          []twin
	depth          int // that a shortened pass stops at on each device
}

// A part is one device's share of a model.
type part struct {
	graph.Executor
	name string // as --device spells it
}

type stage struct {
	graph.Stage
	part
	output func(graph.Tensor, int) []float32 // the part's, bound once so that a pass allocates nothing
}

// newSplit takes the parts by their devices' numbers.
func newSplit(parts map[int]part, order []graph.Stage) *split {
	s := &split{Executor: parts[order[len(order)-1].Device].Executor}
	if host, ok := parts[graph.Host]; ok {
		s.parts = []part{host}
	}
	for _, at := range order {
		p := parts[at.Device]
		s.stages = append(s.stages, stage{at, p, p.Output})
		if !slices.Contains(s.parts, p) {
			s.parts = append(s.parts, p)
		}
	}
	s.twins = pairTwins(s.Tables())
	return s
}

func (s *split) Forward(b *graph.Batch) error {
	defer func() { b.Stage, b.Input = 0, nil }()
	for i := range s.twins {
		s.twins[i].follow()
	}
	for _, stage := range s.stages {
		if s.depth > 0 && stage.Depth >= s.depth {
			continue
		}
		b.Stage = stage.Index
		if err := stage.Forward(b); err != nil {
			return fmt.Errorf("%s: %w", stage.name, err)
		}
		b.Input = stage.output
	}
	return nil
}

// Shorten leaves the first layers of each device, so that all of their tunables still count. What a device is then handed is
// stale, but never the choice of experts: their stage is skipped with its router's.
func (s *split) Shorten(layers int) {
	s.depth = layers
	for _, p := range s.parts {
		p.Shorten(layers)
	}
}

func (s *split) CopyState(from, to int32) {
	for _, p := range s.parts {
		p.CopyState(from, to)
	}
}

func (s *split) ElementBytes(a graph.Area) (n int) {
	for _, p := range s.parts {
		n += p.ElementBytes(a)
	}
	return n
}

func (s *split) Arithmetic() (all string) {
	for _, p := range s.parts {
		all += p.Arithmetic()
	}
	return all
}

func (s *split) Transfer(t graph.Transfer) error {
	t.Data = slices.Clone(t.Data)
	for _, p := range s.parts {
		if err := p.Transfer(t); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		n := p.ElementBytes(t.Area)
		for i := range t.Data {
			t.Data[i] = t.Data[i][n:]
		}
	}
	return nil
}

func (s *split) Close() (err error) {
	for _, p := range s.parts {
		err = errors.Join(err, p.Close())
	}
	return err
}

func (s *split) Tables() (all []*dispatch.Table) {
	for _, p := range s.parts {
		all = append(all, p.Tables()...)
	}
	return all
}

func (s *split) of(t *dispatch.Tunable) part {
	return s.parts[slices.IndexFunc(s.parts, func(p part) bool { return slices.Contains(p.Tables(), t.Table) })]
}

func (s *split) Dispatches(t *dispatch.Tunable) int { return s.of(t).Dispatches(t) }

func (s *split) Repeat(t *dispatch.Tunable, n int) (dispatch.Cost, error) {
	return s.of(t).Repeat(t, n)
}

func (s *split) Profile(on bool) (all dispatch.Costs) {
	for _, p := range s.parts[:len(s.parts)-1] {
		for _, c := range p.Profile(on) {
			c.Name += " (" + p.name + ")"
			all = append(all, c)
		}
	}
	return append(all, s.Executor.Profile(on)...)
}
