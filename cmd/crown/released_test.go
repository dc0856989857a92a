package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/internal/release"
	"github.com/crown/crown/internal/settings"
)

// visibleCommands includes those that the library adds when it runs, apart from help.
func visibleCommands(t *testing.T) map[string]*cli.Command {
	root, all := rootCommand(), map[string]*cli.Command{}
	root.Writer = io.Discard
	must(t, root.Run(t.Context(), []string{"crown", "version"}))
	var visit func(c *cli.Command, path string)
	visit = func(c *cli.Command, path string) {
		all[path] = c
		for _, sub := range c.VisibleCommands() {
			visit(sub, path+" "+sub.Name)
		}
	}
	visit(root, "crown")
	return all
}

// A line holds one fact that a script may rest on, so that an addition leaves every old line true.
func TestReleasedFlags(t *testing.T) {
	var lines []string
	for path, c := range visibleCommands(t) {
		var required []string
		for _, f := range c.Flags {
			name, operand := f.Names()[0], ""
			if name == "help" {
				continue
			}
			if f.(cli.DocGenerationFlag).TakesValue() {
				operand = " VALUE"
			}
			if f.(cli.RequiredFlag).IsRequired() {
				required = append(required, "--"+name)
			}
			lines = append(lines, fmt.Sprintf("%s --%s%s", path, name, operand))
			for _, alias := range f.Names()[1:] {
				lines = append(lines, fmt.Sprintf("%s -%s is --%s", path, alias, name))
			}
		}
		slices.Sort(required)
		lines = append(lines, fmt.Sprintf("%s needs %v", path, required))
	}
	release.Check(t, "flags.txt", lines)
}

func TestReleasedVariables(t *testing.T) {
	var lines []string
	for _, s := range settings.All() {
		info := s.Describe()
		for choice := range strings.SplitSeq(info.Type, "|") {
			lines = append(lines, info.Env+" takes "+choice)
		}
		if info.Flag != "" {
			lines = append(lines, info.Env+" is --"+info.Flag)
		}
	}
	release.Check(t, "variables.txt", lines)
}
