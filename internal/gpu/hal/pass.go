package hal

import (
	"slices"
	"strings"
	"time"

	"github.com/crown/crown/internal/dispatch"
)

// Pass is recorded steps, in as many submissions as keep each short.
type Pass struct {
	steps      []Step
	recordings []Recording
}

// Record cuts steps into submissions, and sets their waits.
func Record(driver Driver, steps []Step, timed bool) (*Pass, error) {
	p := &Pass{steps: steps}
	if len(steps) == 0 {
		return p, nil
	}
	for _, part := range submissions(steps, driver.Info().SubmissionMACs()) {
		placeWaits(part)
		for i := 0; timed && i < len(part); i++ { // or one step's time would hide in another's
			part[i].Wait = true
		}
		r, err := driver.Record(part, timed)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.recordings = append(p.recordings, r)
	}
	return p, nil
}

// Run returns when the steps have ended. It queues them all before it waits, so that the device is never idle.
func (p *Pass) Run() error {
	last := len(p.recordings) - 1
	if last < 0 {
		return nil
	}
	for _, r := range p.recordings[:last] {
		if err := r.Queue(); err != nil {
			return err
		}
	}
	return p.recordings[last].Run()
}

// Close frees the recordings.
func (p *Pass) Close() {
	for _, r := range p.recordings {
		r.Close()
	}
}

// Account adds the last run of a timed pass to the costs.
func (p *Pass) Account(costs *dispatch.Costs) error {
	var times []time.Duration
	for _, r := range p.recordings {
		more, err := r.Times()
		if err != nil {
			return err
		}
		times = append(times, more...)
	}
	for i, s := range p.steps {
		name := "Copy"
		if k := s.Kernel; k != nil && k.Kernel == "MatMul" {
			name = "MatMul " + strings.Join(slices.Compact(strings.Split(k.Format, "+")), "+")
		} else if k != nil {
			name = k.Kernel
		}
		costs.Add(dispatch.Cost{Name: name, Calls: 1, Time: times[i], Bytes: s.Bytes, MACs: s.MACs})
	}
	return nil
}

// RunOnce runs steps that will not be needed again, and times them if costs is not nil.
func RunOnce(driver Driver, steps []Step, costs *dispatch.Costs) error {
	p, err := Record(driver, steps, costs != nil)
	if err != nil {
		return err
	}
	defer p.Close()
	if err := p.Run(); err != nil || costs == nil {
		return err
	}
	return p.Account(costs)
}
