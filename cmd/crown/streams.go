package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"text/tabwriter"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/status"
)

func stdout(c *cli.Command) io.Writer { return c.Root().Writer }
func stderr(c *cli.Command) io.Writer { return c.Root().ErrWriter }

// interruptibly runs a read apart, since one cannot be cancelled, and waits for it only until the context ends.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var got T
	done := make(chan error, 1)
	go func() {
		var err error
		got, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return none, ctx.Err()
	case err := <-done:
		return got, err
	}
}

func newTable(w io.Writer) *tabwriter.Writer { return tabwriter.NewWriter(w, 0, 0, 2, ' ', 0) }

func printJSON(c *cli.Command, v any) error {
	text, err := json.MarshalIndent(v, "", "  ")
	if err == nil {
		_, err = fmt.Fprintln(stdout(c), status.Tame(string(text)))
	}
	return err
}

// printable keeps a file's text from steering the terminal.
func printable(s string) string {
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

func mebibytes(n int64) string { return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20)) }
