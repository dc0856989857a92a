package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/ab"
	"github.com/crown/crown/cmd/crown/internal/check"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/runtime"
)

const checkTrials = 4

// checkKernels checks the CPU, a GPU, or under "auto" whichever of them a model would run on. Its output is a report
// that says all that a bug needs.
func checkKernels(ctx context.Context, c *cli.Command) error {
	usable, err := instructionSets(c)
	device, match := value(c, settings.Device, &err), c.String("match")
	edits := runtime.Options{Device: device, ISA: value(c, settings.ISA, &err), Override: value(c, settings.Override, &err)}
	value(c, settings.Tune, &err) // only to refuse a bad one: every variant is checked, crowned or not
	if err != nil {
		return err
	}
	if edits.Override != "" {
		return runEdits(ctx, ab.Options{Runtime: edits, Match: match, OnlyCheck: true, Timeout: hangTimeout, Out: stdout(c), Log: stderr(c)})
	}
	var suites []check.Suite
	if device == "auto" || device == "cpu" {
		if suites, err = cpuSuites(c, usable, match); err != nil {
			return err
		}
	}
	if device != "cpu" {
		driver, err := gpus.Open(device, "")
		if err == nil {
			defer func() { _ = driver.Close() }() // the checks are over
			crowned, err := searched(c, driver.Info().Name())
			if err != nil {
				return err
			}
			target := driver.Info().Target
			suites = append(suites, check.GPU(driver, withNamed(check.Entries(target), crowned, match, target.Named)))
		} else if device != "auto" || !errors.Is(err, hal.ErrNoDevice) {
			return err
		}
	}
	if !slices.ContainsFunc(suites, func(s check.Suite) bool { return len(s.Checks) > 0 }) {
		return fmt.Errorf("no variant's name contains %q", match)
	}
	fmt.Fprintf(stdout(c), "%s\n%v\n", build(), isa.Box(usable))
	failed := 0
	for _, s := range suites {
		right := 0
		for _, one := range s.Checks {
			if err := one.Run(checkTrials); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				fmt.Fprintln(stdout(c), "FAIL", err)
			} else {
				right++
			}
		}
		fmt.Fprintf(stdout(c), "%s: %d of %d variants %s the interpreter\n", s.Name, right, len(s.Checks), s.Verdict)
		failed += len(s.Checks) - right
	}
	if failed > 0 {
		return fmt.Errorf("%d variants are wrong on this box: please report that, with the lines above", failed)
	}
	return nil
}

func cpuSuites(c *cli.Command, sets []string, match string) ([]check.Suite, error) {
	crowned, err := searched(c, "cpu")
	if err != nil {
		return nil, err
	}
	return check.CPU(sets, withNamed(check.MatrixEntries(sets), crowned, match, catalogue.Named), match)
}
