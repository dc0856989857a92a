package hal

import (
	"time"

	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch"
)

// Rig keeps a trial's buffers on a device, to time kernels of one program by themselves.
type Rig struct {
	driver  Driver
	steps   []Step // with no kernel; they differ only in their first range
	next    int
	buffers []Buffer
}

// NewRig uploads a trial. Calls take turns among so many copies of its first buffer, which can keep that out of the caches.
func NewRig(driver Driver, k *Kernel, trial verify.Trial, copies int) (*Rig, error) {
	r := &Rig{driver: driver}
	if err := r.load(k, trial, copies); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rig) load(k *Kernel, trial verify.Trial, copies int) error {
	grid, contents, err := k.arguments(trial)
	if err != nil {
		return err
	}
	var rest []Range
	for _, data := range contents[1:] {
		one, err := r.upload(data, 1)
		if err != nil {
			return err
		}
		rest = append(rest, one...)
	}
	firsts, err := r.upload(contents[0], copies)
	for _, first := range firsts {
		r.steps = append(r.steps, Step{Ranges: append([]Range{first}, rest...), Params: trial.Params, Grid: grid})
	}
	return err
}

func (r *Rig) upload(data []byte, copies int) (all []Range, err error) {
	size := aligned(len(data))
	staging, err := r.driver.Alloc(size, Staging)
	if err != nil {
		return nil, err
	}
	defer staging.Close()
	copy(staging.Bytes(), data)
	var steps []Step
	for range copies {
		b, err := r.driver.Alloc(size, OnDevice)
		if err != nil {
			return nil, err
		}
		r.buffers, all = append(r.buffers, b), append(all, Range{b, 0, size})
		steps = append(steps, Step{Ranges: []Range{{staging, 0, size}, {b, 0, size}}})
	}
	return all, RunOnce(r.driver, steps, nil)
}

// Time calls a kernel several times in one submission, and returns how long that took by the device's clock.
func (r *Rig) Time(k *Kernel, calls int) (time.Duration, error) {
	steps := make([]Step, calls)
	for i := range steps {
		steps[i], r.next = r.steps[r.next], (r.next+1)%len(r.steps)
		steps[i].Kernel = k
	}
	var costs dispatch.Costs
	err := RunOnce(r.driver, steps, &costs)
	return costs.Total().Time, err
}

// Close frees the buffers.
func (r *Rig) Close() {
	for _, b := range r.buffers {
		b.Close()
	}
	r.buffers = nil
}
