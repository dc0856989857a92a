package main

import (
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
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	kernelsgen "github.com/crown/crown/kernels_gen"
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
			Description: "With --override, it checks the edits in that folder instead. Crowns make no difference to either.",
			Flags:       append(flagsOf(settings.Device, settings.ISA, settings.Tune, settings.TuneFile, settings.Override), matchFlag()),
		},
	}}
}

// listed is a variant as `kernels list --json` has it.
type listed struct {
	Name    string   `json:"name"`
	Kernel  string   `json:"kernel"`
	Format  string   `json:"format"`
	ISA     string   `json:"isa"`
	Hash    string   `json:"hash"`
	Usable  bool     `json:"usable"`
	Crowned bool     `json:"crowned"`
	Slots   []string `json:"slots"`
}

func listKernels(_ context.Context, c *cli.Command) (err error) {
	usable, err := instructionSets(c)
	if err != nil {
		return err
	}
	device, variants, err := gpuVariants(c)
	if err != nil {
		return err
	}
	slots, err := crownedSlots(c, device)
	if err != nil {
		return err
	}
	var all []listed
	for _, v := range slices.Concat(kernelsgen.Variants(), variants) {
		runs := slices.Contains(usable, v.ISA) || v.Run == nil && v.Hash != "" // the latter is a GPU's
		all = append(all, listed{v.Name, v.Kernel, v.Format, v.ISA, v.Hash, runs, len(slots[v.Name]) > 0, append([]string{}, slots[v.Name]...)})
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

// gpuVariants emits the variants of the device that a model would run on, if that is a GPU. One that cannot be emitted
// has no hash.
func gpuVariants(c *cli.Command) (device string, all []abi.Variant, err error) {
	device, layers := value(c, settings.Device, &err), value(c, settings.GPULayers, &err)
	if err != nil || device == "cpu" || device == "auto" && layers == 0 {
		return "cpu", nil, err
	}
	found, err := gpus.Choose(device)
	if err != nil && device != "auto" {
		return "", nil, err
	} else if err != nil {
		if !errors.Is(err, hal.ErrNoDevice) {
			fmt.Fprintln(stderr(c), err)
		}
		return "cpu", nil, nil
	}
	entries := found.Target.Entries()
	all = make([]abi.Variant, len(entries))
	var group sync.WaitGroup
	for worker, workers := 0, cores.Logical(); worker < workers; worker++ {
		group.Go(func() {
			for i := worker; i < len(entries); i += workers {
				e := entries[i]
				all[i] = abi.Variant{Name: e.Name(), Kernel: e.Kernel.Name, Format: e.Kernel.Format, ISA: string(found.Target.Language)}
				if k, err := hal.Emit(found.Target, e); err == nil {
					all[i] = k.Variant
				}
			}
		})
	}
	group.Wait()
	return found.Box.Device, all, nil
}

// crownedSlots gives the slots that each variant holds. A sidecar that cannot be read gets a warning, as in a run.
func crownedSlots(c *cli.Command, device string) (slots map[string][]string, err error) {
	f, err := sidecar.Read(value(c, settings.TuneFile, new(error)))
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			fmt.Fprintln(stderr(c), err)
		}
		return nil, nil
	}
	here, err := status.Look(runtime.Options{Device: device, ISA: value(c, settings.ISA, new(error))})
	if err != nil {
		return nil, err
	}
	defer closing(here, &err)
	slots = map[string][]string{}
	for _, s := range here.Explain(f) {
		for _, crown := range s.Crowns {
			if crown.State == status.Used {
				slots[crown.Winner] = append(slots[crown.Winner], crown.Name)
			}
		}
	}
	return slots, nil
}
