package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/crown/crown/cmd/crown/internal/ab"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/isa"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime"
)

const checkTrials = 4

// A suite is the checks of one instruction set or device.
type suite struct {
	name, verdict string
	checks        []func() error
}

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
	var suites []suite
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
			suites = append(suites, gpuSuite(driver, crowned, match))
		} else if device != "auto" || !errors.Is(err, hal.ErrNoDevice) {
			return err
		}
	}
	if !slices.ContainsFunc(suites, func(s suite) bool { return len(s.checks) > 0 }) {
		return fmt.Errorf("no variant's name contains %q", match)
	}
	fmt.Fprintf(stdout(c), "%s\n%v\n", build(), isa.Box(usable))
	failed := 0
	for _, s := range suites {
		right := 0
		for _, check := range s.checks {
			if err := check(); ctx.Err() != nil {
				return ctx.Err()
			} else if err != nil {
				fmt.Fprintln(stdout(c), "FAIL", err)
			} else {
				right++
			}
		}
		fmt.Fprintf(stdout(c), "%s: %d of %d variants %s the interpreter\n", s.name, right, len(s.checks), s.verdict)
		failed += len(s.checks) - right
	}
	if failed > 0 {
		return fmt.Errorf("%d variants are wrong on this box: please report that, with the lines above", failed)
	}
	return nil
}

func cpuSuites(c *cli.Command, sets []string, match string) (suites []suite, _ error) {
	crowned, err := searched(c, "cpu")
	if err != nil {
		return nil, err
	}
	variants := kernelsgen.Variants()
	var matrix []catalogue.Entry
	if highest := sets[len(sets)-1]; isa.Enable(highest) == nil {
		matrix = catalogue.MatrixEntries(highest)
	}
	for _, e := range withNamed(matrix, crowned, match, catalogue.Named) {
		if _, linked := override.Linked(e.Name()); linked || e.ISA.Name == emit.Portable || !slices.Contains(sets, e.ISA.Name) {
			continue
		}
		v, _, err := e.Load()
		if err != nil {
			return nil, err
		}
		variants = append(variants, v)
	}
	for _, set := range sets {
		s := suite{name: set, verdict: "equal"}
		for _, v := range variants {
			if v.ISA == set && strings.Contains(v.Name, match) {
				s.checks = append(s.checks, func() error { return verify.Variant(v, checkTrials) })
			}
		}
		suites = append(suites, s)
	}
	return suites, nil
}

func gpuSuite(driver hal.Driver, crowned []*abi.Variant, match string) suite {
	s, target := suite{name: driver.Info().Box.String(), verdict: "match"}, driver.Info().Target
	for _, e := range withNamed(append(target.Entries(), target.FusedSamples()...), crowned, match, target.Named) {
		s.checks = append(s.checks, func() error {
			k, err := hal.Emit(target, e)
			if err != nil {
				return err
			}
			return hal.Check(driver, k, checkTrials)
		})
	}
	return s
}
