package runtime

import (
	"errors"
	"slices"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/runtime/internal/graph"
)

// split is a model whose first layers are on one device, and whose others and logits are on a second.
type split struct {
	graph.Executor // the second
	first          graph.Executor
	handOver       func(token int) []float32
}

func (s split) Forward(b *graph.Batch) error {
	if err := s.first.Forward(b); err != nil {
		return err
	}
	b.Input = s.handOver
	return s.Executor.Forward(b)
}

func (s split) CopyState(from, to int32) {
	s.first.CopyState(from, to)
	s.Executor.CopyState(from, to)
}

func (s split) ElementBytes(a graph.Area) int {
	return s.first.ElementBytes(a) + s.Executor.ElementBytes(a)
}
func (s split) Arithmetic() string { return s.first.Arithmetic() + s.Executor.Arithmetic() }

func (s split) Transfer(t graph.Transfer) error {
	rest, n := t, s.first.ElementBytes(t.Area)
	rest.Data = nil
	for _, data := range t.Data {
		rest.Data = append(rest.Data, data[n:])
	}
	return errors.Join(s.first.Transfer(t), s.Executor.Transfer(rest))
}

func (s split) Close() error { return errors.Join(s.first.Close(), s.Executor.Close()) }

func (s split) Tables() []*dispatch.Table { return append(s.first.Tables(), s.Executor.Tables()...) }

func (s split) of(t *dispatch.Tunable) graph.Executor {
	if slices.Contains(s.first.Tables(), t.Table) {
		return s.first
	}
	return s.Executor
}

func (s split) Dispatches(t *dispatch.Tunable) int { return s.of(t).Dispatches(t) }

func (s split) Repeat(t *dispatch.Tunable, n int) (dispatch.Cost, error) { return s.of(t).Repeat(t, n) }

func (s split) Shorten(layers int) { s.first.Shorten(layers) }

func (s split) Profile(on bool) dispatch.Costs {
	costs := s.first.Profile(on)
	for i := range costs {
		costs[i].Name += " (" + s.first.Box().Device + ")"
	}
	return append(costs, s.Executor.Profile(on)...)
}
