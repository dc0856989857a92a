package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune"
)

func tuneCommand() *cli.Command {
	return &cli.Command{
		Name: "tune", Usage: "search for the fastest kernels, for a model or for the usual formats, and save the winners", Action: runTune,
		Flags: computeFlags(
			&cli.DurationFlag{Name: "budget", Value: tune.DefaultBudget, Usage: "how long it may take", Validator: positive, Local: true},
			&cli.BoolFlag{Name: "from-scratch", Usage: "start from the plain loops, with no shipped default or earlier crown", Local: true},
		),
		Commands: sidecarCommands(),
	}
}

func runTune(ctx context.Context, c *cli.Command) error {
	name, with, err := modelAndOptions(c, "")
	if err != nil {
		return err
	}
	if err := spareInputs(ctx, c, with.TuneFile, name, with); err != nil {
		return err
	}
	o := tune.Options{Budget: c.Duration("budget"), FromScratch: c.Bool("from-scratch"), Log: stdout(c)}
	if name == "" {
		err = tune.Box(ctx, with, o)
	} else {
		var m *runtime.Model
		if m, err = open(ctx, c, name, func(o *runtime.Options) { o.Tune = "use" }); err != nil {
			return err
		}
		err = tune.Model(ctx, m, o)
		closing(m, &err)
	}
	if err == nil {
		fmt.Fprintln(stderr(c), "the crowns are in", with.TuneFile)
	} else if ctx.Err() != nil {
		fmt.Fprintln(stderr(c), "the races that ended are in", with.TuneFile)
	}
	return err
}
