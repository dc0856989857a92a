package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/crown/crown/cmd/crown/internal/child"
)

// A job is the rest of a stage, for one child.
type job struct {
	Scope
	Device      device
	Task, Shape string
	From        int // the first item to do
	Budget      time.Duration
	Named       bool // the user asked for this device
}

// An event is news from a child.
type event struct {
	Total     int    // items
	Begun     string // names the next of them,
	Passed    bool   // and it has now passed
	Shortened bool
	Line      string  // for the report
	Device    *device // with what has been found out
}

// A worker is the child's side of a job.
type worker struct {
	job
	deadline time.Time
	out      io.Writer
}

// Serve is the child's main function. Ctrl-C reaches it too, but it is for the parent to end it.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	w := &worker{out: out}
	if err := child.Receive(in, &w.job); err != nil {
		return fmt.Errorf("this command is for `crown doctor --bench` to call, and got no job: %w", err)
	}
	w.deadline = time.Now().Add(w.Budget)
	do := map[string]func(context.Context) error{
		"device": w.describe, "kernels": w.checkKernels, "models": w.compareModels, "limits": w.measure, "tune": w.tune, "time": w.time,
	}[w.Task]
	if do == nil {
		return fmt.Errorf("there is no task %q", w.Task)
	}
	child.End(out, do(context.WithoutCancel(ctx)), w.Patience)
	return nil
}

func (w *worker) send(e event) {
	text, _ := json.Marshal(e) // strings and finite numbers cannot fail
	child.Send(w.out, child.Message{Result: string(text)})
}

func (w *worker) report(format string, args ...any) {
	w.send(event{Line: fmt.Sprintf(format, args...)})
}

// shorten reports why the stage does less than the scope asks.
func (w *worker) shorten(format string, args ...any) {
	w.send(event{Line: "cut: " + fmt.Sprintf(format, args...), Shortened: true})
}

// doing starts a step that should take about so long, or no time to speak of.
func (w *worker) doing(what string, usual time.Duration) {
	child.Send(w.out, child.Message{Doing: what, Limit: w.Patience + 4*usual})
}

// An item is a part of a stage that can fail by itself.
type item struct {
	name  string
	usual time.Duration
	do    func() error
}

// each stops at the first failure, which may have left the device or the process unsound.
func (w *worker) each(items []item) error {
	w.send(event{Total: len(items)})
	for i := w.From; i < len(items); i++ {
		w.send(event{Begun: items[i].name})
		w.doing("in "+items[i].name, items[i].usual)
		if err := items[i].do(); err != nil && strings.Contains(err.Error(), items[i].name) {
			return err
		} else if err != nil {
			return fmt.Errorf("%s: %w", items[i].name, err)
		}
		w.send(event{Passed: true})
	}
	w.doing("as it closed the device", 0)
	return nil
}

// card names the device that was found and no other, as a model would go on to the rest of an API's.
func (w *worker) card() string {
	if w.onCPU() {
		return "cpu"
	}
	return w.Device.Info.Name()
}

func (w *worker) onCPU() bool { return w.Device.Name == "cpu" }
