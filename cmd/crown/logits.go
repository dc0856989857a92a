package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"strconv"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/runtime"
)

func logitsCommand() *cli.Command {
	return &cli.Command{
		Name: "logits", Usage: "write the logits after each token, as rows of little-endian float32", Action: logits,
		Flags: computeFlags(
			&cli.StringFlag{Name: "tokens", Required: true, Usage: "token ids, such as 1,2,3 or what tokenize prints"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, TakesFile: true, Required: true,
				Usage: "the file to write; - for the output"},
		),
	}
}

func logits(ctx context.Context, c *cli.Command) (err error) {
	var tokens []int32
	for field := range strings.SplitSeq(strings.Trim(c.String("tokens"), "[] \r\n"), ",") {
		id, err := strconv.ParseInt(strings.TrimSpace(field), 10, 32)
		if err != nil {
			return usagef("--tokens has %q, which is not a token id", field)
		}
		tokens = append(tokens, int32(id))
	}
	name, o, err := modelAndOptions(c, runtime.DefaultModel)
	if err == nil && c.String("output") != "-" {
		err = spareInputs(ctx, c, c.String("output"), name, o, o.TuneFile)
	}
	if err != nil {
		return err
	}
	m, err := open(ctx, c, name, nil)
	if err != nil {
		return err
	}
	defer closing(m, &err)
	s, err := m.NewSequence()
	if err != nil {
		return err
	}
	return writeOutput(c, func(w io.Writer) error {
		out := bufio.NewWriter(w) // which keeps its first error for Flush
		err := m.Feed(ctx, []runtime.Input{{Sequence: s, Tokens: tokens, AllLogits: true}}, func(_, _ int, row []float32) {
			_ = binary.Write(out, binary.LittleEndian, row)
		})
		return cmp.Or(err, out.Flush())
	})
}
