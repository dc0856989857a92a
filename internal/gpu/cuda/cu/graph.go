package cu

import (
	"errors"
	"fmt"
	"time"
)

// Graph is steps that one launch runs.
type Graph struct {
	device *Device // nil once it is closed
	exec   graphExec
	events []event // if it is timed: one before the first step, and one after each
	ran    bool    // the last run came to its end
}

// Record makes a graph of steps. A timed one has [Graph.Times], and none of its steps overlap.
func (d *Device) Record(steps []Step, timed bool) (*Graph, error) {
	if len(steps) == 0 {
		return nil, errors.New("there are no steps to record")
	}
	for i, s := range steps {
		if err := s.check(d); err != nil {
			return nil, fmt.Errorf("step %d: %w", i, err)
		}
	}
	g := &Graph{device: d}
	err := d.with(func() error {
		b := builder{Graph: g}
		if err := d.api.GraphCreate(&b.draft, 0); err != nil {
			return err
		}
		defer d.api.GraphDestroy(b.draft) //nolint:errcheck // See Device.free. An instance does not need its graph.
		if err := b.build(steps, timed); err != nil {
			return err
		}
		var exec graphExec
		err := d.api.GraphInstantiateWithFlags(&exec, b.draft, 0)
		if err == nil {
			g.exec = exec
		}
		return err
	})
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

// A builder adds nodes in phases. Each node depends on all of the phase before its own.
type builder struct {
	*Graph
	draft           graph
	before, present []graphNode
}

func (b *builder) build(steps []Step, timed bool) error {
	for i, s := range steps {
		var err error
		switch {
		case timed:
			err = b.stamp()
		case s.Overlap:
		case len(b.present) > 1 && i+1 < len(steps) && steps[i+1].Overlap:
			err = b.join()
		default:
			b.nextPhase()
		}
		if err == nil {
			err = b.step(s)
		}
		if err != nil {
			return fmt.Errorf("step %d: %w", i, err)
		}
	}
	if timed {
		return b.stamp()
	}
	return nil
}

func (b *builder) nextPhase() { b.before, b.present = b.present, nil }

// An adder makes a node that depends on n others.
type adder func(node, after *graphNode, n size) error

func (b *builder) add(create adder) error {
	var node graphNode
	var after *graphNode
	if len(b.before) > 0 {
		after = &b.before[0]
	}
	err := create(&node, after, size(len(b.before)))
	b.present = append(b.present, node)
	return err
}

// between adds a node that is a phase by itself.
func (b *builder) between(create adder) error {
	b.nextPhase()
	defer b.nextPhase()
	return b.add(create)
}

// join lets phases of m and n nodes be ordered by m + n edges, not m × n.
func (b *builder) join() error {
	return b.between(func(node, after *graphNode, n size) error {
		return b.device.api.GraphAddEmptyNode(node, b.draft, after, n)
	})
}

// stamp notes the time at which all that came before has ended.
func (b *builder) stamp() error {
	var e event
	if err := b.device.api.EventCreate(&e, eventDefault); err != nil {
		return err
	}
	b.events = append(b.events, e)
	return b.between(func(node, after *graphNode, n size) error {
		return b.device.api.GraphAddEventRecordNode(node, b.draft, after, n, e)
	})
}

func (b *builder) step(s Step) error {
	return b.add(func(node, after *graphNode, n size) error {
		switch d := b.device; {
		case s.Kernel != nil:
			return d.api.GraphAddKernelNode(node, b.draft, after, n, s.launch())
		case len(s.Ranges) == 1:
			return d.api.GraphAddMemsetNode(node, b.draft, after, n, s.zeroing(), d.context)
		default:
			return d.api.GraphAddMemcpyNode(node, b.draft, after, n, s.copying(), d.context)
		}
	})
}

// Run launches the graph and waits for its end. Its kernels and buffers must still be open.
func (g *Graph) Run() error {
	d := g.device
	if d == nil {
		return errors.New("the graph is closed")
	}
	err := d.with(func() error {
		if err := d.api.GraphLaunch(g.exec, d.stream); err != nil {
			return err
		}
		return d.api.StreamSynchronize(d.stream)
	})
	g.ran = err == nil
	return err
}

// Times returns how long each step of the last run took, to about half a microsecond.
func (g *Graph) Times() ([]time.Duration, error) {
	if g.events == nil {
		return nil, errors.New("the graph is closed, or was not recorded with times")
	}
	if !g.ran {
		return nil, errors.New("the graph has not run to its end")
	}
	times := make([]time.Duration, len(g.events)-1)
	err := g.device.with(func() error {
		for i := range times {
			var milliseconds float32
			if err := g.device.api.EventElapsedTime(&milliseconds, g.events[i], g.events[i+1]); err != nil {
				return err
			}
			times[i] = time.Duration(float64(milliseconds) * float64(time.Millisecond))
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return times, nil
}

// Close frees the graph.
func (g *Graph) Close() {
	if d := g.device; d != nil {
		d.free(func() (err error) {
			if g.exec != 0 {
				err = d.api.GraphExecDestroy(g.exec)
			}
			for _, e := range g.events {
				err = errors.Join(err, d.api.EventDestroy(e))
			}
			return err
		})
		*g = Graph{}
	}
}
