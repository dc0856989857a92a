package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
)

// A recording is a graph, whose steps one launch runs.
type recording struct {
	driver *driver // nil once it is closed
	exec   graphExec
	events []event // if it is timed: one before the first step, and one after each
	ran    bool    // its last launch met no error
}

func (d *driver) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	if err := d.limits.Check(d, steps); err != nil {
		return nil, err
	}
	b := builder{recording: &recording{driver: d}}
	if err := d.with(func() error { return b.build(steps, timed) }); err != nil {
		b.Close()
		return nil, err
	}
	return b.recording, nil
}

// A builder adds nodes in phases. Each node depends on all of the phase before its own.
type builder struct {
	*recording
	draft           graph
	before, present []graphNode
}

func (b *builder) build(steps []hal.Step, timed bool) error {
	api := b.driver.api
	if err := api.GraphCreate(&b.draft, 0); err != nil {
		return err
	}
	defer api.GraphDestroy(b.draft) //nolint:errcheck // See driver.free. An instance does not need its graph.
	if err := b.uploads(steps); err != nil {
		return err
	}
	for i, s := range steps {
		var err error
		switch {
		case timed:
			err = b.stamp()
		case !s.Wait && i > 0:
		case len(b.present) > 1 && i+1 < len(steps) && !steps[i+1].Wait:
			err = b.join()
		default:
			b.nextPhase()
		}
		if err == nil {
			err = b.step(s)
		}
		if err != nil {
			return err
		}
	}
	if timed {
		if err := b.stamp(); err != nil {
			return err
		}
	}
	var exec graphExec
	err := api.GraphInstantiateWithFlags(&exec, b.draft, 0)
	if err == nil {
		b.exec = exec
	}
	return err
}

// uploads makes a first phase that refreshes each [hal.ToDevice] buffer which the steps use.
func (b *builder) uploads(steps []hal.Step) (err error) {
	var seen []*buffer
	for _, s := range steps {
		for _, r := range s.Ranges {
			if used := r.Buffer.(*buffer); err == nil && used.where == hal.ToDevice && !slices.Contains(seen, used) {
				seen = append(seen, used)
				err = b.copy(used.uploading())
			}
		}
	}
	return err
}

func (b *builder) nextPhase() { b.before, b.present = b.present, nil }

// An adder makes a node that depends on n others.
type adder func(node, after *graphNode, n size) error

func (b *builder) add(create adder) error {
	var node graphNode
	err := create(&node, unsafe.SliceData(b.before), size(len(b.before)))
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
		return b.driver.api.GraphAddEmptyNode(node, b.draft, after, n)
	})
}

// stamp notes the time at which all that came before has ended.
func (b *builder) stamp() error {
	var e event
	if err := b.driver.api.EventCreate(&e, eventDefault); err != nil {
		return err
	}
	b.events = append(b.events, e)
	return b.between(func(node, after *graphNode, n size) error {
		return b.driver.api.GraphAddEventRecordNode(node, b.draft, after, n, e)
	})
}

func (b *builder) copy(c *memcpy3DV2) error {
	return b.add(func(node, after *graphNode, n size) error {
		return b.driver.api.GraphAddMemcpyNode(node, b.draft, after, n, c, b.driver.context)
	})
}

func (b *builder) step(s hal.Step) error {
	d := b.driver
	if s.Kernel == nil && len(s.Ranges) == 2 {
		return b.copy(copying(s.Ranges[0], s.Ranges[1]))
	}
	return b.add(func(node, after *graphNode, n size) error {
		if s.Kernel == nil {
			return d.api.GraphAddMemsetNode(node, b.draft, after, n, zeroing(s.Ranges[0]), d.context)
		}
		k, err := d.compile(s.Kernel)
		if err != nil {
			return fmt.Errorf("variant %s: %w", s.Kernel.Name, err)
		}
		return d.api.GraphAddKernelNode(node, b.draft, after, n, k.launching(s))
	})
}

// Queue launches the graph. Its buffers must still be open.
func (r *recording) Queue() error { return r.launch(false) }

func (r *recording) Run() error { return r.launch(true) }

func (r *recording) launch(wait bool) error {
	d := r.driver
	if d == nil {
		return errors.New("the graph is closed")
	}
	err := d.with(func() error {
		err := d.api.GraphLaunch(r.exec, d.stream)
		if err != nil || wait {
			err = cmp.Or(err, d.api.StreamSynchronize(d.stream))
		}
		return err
	})
	r.ran = err == nil
	return err
}

// Times returns how long each step of the last run took, to about half a microsecond.
func (r *recording) Times() ([]time.Duration, error) {
	if r.events == nil {
		return nil, errors.New("the graph is closed, or was not recorded with times")
	}
	if !r.ran {
		return nil, errors.New("the graph has not run to its end")
	}
	times := make([]time.Duration, len(r.events)-1)
	err := r.driver.with(func() error {
		for i := range times {
			var milliseconds float32
			if err := r.driver.api.EventElapsedTime(&milliseconds, r.events[i], r.events[i+1]); err != nil {
				return err
			}
			times[i] = time.Duration(float64(milliseconds) * float64(time.Millisecond))
		}
		return nil
	})
	return times, err
}

// Close frees the graph.
func (r *recording) Close() {
	if d := r.driver; d != nil {
		d.free(func() (err error) {
			if r.exec != 0 {
				err = d.api.GraphExecDestroy(r.exec)
			}
			for _, e := range r.events {
				err = errors.Join(err, d.api.EventDestroy(e))
			}
			return err
		})
		*r = recording{}
	}
}
