package main

import (
	"context"
	"fmt"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/perplexity"
	"github.com/crown/crown/runtime"
)

// usualChunk is llama-perplexity's, with which published figures are made.
const usualChunk = 512

func perplexityCommand() *cli.Command {
	return &cli.Command{
		Name: "perplexity", Usage: "measure how well a model predicts a text, as llama-perplexity does", Action: measurePerplexity,
		Description: fmt.Sprintf("The text is cut into chunks of -c tokens, %d by default, and the second half of each is scored.", usualChunk),
		Flags: computeFlags(
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Required: true, Usage: "the file that holds the text; - for the input"},
			&cli.IntFlag{Name: "chunks", Value: -1, Usage: "the most chunks to read; -1 for all"},
			&cli.StringFlag{Name: "against", Usage: "a model with the same vocabulary, from which to measure the KL divergence"},
		),
	}
}

func measurePerplexity(ctx context.Context, c *cli.Command) (err error) {
	o, err := options(c)
	switch chunks := c.Int("chunks"); {
	case err != nil:
		return err
	case chunks < 1 && chunks != -1:
		return usagef("--chunks is %d, but must be at least 1, or -1 for all", chunks)
	case o.Context != 0 && o.Context < perplexity.LeastChunk:
		return usagef("a chunk of %d tokens has none to score: -c must be at least %d", o.Context, perplexity.LeastChunk)
	case c.IsSet("against") && c.String("against") == "":
		return usagef("--against names no model")
	}
	text, err := readText(ctx, c, c.String("file"))
	if err != nil {
		return err
	}
	test := perplexity.Test{Text: text, Chunks: c.Int("chunks"), Log: stderr(c)}
	if test.Model, err = open(ctx, c, runtime.DefaultModel, func(o *runtime.Options) { o.MaxContext = usualChunk }); err != nil {
		return err
	}
	defer closing(test.Model, &err)
	if c.IsSet("against") {
		o.Context, o.Override, o.Pin = test.Model.Context(), "", "" // those name the kernels of the model under test
		if test.Against, err = runtime.Open(ctx, c.String("against"), o); err != nil {
			return err
		}
		defer closing(test.Against, &err)
	}
	r, err := test.Run(ctx)
	if err != nil {
		return err
	}
	table := newTable(stdout(c))
	fmt.Fprintf(table, "tokens scored\t%d, in %d chunks of %d\n", r.Loss.Count, r.Chunks, test.Model.Context())
	fmt.Fprintf(table, "perplexity\t%.4f ± %.4f\n", r.Loss.Exp(), r.Loss.Exp()*r.Loss.StandardError())
	if test.Against != nil {
		fmt.Fprintf(table, "the other's\t%.4f ± %.4f\n", r.OtherLoss.Exp(), r.OtherLoss.Exp()*r.OtherLoss.StandardError())
		fmt.Fprintf(table, "KL divergence\t%.6f ± %.6f\n", r.Divergence.Value(), r.Divergence.StandardError())
		fmt.Fprintf(table, "same top token\t%.2f%% ± %.2f%%\n", 100*r.SameTop.Value(), 100*r.SameTop.StandardError())
	}
	return table.Flush()
}
