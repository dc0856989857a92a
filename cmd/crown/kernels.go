package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

func kernelsCommand() *cli.Command {
	return &cli.Command{Name: "kernels", Usage: "list, dump, check and race the generated kernels", Commands: []*cli.Command{
		{
			Name: "list", Usage: "list the variants of this CPU and GPU, with the crowned ones marked", Action: listKernels,
			Flags: append(flagsOf(settings.Device, settings.ISA, settings.TuneFile), jsonFlag()),
		},
		dumpCommand(),
		abCommand(),
		{
			Name: "check", Usage: "compare every variant that the device runs with the interpreter", Action: checkKernels,
			Description: "Those are the usual variants, this box's crowns, and any that --match names in whole.\n" +
				"With --override, it checks the edits in that folder instead.",
			Flags: append(flagsOf(settings.Device, settings.ISA, settings.Tune, settings.TuneFile, settings.Override), matchFlag()),
		},
	}}
}

// listed is a variant as `kernels list --json` has it.
type listed struct {
	Name     string   `json:"name"`
	Kernel   string   `json:"kernel"`
	Format   string   `json:"format"`
	ISA      string   `json:"isa"`
	Schedule string   `json:"schedule"`
	Hash     string   `json:"hash"`
	Usable   bool     `json:"usable"`
	Crowned  bool     `json:"crowned"`
	Slots    []string `json:"slots"`
}

func listKernels(_ context.Context, c *cli.Command) (err error) {
	o, err := options(c)
	if err != nil {
		return err
	}
	if o.Device == "auto" { // the device that a model would run on
		found, err := gpus.Choose(o.Device)
		if err != nil && !errors.Is(err, hal.ErrNoDevice) {
			fmt.Fprintln(stderr(c), err)
		}
		o.Device = cmp.Or(found.Box.Device, "cpu")
	}
	here, err := status.Look(runtime.Options{Device: o.Device, ISA: o.ISA})
	if err != nil {
		return err
	}
	defer closing(here, &err)
	crowns := crownsOf(c, here, o.TuneFile)
	var all []listed
	for _, t := range here.Tables[:min(2, len(here.Tables))] { // the CPU and the main GPU
		var group sync.WaitGroup
		for _, v := range t.Variants {
			group.Go(func() { t.Has(v) }) // a GPU's variant has no hash until it is emitted
		}
		group.Wait()
		for _, v := range t.Variants {
			runs := slices.Contains(here.Tables[0].Box.Features, v.ISA) || t.Compiles() && v.Hash != ""
			all = append(all, listed{
				Name: v.Name, Kernel: v.Kernel, Format: v.Format, ISA: v.ISA, Schedule: v.Schedule, Hash: v.Hash,
				Usable: runs, Crowned: len(crowns[v.Name]) > 0, Slots: append([]string{}, crowns[v.Name]...),
			})
		}
	}
	if c.Bool("json") {
		return printJSON(c, all)
	}
	table := newTable(stdout(c))
	for _, v := range all {
		note := ""
		if v.Crowned {
			note = "crowned for " + strings.Join(v.Slots, ", ")
		} else if v.Hash == "" {
			note = "cannot be emitted for this GPU"
		} else if !v.Usable {
			note = "needs " + v.ISA
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", v.Name, v.Hash, note)
	}
	return table.Flush()
}

// searched returns the variants of a device's crowns that are not among its usual ones, even if they are wrong.
func searched(c *cli.Command, device string) (_ []*abi.Variant, err error) {
	o := runtime.Options{Device: device, ISA: value(c, settings.ISA, &err)}
	if err != nil {
		return nil, err
	}
	here, err := status.Look(o)
	if err != nil {
		return nil, err
	}
	defer closing(here, &err)
	table := here.Tables[len(here.Tables)-1]
	usual := len(table.Variants)
	crownsOf(c, here, value(c, settings.TuneFile, new(error))) // with no home there are none
	return table.Variants[usual:], nil
}

// withNamed adds to some entries those of the variants, and that of a match that is a whole name. It keeps those that match.
func withNamed[E interface{ Name() string }](entries []E, variants []*abi.Variant, match string, find func(string) (E, bool)) []E {
	for _, v := range append(variants, &abi.Variant{Name: match}) {
		if !strings.Contains(v.Name, match) || slices.ContainsFunc(entries, func(e E) bool { return e.Name() == v.Name }) {
			continue
		}
		if e, ok := find(v.Name); ok {
			entries = append(entries, e)
		}
	}
	return slices.DeleteFunc(entries, func(e E) bool { return !strings.Contains(e.Name(), match) })
}

// crownsOf gives the tunables for which each variant is crowned, and adds to the tables those that it has to compile.
// A sidecar that cannot be read gets a warning, as in a run.
func crownsOf(c *cli.Command, here *status.Here, path string) map[string][]string {
	f, err := sidecar.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		fmt.Fprintln(stderr(c), err)
	}
	keys := map[string][]string{}
	for _, s := range here.Explain(cmp.Or(f, &sidecar.File{})) {
		for _, crown := range s.Crowns {
			if crown.State == dispatch.Used {
				keys[crown.Winner] = append(keys[crown.Winner], crown.Name)
			}
		}
	}
	return keys
}
