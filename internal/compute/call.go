package compute

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/ir"
)

// A call is a kernel's arguments, of the right kinds.
type call struct {
	buffers []*Buffer
	params  []uint32
}

func (k *Kernel) bind(args []any) (call, error) {
	var c call
	declared, standIns := k.description.Arguments(), slices.Clone(args)
	for i, buf := range declared[:min(len(declared), len(args))] {
		b := asBuffer(args[i])
		switch {
		case b == nil && reflect.ValueOf(args[i]).Kind() == reflect.Slice:
			return c, fmt.Errorf("buffer %s is a %T: upload it, and pass the device's buffer", buf.Name, args[i])
		case b == nil || b.device == nil:
			return c, fmt.Errorf("buffer %s is %v (%[2]T), want a buffer that the device has allocated", buf.Name, args[i])
		case b.device != k.device:
			return c, fmt.Errorf("buffer %s is on another device", buf.Name)
		}
		for j, other := range c.buffers {
			if other == b && (buf.Access == ir.Output || declared[j].Access == ir.Output) {
				return c, fmt.Errorf("buffers %s and %s are the same, which only inputs may be", declared[j].Name, buf.Name)
			}
		}
		c.buffers, standIns[i] = append(c.buffers, b), reflect.Zero(reflect.SliceOf(b.element)).Interface()
	}
	bound, err := contract.Bind(k.description, standIns)
	c.params = bound.Params
	return c, err
}

// run checks a call's bounds, and makes it.
func (k *Kernel) run(p *Program, c call, timed bool) (time.Duration, error) {
	if err := k.check(c); err != nil {
		return 0, err
	}
	for i, buf := range k.description.Arguments() {
		if buf.Access == ir.Output {
			c.buffers[i].touch()
		}
	}
	return k.device.backend.run(k, p, c, timed)
}

// A receipt has all that a check of bounds has looked at. It saves the next call from scanning the same indexes.
type receipt struct {
	params []uint32
	sizes  []int
	stamps map[int]uint64 // of the buffers that were scanned, by slot; nil if no check has passed
}

func (k *Kernel) check(c call) error {
	r := receipt{params: slices.Clone(c.params), stamps: map[int]uint64{}}
	for i, p := range k.description.Params {
		if p.Type != ir.Int { // which has no say in an address
			r.params[i] = 0
		}
	}
	known := k.passed.stamps != nil
	for i, b := range c.buffers {
		if b.memory == nil {
			return fmt.Errorf("buffer %s is closed", k.description.Arguments()[i].Name)
		}
		if stamp, scanned := k.passed.stamps[i]; scanned && stamp != b.stamp {
			known = false
		}
		r.sizes = append(r.sizes, b.size())
	}
	if known && slices.Equal(r.params, k.passed.params) && slices.Equal(r.sizes, k.passed.sizes) {
		return nil
	}
	_, err := k.bounds.Reach(c.params, r.sizes, func(slot int) ([]byte, error) {
		r.stamps[slot] = c.buffers[slot].stamp
		return c.buffers[slot].memory.view()
	})
	if err == nil {
		k.passed = r
	}
	return err
}
