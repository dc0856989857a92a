// Package check lists the comparisons of a device's variants with the interpreter.
package check

import (
	"slices"
	"strings"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/isa"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// A Suite is the checks of one instruction set or device.
type Suite struct {
	Name, Verdict string
	Checks        []Check
}

// A Check runs a variant's first few trials.
type Check struct {
	Variant string
	Run     func(trials int) error
}

// MatrixEntries returns what a search starts from on the matrix unit of the highest of some instruction sets, if it has one
// that the system lets us use.
func MatrixEntries(sets []string) []catalogue.Entry {
	if highest := sets[len(sets)-1]; isa.Enable(highest) == nil {
		return catalogue.MatrixEntries(highest)
	}
	return nil
}

// CPU returns a suite for each instruction set: those of the binary's variants, and of some more, whose names contain a text.
func CPU(sets []string, more []catalogue.Entry, match string) (suites []Suite, _ error) {
	variants := kernelsgen.Variants()
	for _, e := range more {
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
		s := Suite{Name: set, Verdict: "equal"}
		for _, v := range variants {
			if v.ISA == set && strings.Contains(v.Name, match) {
				s.Checks = append(s.Checks, Check{v.Name, func(trials int) error { return verify.Variant(v, trials) }})
			}
		}
		suites = append(suites, s)
	}
	return suites, nil
}

// Entries returns the variants that stand for all of a GPU's.
func Entries(t gpu.Target) []gpu.Entry { return append(t.Entries(), t.FusedSamples()...) }

// GPU returns the suite of some of a device's variants.
func GPU(driver hal.Driver, entries []gpu.Entry) Suite {
	s := Suite{Name: driver.Info().Box.String(), Verdict: "match"}
	for _, e := range entries {
		s.Checks = append(s.Checks, Check{e.Name(), func(trials int) error {
			k, err := hal.Emit(driver.Info().Target, e)
			if err != nil {
				return err
			}
			return hal.Check(driver, k, trials)
		}})
	}
	return s
}
