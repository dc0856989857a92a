package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/urfave/cli/v3"
)

const embedModel = "sentence-transformers/all-MiniLM-L6-v2"

func embedCommand() *cli.Command {
	return &cli.Command{
		Name: "embed", Usage: "print a JSON array with a vector for each text; by default from " + embedModel, Action: embed,
		Description: "Without -p or -f, each line of the input is a text. An empty line is one too, so that the vectors stay in step.",
		Flags: computeFlags(
			&cli.StringSliceFlag{Name: "prompt", Aliases: []string{"p"}, Usage: "a text; may be repeated"},
			&cli.StringFlag{Name: "file", Aliases: []string{"f"}, TakesFile: true, Usage: "a file with a text on each line; - for the input"},
		),
	}
}

func embed(ctx context.Context, c *cli.Command) (err error) {
	texts, err := textsOf(ctx, c)
	if err != nil {
		return err
	}
	m, err := open(ctx, c, embedModel, nil)
	if err != nil {
		return err
	}
	defer closing(m, &err)
	vectors, err := m.Embed(ctx, texts)
	if err != nil {
		return err
	}
	lines := make([][]byte, len(vectors))
	for i, v := range vectors {
		if lines[i], err = json.Marshal(v); err != nil {
			return fmt.Errorf("the vector of text %d is not finite: %w", i+1, err)
		}
	}
	_, err = fmt.Fprintf(stdout(c), "[%s]\n", bytes.Join(lines, []byte(",\n ")))
	return err
}

func textsOf(ctx context.Context, c *cli.Command) (texts []string, err error) {
	path := standardInput
	switch {
	case c.IsSet("prompt") && c.IsSet("file"):
		return nil, usagef("give the texts with -p or with -f, not both")
	case c.IsSet("prompt"):
		return c.StringSlice("prompt"), checkText("-p", c.StringSlice("prompt")...)
	case c.IsSet("file"):
		path = c.String("file")
	}
	all, err := readText(ctx, c, path)
	for line := range strings.Lines(all) {
		texts = append(texts, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
	}
	return texts, err
}
