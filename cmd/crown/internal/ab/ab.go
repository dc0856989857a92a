// Package ab checks edited kernels against the interpreter, and races them against the generated ones.
//
// An edit is anyone's code, so it never runs in the calling process. Each gets a child, which says what it is about
// to do; if the child then dies or falls silent, that is what the report names.
package ab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/crown/crown/runtime"
)

// Options says what to race.
type Options struct {
	Runtime runtime.Options // its Override has the edits; without one, its Pin is raced against the selected variants
	Match   string          // only the variants whose names contain this

	OnlyCheck bool // every file, whatever the budget, and race none

	Model          string // if there is to be a race end to end
	Prompt, Decode int    // tokens for that; 0 leaves one out

	Budget  time.Duration // for everything
	Timeout time.Duration // for one step of an edit

	Child    []string // a command line that calls [Serve]
	Out, Log io.Writer
}

// Run prints a line for each race, and for each edit that it refuses. It fails if it has refused any.
func Run(ctx context.Context, o Options) (err error) {
	o.Runtime.Log = nil // a child has its own
	if o.Model != "" {
		if o.Model, err = runtime.Pull(ctx, o.Model, o.Log); err != nil {
			return err
		}
	}
	deadline := time.Now().Add(o.Budget)
	if o.Runtime.Override == "" {
		return o.raceModel(ctx, "the pins", job{Runtime: o.Runtime}, deadline)
	}
	f, err := o.read(ctx)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "crown-ab")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()

	forKernels := time.Until(deadline)
	if o.Model != "" {
		forKernels /= 4 // whole passes are longer
	}
	right, refused, err := o.raceKernels(ctx, f, scratch, time.Now().Add(forKernels))
	if err == nil && o.Model != "" && len(right) > 0 {
		j, name := job{Runtime: o.Runtime, Dir: o.Runtime.Override}, count(len(right), "file")
		for _, e := range right {
			j.Edited = append(j.Edited, e.Variant)
		}
		if len(right) == 1 {
			name = right[0].name()
		}
		j.Runtime.Device = f.device
		if j.Runtime.Override, err = f.copyOnly(right, scratch); err == nil {
			err = o.raceModel(ctx, name, j, deadline)
		}
	}
	if err == nil && refused > 0 {
		err = fmt.Errorf("refused %d of %s", refused, count(refused+len(right), "file"))
	}
	return err
}

// raceKernels takes each file by itself. Once the time is up, an edit is still checked, but an unedited file is left.
func (o *Options) raceKernels(ctx context.Context, f *folder, scratch string, deadline time.Time) (right []edit, refused int, _ error) {
	for i, e := range f.edits {
		left, late := len(f.edits)-i, !o.OnlyCheck && i > 0 && time.Now().After(deadline)
		if late && f.unedited {
			fmt.Fprintf(o.Out, "%s neither checked nor raced, for want of --budget\n", count(left, "more unedited file"))
			break
		}
		fmt.Fprintf(o.Log, "[%d/%d] %s\n", i+1, len(f.edits), e.Path)
		j := job{
			Budget: time.Until(deadline) / time.Duration(left), Timeout: o.Timeout, OnlyCheck: late || o.OnlyCheck,
			Variant: e.Variant, Device: f.device, Dir: f.dir,
		}
		err := e.unfit
		if err == nil {
			j.OriginalDir, err = e.saveOriginal(scratch)
		}
		// A verdict waits for the child's end, since a later race may still get the edit refused.
		var lines strings.Builder
		if err == nil {
			err = o.spawn(ctx, j, func(line string) { fmt.Fprintf(&lines, "%s: %s\n", e.name(), line) })
		}
		switch {
		case ctx.Err() != nil:
			return nil, 0, ctx.Err()
		case err != nil:
			fmt.Fprintf(o.Out, "%s: refused: %v\n", e.name(), err)
			refused++
		case o.OnlyCheck:
			fmt.Fprintf(o.Out, "%s: right\n", e.name())
			right = append(right, e)
		default:
			fmt.Fprint(o.Out, lines.String())
			right = append(right, e)
		}
	}
	return right, refused, nil
}

func (o *Options) raceModel(ctx context.Context, name string, j job, deadline time.Time) error {
	fmt.Fprintf(o.Log, "opening %s without and with %s\n", o.Model, name)
	j.Model, j.Prompt, j.Decode, j.Budget, j.Timeout = o.Model, o.Prompt, o.Decode, time.Until(deadline), o.Timeout
	err := o.spawn(ctx, j, func(line string) { fmt.Fprintf(o.Out, "%s: %s\n", name, line) })
	if err != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%s, end to end: %w", name, err)
	}
	return err
}
