package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/crown/crown/cmd/crown/internal/bench"
	"github.com/crown/crown/cmd/crown/internal/child"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune"
)

// measure finds the limits that the speeds are shares of, and that say how much work fits the time.
func (w *worker) measure(ctx context.Context) error {
	d := &w.Device
	if w.onCPU() {
		return w.each([]item{{"the probes", w.Patience, w.measureCPU}})
	}
	return w.withDriver(func(driver hal.Driver) error {
		d.Free = min(driver.Free(), d.Info.Memory)
		w.send(event{Device: d})
		bandwidth := func() (err error) {
			var swept int
			if d.Limits.Bandwidth, swept, err = bench.GPUBandwidth(driver); err == nil {
				w.send(event{Device: d, Line: fmt.Sprintf("bandwidth: %.1f GB/s, reading %d MiB", d.Limits.Bandwidth, swept>>20)})
			}
			return err
		}
		peak := func() (err error) {
			ctx, cancel := context.WithTimeout(ctx, min(time.Until(w.deadline), w.Patience)/2)
			defer cancel()
			var variant string
			if d.Limits.Peak, variant, err = bench.GPUPeak(ctx, driver); err == nil {
				const what = "peak: %.1f GMAC/s, of %s on operands in the caches; that is Crown's fastest untuned product here, and the hardware's may be higher"
				w.send(event{Device: d, Line: fmt.Sprintf(what, d.Limits.Peak, variant)})
			}
			return err
		}
		return w.each([]item{{"the bandwidth", w.Patience, bandwidth}, {"the peak", w.Patience, peak}})
	})
}

func (w *worker) measureCPU() error {
	threads, threadsErr := settings.Threads.Value()
	batchThreads, batchErr := settings.BatchThreads.Value()
	gbs, gmacs, err := bench.Roofs(w.Device.Info.Box.Features, cmp.Or(batchThreads, threads, cores.Logical()), []string{"Q4_K"})
	if err := cmp.Or(threadsErr, batchErr, err); err != nil {
		return err
	}
	w.Device.Limits = bench.Limits{Bandwidth: gbs, Peak: gmacs["Q4_K"]}
	w.send(event{Device: &w.Device})
	if gbs == 0 {
		w.shorten("only portable kernels run here, so there are no probes")
	} else {
		w.report("bandwidth: %.1f GB/s; peak: %.1f GMAC/s, of the instructions that multiply Q4_K", gbs, gmacs["Q4_K"])
	}
	return nil
}

// withModel opens as much of the stage's shape as the memory holds, and as a workload can go through in the time. If that is
// nothing, it says so and does no more.
func (w *worker) withModel(ctx context.Context, most Workload, cost func(sizer, Workload) time.Duration, do func(*runtime.Model, sizer, Workload) error) error {
	s, err := newSizer(w.Shape, w.Device, runtime.HostMemory())
	if err != nil {
		return err
	}
	most.Layers = s.layers
	fitted, short := s.fit(most, func(l Workload) bool { return cost(s, l) <= time.Until(w.deadline) })
	for ; fitted.Layers > 0; fitted, short = fitted.with(fitted.Layers/2), "memory" {
		w.doing("as it loaded "+s.name(fitted), s.load(fitted)+w.Patience/2)
		m, err := runtime.Open(ctx, s.name(fitted), runtime.Options{
			Device: w.card(), GPULayers: fitted.Layers, Context: fitted.context(), DraftMax: -1,
		})
		if errors.Is(err, hal.ErrOutOfMemory) {
			continue
		} else if err != nil {
			return err
		}
		if short != "" {
			w.shorten("%s, for want of %s", fitted.less(most), short)
		}
		return cmp.Or(do(m, s, fitted), m.Close())
	}
	w.shorten("skipped, for want of %s", short)
	return nil
}

func (w *worker) tune(ctx context.Context) error {
	return w.withModel(ctx, Workload{Prompt: w.Largest.Prompt}, sizer.tuning, func(m *runtime.Model, s sizer, l Workload) error {
		budget := time.Until(w.deadline) * 4 / 5 // since the last round may run over
		if w.Search > 0 {
			budget = min(budget, w.Search)
		}
		return w.each([]item{{"the search", budget, func() error {
			err := tune.Model(ctx, m, tune.Options{Budget: max(budget, 1), Log: &tuneLog{worker: w}})
			w.report("%s: %d of %d tunables crowned", s.name(l), m.Tuning().Crowned(), len(m.Tuning().Tunables()))
			return err
		}}})
	})
}

// A tuneLog passes the tuner's lines on as progress, but for those that belong in the report.
type tuneLog struct {
	*worker
	refusals int
}

var tuneSummary = regexp.MustCompile(`^\d+ searches|^the budget|^the box| with \d+ changes`)

func (l *tuneLog) Write(line []byte) (int, error) {
	const mostRefusals = 5
	refused := strings.HasPrefix(string(line), "refused")
	if refused {
		l.refusals++
	}
	if tuneSummary.Match(line) || refused && l.refusals <= mostRefusals {
		l.report("%s", strings.TrimSpace(string(line)))
	} else {
		child.Send(l.out, child.Message{Log: "        " + string(line)})
	}
	return len(line), nil
}

// repetitions is how often a test is timed. One run before those warms up, and one after them is profiled.
const repetitions = 2

// time runs the tests at a short context first. One sequence serves them all, so the long context is prefilled once.
func (w *worker) time(ctx context.Context) error {
	return w.withModel(ctx, w.Largest, sizer.timing, func(m *runtime.Model, s sizer, l Workload) error {
		sequence, err := m.NewSequence()
		if err != nil {
			return err
		}
		defer sequence.Close()
		w.report("%s, with %d of %d tunables crowned", s.name(l), m.Tuning().Crowned(), len(m.Tuning().Tunables()))
		plan := bench.Plan{Repetitions: repetitions, Profile: true, Limits: &w.Device.Limits}
		var items []item
		for _, t := range l.tests() {
			items = append(items, item{t.String(), s.prefill(l, t.Depth, 0) + s.test(l, t), func() error {
				r, err := plan.RunOn(ctx, m, t, []*runtime.Sequence{sequence})
				if err == nil {
					w.report("%s", r.Summary())
				}
				return err
			}})
		}
		return w.each(items)
	})
}
