package hal

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/ir/quant"
)

// CheckAtStart is the [Check] that a kernel must pass before its first use. One that reads a weight format also gets the
// trial whose scales are all subnormal.
func CheckAtStart(driver Driver, k *Kernel) error {
	for name := range strings.SplitSeq(k.Format, "+") {
		if f, ok := quant.Lookup(name); ok && f.Float == 0 {
			return Check(driver, k, 2)
		}
	}
	return Check(driver, k, 1)
}

// Check runs a kernel's first few trials on the device, and compares the results with the interpreter's.
// If only an edit of the kernel fails, the error is an [override.Error].
func Check(driver Driver, k *Kernel, trials int) error {
	err := check(driver, k, trials)
	if err == nil || k.File == "" || errors.Is(err, ErrOutOfMemory) {
		return err
	}
	original := &Kernel{Variant: k.Variant, Program: k.Program, Code: k.Generated, beyond: k.beyond}
	original.Hash += " as generated"
	if driverErr := check(driver, original, trials); errors.As(driverErr, new(wrongResult)) {
		return driverErr
	}
	if wrong, ok := errors.AsType[wrongResult](err); ok {
		return override.Errorf("%s gives wrong results: %w", k.File, wrong.cause)
	}
	return override.Errorf("%s does not run: %w", k.File, err)
}

type wrongResult struct {
	variant string
	cause   error
}

func (w wrongResult) Error() string {
	return fmt.Sprintf("the driver computes %s wrongly: %v", w.variant, w.cause)
}

func check(driver Driver, k *Kernel, trials int) error {
	variants := slices.Repeat([]abi.Variant{k.Variant}, trials)
	if k.beyond != nil { // the usual trials are too small to fill a large tile
		variants = append(variants, abi.Variant{Kernel: k.Kernel, Format: k.Format, Steps: k.beyond})
	}
	for n, v := range variants {
		trial, err := verify.Draw(v, n)
		if err != nil {
			return err
		}
		got, err := Try(driver, k, trial)
		if err != nil {
			return fmt.Errorf("variant %s: %w", k.Name, err)
		}
		if err := trial.Near(k.Program, got); err != nil {
			return wrongResult{k.Name, err}
		}
	}
	return nil
}

// arguments returns a trial's grid, and its buffers followed by the workspace if the program has one.
func (k *Kernel) arguments(trial verify.Trial) (grid [3]int, buffers [][]byte, err error) {
	grid, err = k.Program.Workgroups(trial.Params)
	if each := k.Program.Workspace(); each > 0 && err == nil {
		return grid, append(slices.Clip(trial.Before), make([]byte, each*grid[0]*grid[1]*grid[2])), nil
	}
	return grid, trial.Before, err
}

func aligned(size int) int { return (size + Alignment - 1) / Alignment * Alignment }

// Try runs a kernel once on a trial's buffers, and returns what it leaves in them.
func Try(driver Driver, k *Kernel, trial verify.Trial) (after [][]byte, err error) {
	grid, before, err := k.arguments(trial)
	if err != nil {
		return nil, err
	}
	step := Step{Kernel: k, Params: trial.Params, Grid: grid}
	for _, data := range before {
		b, err := driver.Alloc(aligned(len(data)), Staging)
		if err != nil {
			return nil, err
		}
		defer b.Close()
		copy(b.Bytes(), data)
		step.Ranges = append(step.Ranges, Range{b, 0, len(b.Bytes())})
	}
	if err := RunOnce(driver, []Step{step}, nil); err != nil {
		return nil, err
	}
	for i, data := range trial.Before {
		after = append(after, slices.Clone(step.Ranges[i].Bytes()[:len(data)]))
	}
	return after, nil
}
