package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
)

func doctorCommand() *cli.Command {
	return &cli.Command{Name: "doctor", Usage: "list the devices and their features, and why each is or is not used", Action: doctor}
}

func doctor(_ context.Context, c *cli.Command) error {
	var report strings.Builder
	cpuUse, taken := "used: no GPU can serve", ""
	for _, api := range gpus.APIs {
		candidates, err := api.Candidates()
		if err != nil {
			fmt.Fprintf(&report, "%s\n  not used: %v\n", api.Name, err)
		}
		for i, d := range candidates {
			use := "used"
			switch {
			case d.Unfit != nil:
				use = fmt.Sprint("not used: ", d.Unfit)
			case i > 0 && gpus.Peers(candidates[0], d):
				use = fmt.Sprintf("used with --device %s, and for the layers that do not fit %s", d.Name(), candidates[0].Name())
			case i > 0:
				use = fmt.Sprintf("used with --device %s: %s comes first", d.Name(), printable(candidates[0].Box.Model))
			case d.Target.Software:
				use = fmt.Sprintf("used only with --device %s: it runs on the CPU", api.Name)
			case taken != "":
				use = fmt.Sprintf("used only with --device %s: %s comes first", api.Name, taken)
			default:
				cpuUse, taken = "used with --device cpu, and for the layers that do not fit the GPU", api.Name
			}
			fmt.Fprintf(&report, "%s: %s, driver %s\n  %s\n  %d MiB, in bindings of up to %d MiB\n  %s\n",
				d.Name(), printable(d.Box.Model), d.Box.Driver, strings.Join(d.Box.Features, ", "), d.Memory>>20, d.BindingBytes>>20, use)
		}
	}
	box := isa.Box(isa.Usable())
	_, err := fmt.Fprintf(stdout(c), "cpu: %s\n  %s\n  %d cores, %d threads\n  %s\n%s",
		box.Model, strings.Join(box.Features, ", "), cores.Physical(), cores.Logical(), cpuUse, &report)
	return err
}
