package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/doctor"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "list the devices and their features, and why each is or is not used; or check, tune and time them",
		Flags: append(flagsOf(settings.Device),
			&cli.BoolFlag{Name: "bench", Usage: "check, tune and time each GPU, or else the CPU, and write a report to paste into a bug"},
			&cli.DurationFlag{Name: "budget", Value: doctor.DefaultBudget, Usage: "with --bench, how long it may take", Validator: positive},
			&cli.StringFlag{
				Name: "output", Aliases: []string{"o"}, TakesFile: true, Value: "crown-doctor.txt",
				Usage: "with --bench, the report's file, which gets a number if it exists; the crowns go beside it",
			},
		),
		Action: func(ctx context.Context, c *cli.Command) error {
			if c.Bool("bench") {
				return examine(ctx, c)
			}
			if c.IsSet(settings.Device.Flag) || c.IsSet("budget") || c.IsSet("output") {
				return usagef("--device, --budget and -o are for --bench")
			}
			return listDevices(c)
		},
		Commands: []*cli.Command{{Name: "child", Hidden: true, Action: func(ctx context.Context, c *cli.Command) error {
			return doctor.Serve(ctx, c.Root().Reader, stdout(c))
		}}},
	}
}

func examine(ctx context.Context, c *cli.Command) error {
	self, err := os.Executable()
	o := doctor.Options{
		Device: value(c, settings.Device, &err), Budget: c.Duration("budget"), Output: c.String("output"), Build: build(),
		Child: []string{self, "doctor", "child"}, Out: stdout(c), Log: stderr(c), Scope: doctor.Everything(),
	}
	if err != nil {
		return err
	}
	if o.Output == "" || o.Output == "-" || os.IsPathSeparator(o.Output[len(o.Output)-1]) {
		return usagef("-o is %q, but must name a file; the report goes to the output too", o.Output)
	}
	return doctor.Run(ctx, o)
}

func listDevices(c *cli.Command) error {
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
