package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/urfave/cli/v3"
)

func versionCommand() *cli.Command {
	return &cli.Command{Name: "version", Usage: "print the versions of Crown and Go", Action: func(_ context.Context, c *cli.Command) error {
		_, err := fmt.Fprintln(stdout(c), build())
		return err
	}}
}

// build says which binary this is, for a bug report.
func build() string {
	version := "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	return fmt.Sprintf("crown %s, %s %s/%s", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
