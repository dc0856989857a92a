package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/ab"
)

func abCommand() *cli.Command {
	tokens := within(0, 1<<20)
	return &cli.Command{
		Name: "ab", Usage: "check edited kernels against the interpreter, and race them against the generated ones", Action: runAB,
		Description: "The edits are the files in the --override folder that differ from a dump. They are code, and run with your rights.\n" +
			"With -m, whole passes are raced too. With -m and --pin alone, the pins are raced against the selected variants.\n" +
			"A ratio above 1 means that the edit is faster; its 95% confidence interval follows it.",
		Flags: computeFlags(
			matchFlag(),
			&cli.IntFlag{Name: "n-prompt", Aliases: []string{"p"}, Value: 120, Usage: "with -m, the prompt's tokens; 0 for none", Validator: tokens},
			&cli.IntFlag{Name: "n-gen", Aliases: []string{"n"}, Value: 32, Usage: "with -m, the tokens to decode; 0 for none", Validator: tokens},
			&cli.DurationFlag{Name: "budget", Value: 30 * time.Second, Usage: "how long it may take", Validator: positive},
			&cli.DurationFlag{Name: "timeout", Value: hangTimeout, Usage: "how long an edit may run before it counts as hung", Validator: positive},
		),
		Commands: []*cli.Command{{Name: "child", Hidden: true, Action: func(ctx context.Context, c *cli.Command) error {
			return ab.Serve(ctx, c.Root().Reader, stdout(c))
		}}},
	}
}

func runAB(ctx context.Context, c *cli.Command) (err error) {
	o := ab.Options{
		Match: c.String("match"), Prompt: c.Int("n-prompt"), Decode: c.Int("n-gen"),
		Budget: c.Duration("budget"), Timeout: c.Duration("timeout"), Out: stdout(c), Log: stderr(c),
	}
	o.Model, o.Runtime, err = modelAndOptions(c, "")
	switch with := o.Runtime; {
	case err != nil:
		return err
	case with.Override == "" && with.Pin == "":
		return usagef("there is nothing to race: give --override DIR, or -m with --pin KERNEL=VARIANT")
	case o.Model == "" && (with.Override == "" || c.IsSet("pin") || c.IsSet("n-prompt") || c.IsSet("n-gen")):
		return usagef("--pin, -p and -n are for a model: name one with -m")
	case with.Override == "" && o.Match != "":
		return usagef("--match picks among files: name their folder with --override")
	case o.Prompt == 0 && o.Decode == 0:
		return usagef("-p and -n are both 0, which leaves no pass to race")
	case with.Context != 0 && o.Model != "" && with.Context < max(o.Prompt, o.Decode):
		return usagef("a context of %d tokens is too short for -p %d and -n %d", with.Context, o.Prompt, o.Decode)
	}
	return runEdits(ctx, o)
}

// hangTimeout is how long an edit may usually run.
const hangTimeout = 20 * time.Second

// runEdits gives the edits to children of this program.
func runEdits(ctx context.Context, o ab.Options) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	o.Child = []string{self, "kernels", "ab", "child"}
	if err = ab.Run(ctx, o); errors.Is(err, ab.ErrWhichDevice) {
		return usageError{err}
	}
	return err
}
