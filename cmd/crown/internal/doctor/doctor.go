// Package doctor is `crown doctor --bench`: it checks, tunes and times a box's devices within a budget, and writes a report.
//
// This process never calls a driver. Each stage runs in a child, which it ends at the stage's deadline, and starts again at the
// next item after a failure.
package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/crown/crown/cmd/crown/internal/bench"
	"github.com/crown/crown/cmd/crown/internal/child"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime"
)

// DefaultBudget is how long a run may take unless it is told otherwise.
const DefaultBudget = 8 * time.Minute

// Options says what to examine, and where the results go.
type Options struct {
	Device   string // as --device spells it; "auto" is the best GPU of each API, or failing those the CPU
	Budget   time.Duration
	Output   string // the report's path, which gets a number if it is taken
	Build    string // names the binary
	Child    []string
	Out, Log io.Writer
	Scope    Scope
}

// Scope is the work that a run does if it has the time and the memory.
type Scope struct {
	Match    string   // is in the names of the variants to check
	Tiny     []string // the models to compare with the CPU
	Shapes   []string // of those to tune and to time, the smallest first
	Largest  Workload
	Patience time.Duration // for one step of the checks, after which the driver counts as hung
	Search   time.Duration // the most that one search may take, if not 0
}

// Everything is the scope of the command.
func Everything() Scope {
	tiny := []string{"random:tiny-llama:Q4_K_M", "random:tiny-qwen3:Q4_0"} // with experts, rounding would change a router's choice
	for _, name := range runtime.TinyModels() {
		tiny = append(tiny, name+":F16")
	}
	return Scope{
		Tiny: tiny, Shapes: []string{"llama-3.2-1b", "llama-3.1-8b"},
		Largest: Workload{Prompt: 512, Generate: 64, Depth: 8192}, Patience: 30 * time.Second,
	}
}

// A device is what the stages have found out about one.
type device struct {
	Name   string // as --device spells it
	Info   hal.Info
	Free   int // bytes, once its limits are measured
	Limits bench.Limits
}

// A stage is a list of items for one device, and what has become of them.
type stage struct {
	device      *device
	task, shape string
	weight      float64 // its claim on the time that is left

	total, next, passed int
	busy                string // names the next item, if a child has begun it
	ended               bool   // no item is left, or it cannot go on
	lines               []string
	failures            int
	shortened           bool // it did less than the scope asks
	took                time.Duration
}

func (s *stage) String() string { return s.device.Name + ": " + s.title() }

// A run is one call of [Run].
type run struct {
	Options
	*report
	scratch  string // a folder that is the children's home
	deadline time.Time
}

// Run returns an error if a stage failed or the context ended. The report then has all that was found out.
func Run(ctx context.Context, o Options) (err error) {
	r := &run{Options: o, deadline: time.Now().Add(o.Budget - min(o.Budget/10, 10*time.Second))} // ending a child takes a moment
	if r.scratch, err = os.MkdirTemp("", "crown-doctor"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.scratch)) }()
	if r.report, err = newReport(o, r.scratch); err != nil {
		return err
	}
	r.examine(ctx, r.find(ctx))
	if err := r.finish(ctx.Err() != nil, sidecarIn(r.scratch), o.Out, o.Log); err != nil || ctx.Err() != nil {
		return errors.Join(ctx.Err(), err)
	}
	if failed, _ := r.count(); failed > 0 {
		return fmt.Errorf("%d of %d stages failed: please report that, with %s", failed, len(r.stages), r.path)
	}
	return nil
}

func sidecarIn(scratch string) string { return filepath.Join(scratch, "crown.tune.json") }

// find returns the devices to examine.
func (r *run) find(ctx context.Context) (found []*device) {
	names := []string{r.Device}
	if r.Device == "auto" {
		names = nil
		for _, api := range gpus.APIs {
			names = append(names, api.Name)
		}
		names = append(names, "cpu")
	}
	for _, name := range names {
		if name == "cpu" && len(found) > 0 {
			break
		}
		s := &stage{device: &device{Name: name}, task: "device"}
		r.stages = append(r.stages, s)
		r.advance(ctx, s, min(2*r.Scope.Patience, time.Until(r.deadline)/3))
		if s.device.Info.Box.Device != "" {
			found = append(found, s.device)
		}
	}
	return found
}

// examine gives each stage its share of the time that is left, and then what remains to the checks that were cut short.
func (r *run) examine(ctx context.Context, devices []*device) {
	var all []*stage
	for _, d := range devices {
		all = append(all, &stage{device: d, task: "kernels", weight: 5}, &stage{device: d, task: "models", weight: 4}, &stage{device: d, task: "limits", weight: 4})
		for i, shape := range r.Scope.Shapes { // the largest is tuned last, and so decides the crowns that the shapes share
			all = append(all, &stage{device: d, task: "tune", shape: shape, weight: float64(3 + 2*i)})
		}
		for i, shape := range slices.Backward(r.Scope.Shapes) { // if the largest is skipped, the others get its time
			all = append(all, &stage{device: d, task: "time", shape: shape, weight: float64(3 + 2*i)})
		}
	}
	r.stages = append(r.stages, all...)
	r.share(ctx, all)
	r.share(ctx, slices.DeleteFunc(all, func(s *stage) bool { return s.ended || s.task != "kernels" && s.task != "models" }))
}

func (r *run) share(ctx context.Context, stages []*stage) {
	claims := 0.0
	for _, s := range stages {
		claims += s.weight
	}
	for _, s := range stages {
		r.advance(ctx, s, time.Duration(float64(time.Until(r.deadline))*s.weight/claims))
		claims -= s.weight
	}
}

// mostFailures ends a stage, as a device that fails so often has told all that it will.
const mostFailures = 10

// advance goes on with a stage for so long.
func (r *run) advance(ctx context.Context, s *stage, budget time.Duration) {
	if ctx.Err() != nil || budget <= 0 {
		return
	}
	fmt.Fprintf(r.Log, "[%3.0f s] %v, for up to %.0f s\n", time.Since(r.start).Seconds(), s, budget.Seconds())
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	for !s.ended && ctx.Err() == nil {
		s.busy = ""
		switch err := r.spawn(ctx, s, budget-time.Since(start)); {
		case err == nil:
			s.ended = true
		case errors.Is(err, ctx.Err()): // a later child may do the item again
		default:
			s.failures++
			if s.busy != "" {
				s.next++
			}
			s.ended = s.busy == "" || s.next == s.total || s.failures == mostFailures
			r.note(s, "FAIL "+err.Error())
		}
	}
	s.took += time.Since(start)
	r.save()
}

// spawn has a child go on from the stage's next item, until one fails.
func (r *run) spawn(ctx context.Context, s *stage, budget time.Duration) error {
	p := child.Process{Args: r.Child, Env: r.environment(), Patience: r.Scope.Patience, Log: r.Log, Result: func(text string) {
		var e event
		_ = json.Unmarshal([]byte(text), &e) // the child made it
		r.take(s, e)
	}}
	return p.Run(ctx, job{Scope: r.Scope, Device: *s.device, Task: s.task, Shape: s.shape, From: s.next, Budget: budget, Named: r.Device != "auto"})
}

func (r *run) take(s *stage, e event) {
	s.total, s.busy, s.shortened = max(s.total, e.Total), cmp.Or(e.Begun, s.busy), s.shortened || e.Shortened
	if e.Passed {
		s.passed, s.next, s.busy = s.passed+1, s.next+1, ""
	}
	if e.Device != nil {
		*s.device = *e.Device
	}
	if e.Line != "" {
		r.note(s, e.Line)
	}
}

func (r *run) note(s *stage, line string) {
	fmt.Fprintln(r.Log, "       ", line)
	s.lines = append(s.lines, r.public(line))
	r.save()
}

// environment keeps the children from the user's files, and from all settings but those that bound their use of the box.
func (r *run) environment() (env []string) {
	for _, s := range settings.All() {
		if !slices.Contains([]settings.Any{settings.Memory, settings.ISA, settings.Threads, settings.BatchThreads}, s) {
			env = append(env, s.Describe().Env+"=")
		}
	}
	return append(env, settings.Home.Env+"="+r.scratch, settings.TuneFile.Env+"="+sidecarIn(r.scratch), settings.ImageCache.Env+"=0")
}
