// Package ab checks edited kernels against the interpreter, and races them against the generated ones.
//
// An edit is anyone's code, so it never runs in the calling process. Each gets a child, which says what it is about
// to do; if the child then dies or falls silent, that is what the report names.
package ab

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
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

	Child    []string  `json:"-"` // a command line that calls [Serve]
	Out, Log io.Writer `json:"-"`
}

// Run prints a line for each race, and for each edit that it refuses. It fails if it has refused any.
func Run(ctx context.Context, o Options) (err error) {
	o.Runtime.Log = nil // a child has its own
	if o.Model != "" {
		if o.Model, err = runtime.Pull(ctx, o.Model, o.Log); err != nil {
			return err
		}
	}
	j, deadline := job{Options: o, Dir: o.Runtime.Override}, time.Now().Add(o.Budget)
	if j.Dir == "" {
		return j.raceModel(ctx, "the pins", deadline)
	}
	edits, err := j.readEdits(ctx)
	if err != nil {
		return err
	}
	if j.Scratch, err = os.MkdirTemp("", "crown-ab"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(j.Scratch) }()

	forKernels := time.Until(deadline)
	if o.Model != "" {
		forKernels /= 4 // whole passes are longer
	}
	right, refused, err := j.raceKernels(ctx, edits, time.Now().Add(forKernels))
	if err == nil && o.Model != "" && len(right) > 0 {
		name := count(len(right), "file")
		if len(right) == 1 {
			name = right[0].name()
		}
		if err = j.narrowTo(right); err == nil {
			err = j.raceModel(ctx, name, deadline)
		}
	}
	if err == nil && refused > 0 {
		err = fmt.Errorf("refused %d of %s", refused, count(refused+len(right), "file"))
	}
	return err
}

// raceKernels takes each file by itself. Once the time is up, an edit is still checked, but an unedited file is left.
func (j job) raceKernels(ctx context.Context, edits []edit, deadline time.Time) (right []edit, refused int, _ error) {
	for i, e := range edits {
		left := len(edits) - i
		j.Variant, j.Budget, j.Late = e.Variant, time.Until(deadline)/time.Duration(left), !j.OnlyCheck && i > 0 && time.Now().After(deadline)
		if j.Late && !e.edited {
			fmt.Fprintf(j.Out, "%s neither checked nor raced, for want of --budget\n", count(left, "more unedited file"))
			break
		}
		fmt.Fprintf(j.Log, "[%d/%d] %s\n", i+1, len(edits), e.Path)
		err := e.unfit
		if err == nil && j.Runtime.Device == "cpu" {
			err = os.WriteFile(filepath.Join(j.Scratch, e.Variant+".s"), e.generated, 0o600)
		}
		var verdicts strings.Builder // which wait for the child's end, since a later race may still get the edit refused
		if err == nil {
			err = j.spawn(ctx, e.name(), &verdicts)
		}
		switch {
		case ctx.Err() != nil:
			return nil, 0, ctx.Err()
		case err != nil:
			fmt.Fprintf(j.Out, "%s: refused: %v\n", e.name(), err)
			refused++
		default:
			fmt.Fprint(j.Out, verdicts.String())
			right = append(right, e)
		}
	}
	return right, refused, nil
}

func (j job) raceModel(ctx context.Context, name string, deadline time.Time) error {
	fmt.Fprintf(j.Log, "opening %s without and with %s\n", j.Model, name)
	j.Budget = time.Until(deadline)
	if err := j.spawn(ctx, name, j.Out); err != nil {
		return fmt.Errorf("%s, end to end: %w", name, err)
	}
	return nil
}
