package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/internal/settings"
)

func envCommand() *cli.Command {
	return &cli.Command{
		Name: "env", Usage: "show every setting's variable and its value", Action: env,
		Flags: []cli.Flag{&cli.BoolFlag{Name: "markdown", Usage: "print the settings' manual page instead"}},
	}
}

func env(_ context.Context, c *cli.Command) error {
	if c.Bool("markdown") {
		_, err := io.WriteString(stdout(c), settingsPage())
		return err
	}
	table := newTable(stdout(c))
	for _, s := range settings.All() {
		text, fromEnv, err := s.Show()
		if err != nil {
			text = err.Error()
		}
		source := "default"
		if fromEnv {
			source = "set"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", s.Describe().Env, source, text)
	}
	return table.Flush()
}

func settingsPage() string {
	page := "# Settings\n\nA flag overrides its variable. `crown env` shows the values in force, and `crown env --markdown` writes this page.\n\n" +
		"A size is a number of MiB, or has a suffix, as in `512M` or `1.5G`. K, M, G and T are powers of 1024, and a size is rounded up to\n" +
		"whole MiB.\n\n" +
		"| Flag | Variable | Type | Default | Meaning |\n|---|---|---|---|---|\n"
	for _, s := range settings.All() {
		info, flag := s.Describe(), ""
		if info.Short != "" {
			flag = "`-" + info.Short + "`, "
		}
		if info.Flag != "" {
			flag += "`--" + info.Flag + "`"
		}
		page += fmt.Sprintf("| %s | `%s` | %s | %s | %s |\n", flag, info.Env, strings.ReplaceAll(info.Type, "|", ", "), info.Default, info.Help)
	}
	return page
}
