package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/home"
	"github.com/crown/crown/internal/settings"
)

func cacheCommand() *cli.Command {
	return &cli.Command{Name: "cache", Usage: "list and remove the models and other files in CROWN_HOME", Commands: []*cli.Command{
		{
			Name: "list", Usage: "list what is in CROWN_HOME, with its size", Action: inHome(listCache),
			Flags: []cli.Flag{jsonFlag()},
		},
		{
			Name: "remove", Usage: "remove items from CROWN_HOME", ArgsUsage: "[NAME...]", Action: inHome(removeCached),
			Description: "A NAME is one that `crown cache list` shows, or a folder above it.\n" +
				"Tuning results go only when they are named, and files that are not Crown's never do.",
			Flags: []cli.Flag{&cli.BoolFlag{Name: "all", Usage: "everything that Crown can download or make again"}},
		},
	}}
}

func inHome(action func(c *cli.Command, dir string, items []home.Item) error) cli.ActionFunc {
	return func(_ context.Context, c *cli.Command) (err error) {
		dir, tuneFile := value(c, settings.Home, &err), value(c, settings.TuneFile, &err)
		if err != nil {
			return err
		}
		items, err := home.List(dir, tuneFile)
		if err != nil {
			return err
		}
		return action(c, dir, items)
	}
}

func listCache(c *cli.Command, dir string, items []home.Item) error {
	if c.Bool("json") {
		return printJSON(c, items)
	}
	table, total := newTable(stdout(c)), int64(0)
	for _, item := range items {
		size := ""
		if item.What != home.Foreign {
			size, total = mebibytes(item.Bytes), total+item.Bytes
		}
		fmt.Fprintf(table, "%s\t%12s\t%s\n", printable(item.Name), size, item.What)
	}
	fmt.Fprintf(table, "%s in %s\n", mebibytes(total), dir)
	return table.Flush()
}

func removeCached(c *cli.Command, dir string, items []home.Item) (err error) {
	if c.Bool("all") == c.Args().Present() {
		return usagef("give either --all or names from `crown cache list`")
	}
	if c.Bool("all") {
		items = slices.DeleteFunc(items, func(item home.Item) bool { return !item.Disposable() })
	} else if items, err = home.Choose(items, c.Args().Slice()); err != nil {
		return err
	}
	for _, item := range items {
		if err := item.Remove(dir); err != nil {
			return err
		}
		fmt.Fprintf(stdout(c), "removed %s (%s)\n", printable(item.Name), mebibytes(item.Bytes))
	}
	return nil
}
