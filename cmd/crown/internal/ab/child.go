package ab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/crown/crown/cmd/crown/internal/child"
	"github.com/crown/crown/internal/settings"
)

// patience is the limit for a step that runs no edit, such as loading a model. It is there for the edit that has
// damaged the process and returned.
const patience = 10 * time.Minute

// spawn has a child do the job, and prints its results under a name.
func (j job) spawn(ctx context.Context, name string, results io.Writer) error {
	err := child.Process{
		Args: j.Child, Patience: patience, Log: j.Log,
		// The job holds these two settings, where an empty one must not fall back to the variable.
		Env:    []string{settings.Override.Env + "=", settings.Pin.Env + "="},
		Result: func(line string) { fmt.Fprintf(results, "%s: %s\n", name, line) },
	}.Run(ctx, j)
	if errors.As(err, new(child.HungError)) {
		return fmt.Errorf("%w (see --timeout)", err)
	}
	return err
}
