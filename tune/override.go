package tune

import (
	"context"
	"fmt"
	"strings"

	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/tune/internal/bench"
)

// An edit is a file, what it makes, and what it was dumped from.
type edit struct {
	*override.Taken
	program, generated *bench.Program
}

func (c *contest) override(ctx context.Context) (Result, error) {
	e, err := c.findEdit(ctx)
	if err != nil {
		return Result{}, err
	}
	c.Widen()
	if err := c.Check(e.program); err != nil {
		return Result{}, fmt.Errorf("%s is refused: %w", e.Path, err)
	}
	base := *e.generated
	base.Footprint = e.program.Footprint // so that a short call gets to both in the same way
	gain, err := c.ab(ctx, &base, e.program, race.Usual.Rounds)
	if err != nil {
		return Result{}, err
	}
	c.logf("%s: %s is %v the generated variant; nothing is saved under an override", c.key, e.Path, gain)
	return c.install(ctx, e.program, Result{Gain: gain.Ratio, Tried: 2})
}

// findEdit returns the kernel's one edited file for this device, or else an unedited one of the best instruction set.
func (c *contest) findEdit(ctx context.Context) (found edit, _ error) {
	folder, err := override.ReadAny(c.Override, c.Log)
	if err != nil {
		return found, err
	}
	for _, set := range c.Sets {
		for _, f := range folder.Files() {
			if !strings.HasPrefix(f.Variant, strings.ToLower(c.Description.Name)+"_"+set+"_") {
				continue
			}
			e, err := c.readEdit(ctx, folder, f)
			switch {
			case err != nil:
				return found, err
			case !c.Suits(e.program) && e.Edited:
				return found, fmt.Errorf("%s is of a variant that would not get a call of these sizes", e.Path)
			case !c.Suits(e.program):
			case found.Taken == nil || !found.Edited:
				found = e
			case e.Edited && e.Taken != found.Taken:
				return found, fmt.Errorf("%s and %s are both edited: remove the one that is not to run", found.Path, e.Path)
			}
		}
	}
	if found.Taken == nil {
		return found, fmt.Errorf("%s has no file of it for %s; tune.Dump writes them", c.Override, strings.Join(c.Sets, ", "))
	}
	return found, nil
}

func (c *contest) readEdit(ctx context.Context, folder *override.Set, f override.File) (e edit, err error) {
	e.generated = c.programs[f.Variant]
	if e.generated == nil {
		set, s, err := bench.Origin(f)
		if err == nil {
			e.generated, err = c.program(set, s)
		}
		if err == nil && e.generated.Name != f.Variant {
			err = fmt.Errorf("its .txt is that of %s", e.generated.Name)
		}
		if err != nil {
			return e, fmt.Errorf("%s is of no variant that can run here: %w", f.Path, err)
		}
	}
	e.program, e.Taken, err = c.Edit(ctx, folder, e.generated)
	return e, err
}
