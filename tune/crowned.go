package tune

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/tune/internal/bench"
	"github.com/crown/crown/tune/sidecar"
)

// hashOf is of a program's code and then of its description, in the sidecar's plain hexadecimal.
func hashOf(p *bench.Program) string { return strings.ReplaceAll(p.Hash, "/", "") }

// crowned returns the program of the sidecar's crown and its gain, or nil if the call must be raced.
func (c *contest) crowned() (*bench.Program, float64) {
	if c.Sidecar == "" || c.FromScratch {
		return nil, 0
	}
	f, err := sidecar.Read(c.Sidecar)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintln(c.Log, err)
		}
		return nil, 0
	}
	crown, ok := f.Of(c.Box).Crowns[c.key]
	if !ok {
		if i := slices.IndexFunc(f.Results, func(r sidecar.Results) bool { return r.Crowns[c.key].Variant != "" }); i >= 0 {
			fmt.Fprintf(c.Log, "%s: the crown of %s was raced on %.300q, and this is %q; racing again\n", c.Sidecar, c.key, f.Results[i].Box, c.Box)
		}
		return nil, 0
	}
	p, err := c.judge(crown)
	if err != nil {
		fmt.Fprintf(c.Log, "%s: the crown of %s is stale: %.500s; racing again\n", c.Sidecar, c.key, err)
		return nil, 0
	}
	c.logf("%-22s %s is crowned in %s", c.key, p.Name, c.Sidecar)
	return p, cmp.Or(crown.PassGain, 1)
}

func (c *contest) judge(crown sidecar.Crown) (*bench.Program, error) {
	s, err := codegen.ParseSchedule(crown.Schedule)
	if err != nil {
		return nil, err
	}
	p, err := c.program(crown.ISA, s)
	if err != nil {
		return nil, err
	}
	if hashOf(p) != crown.Hash {
		return nil, fmt.Errorf("the description or the code of %s has changed", p.Name)
	}
	if !c.Suits(p) {
		return nil, fmt.Errorf("%s would not get a call of these sizes", p.Name)
	}
	if err := c.Check(p); err != nil {
		return nil, fmt.Errorf("it fails its check: %w", err)
	}
	return p, nil
}

// program returns the variant of a schedule from a file, which is built in or else must be in the space.
func (c *contest) program(set string, s codegen.Schedule) (*bench.Program, error) {
	if p := c.programs[emit.VariantName(c.Description.Name, set, s)]; p != nil {
		return p, nil
	}
	if !slices.Contains(c.Sets, set) {
		return nil, fmt.Errorf("it needs %.40q, and this has %v", set, c.Sets)
	}
	space, err := c.Space(set)
	if err != nil {
		return nil, err
	}
	if err := space.Check(s); err != nil {
		return nil, fmt.Errorf("its schedule is outside the space: %w", err)
	}
	return c.Compile(set, s)
}
