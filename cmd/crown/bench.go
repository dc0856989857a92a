package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/bench"
	"github.com/crown/crown/runtime"
)

const benchModel = "random:llama-3.2-1b:Q4_K_M"

func benchCommand() *cli.Command {
	counts := func(name, short string, value int, usage string) cli.Flag {
		return &cli.IntSliceFlag{Name: name, Aliases: []string{short}, Value: []int{value}, Usage: usage + "; may be a list",
			Validator: func(list []int) error {
				return cmp.Or(within(0, 1<<24)(slices.Min(list)), within(0, 1<<24)(slices.Max(list)))
			}}
	}
	return &cli.Command{
		Name: "bench", Usage: "time prefill and decode, as llama-bench does; by default on " + benchModel, Action: runBench,
		Flags: computeFlags(
			counts("n-prompt", "p", 512, "tokens in the prompt test, or 0 for none"),
			counts("n-gen", "n", 128, "tokens in the generating test, or 0 for none"),
			counts("n-depth", "d", 0, "tokens in the cache before each test"),
			&cli.IntFlag{Name: "repetitions", Aliases: []string{"r"}, Value: 5, Usage: "times to run each test", Validator: atLeast(1)},
			&cli.IntFlag{Name: "parallel", Aliases: []string{"np"}, Value: 1, Usage: "sequences that generate together", Validator: atLeast(1)},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Value: "md", Usage: "md or json"},
			&cli.BoolFlag{Name: "profile", Usage: "also show where each test's time goes"},
			&cli.StringFlag{Name: "vs", Usage: "a llama-bench program to alternate with, on the same file and threads"},
			&cli.StringSliceFlag{Name: "vs-flags", Usage: `more flags for that program, such as "-fa 1"; of several sets, the fastest counts`},
		),
	}
}

func benchTests(c *cli.Command) (tests []bench.Test, longest int) {
	for _, depth := range c.IntSlice("n-depth") {
		for _, n := range c.IntSlice("n-prompt") {
			tests = append(tests, bench.Test{Prompt: n, Depth: depth, Parallel: 1})
		}
		for _, n := range c.IntSlice("n-gen") {
			tests = append(tests, bench.Test{Generate: n, Depth: depth, Parallel: c.Int("parallel")})
		}
	}
	tests = slices.DeleteFunc(tests, func(t bench.Test) bool { return t.Prompt+t.Generate == 0 })
	for _, t := range tests {
		longest = max(longest, t.Depth+t.Prompt+t.Generate)
	}
	return tests, longest
}

func runBench(ctx context.Context, c *cli.Command) (err error) {
	tests, longest := benchTests(c)
	switch output := c.String("output"); {
	case output != "md" && output != "json":
		return usagef("-o is %q, but must be md or json", output)
	case len(tests) == 0:
		return usagef("-p and -n are both 0, which leaves nothing to time")
	case c.IsSet("vs") && c.Int("parallel") > 1:
		return usagef("llama-bench has no --parallel to compare with")
	case c.IsSet("vs-flags") && !c.IsSet("vs"):
		return usagef("--vs-flags needs --vs")
	}
	plan := bench.Plan{Repetitions: c.Int("repetitions"), Profile: c.Bool("profile")}
	if c.IsSet("vs") {
		plan.Peer = &bench.Peer{FlagSets: c.StringSlice("vs-flags")}
		if plan.Peer.Program, err = exec.LookPath(c.String("vs")); err != nil { // before the model's file, which may take long to make
			return fmt.Errorf("the peer: %w", err)
		}
		if plan.Peer.Model, err = pull(ctx, c, benchModel); err != nil {
			return err
		}
	}
	m, err := open(ctx, c, benchModel, func(o *runtime.Options) { o.Context, o.Sequences = cmp.Or(o.Context, longest), c.Int("parallel") })
	if err != nil {
		return err
	}
	defer closing(m, &err)
	defer reportTraffic(c, m)
	var results []bench.Result
	for _, t := range tests {
		fmt.Fprintln(stderr(c), "timing", t)
		r, err := plan.Run(ctx, m, t)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	if c.String("output") == "json" {
		return printJSON(c, results)
	}
	return bench.Print(stdout(c), results)
}
