package ab

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/crown/crown/cmd/crown/internal/child"
)

// A job is what one child does: a kernel by itself, or else the model.
type job struct {
	Options
	Dir     string // the user's folder of edits
	Scratch string // a folder that has the generated assembly

	Variant string   // the kernel, if the job is one
	Late    bool     // no time is left to race it
	Edited  []string // the variants in the model's copy of the folder
}

// A worker is the child's side of a job.
type worker struct {
	job
	now      func() time.Time
	deadline time.Time
	out      io.Writer
	log      strings.Builder // so far
}

// Serve is the child's main function. It reads a job, and ends the process if the input ends before the job does.
func Serve(ctx context.Context, in io.Reader, out io.Writer) error {
	w := &worker{now: time.Now, out: out}
	if err := child.Receive(in, &w.job); err != nil {
		return fmt.Errorf("this command is for `crown kernels ab` to call, and got no job: %w", err)
	}
	w.deadline = w.now().Add(w.Budget)
	do := w.gpuKernel
	if w.Variant == "" {
		do = w.model
	} else if w.Runtime.Device == "cpu" {
		do = w.cpuKernel
	}
	// Ctrl-C reaches us too, but it is for the parent to report, and to end us.
	child.End(out, do(context.WithoutCancel(ctx)), w.Timeout)
	return nil
}

// Write passes a log on, with the user's folder in place of the model's copy.
func (w *worker) Write(p []byte) (int, error) {
	child.Send(w.out, child.Message{Log: strings.ReplaceAll(string(p), w.Runtime.Override, w.Dir)})
	return w.log.Write(p)
}

// report sends a line of the results.
func (w *worker) report(format string, args ...any) {
	child.Send(w.out, child.Message{Result: fmt.Sprintf(format, args...)})
}

// doing starts a step that runs no edit.
func (w *worker) doing(what string) {
	child.Send(w.out, child.Message{Doing: what, Limit: max(patience, w.Timeout)})
}

// guard runs edited code under the parent's watchdog. usual is how long the generated code takes for the same, which
// on a large model can be longer than the timeout.
func (w *worker) guard(what string, usual time.Duration, f func() error) error {
	child.Send(w.out, child.Message{Doing: what, Limit: w.Timeout + 10*usual.Truncate(100*time.Millisecond)})
	err := f()
	w.doing("after it had run " + what) // not deferred, as a fault can unwind the stack
	return err
}
