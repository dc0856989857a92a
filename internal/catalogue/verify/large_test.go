package verify

import (
	"bytes"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/testing/testenv"
)

// A large trial has no other judge than the kernel itself, so here the interpreter checks its bounds and its result.
func TestLargeTrialsAreValidCalls(t *testing.T) {
	seen := map[string]bool{}
	for _, v := range runnable() {
		if !testenv.Full() && (seen[v.Kernel] || v.ISA == "portable" || IsProduct(v) && v.Format != "Q4_0") {
			continue
		}
		seen[v.Kernel] = true
		trial, err := Large(v)
		if IsProduct(v) {
			trial, err = Product(v, 128, 256, max(v.Steps["token"], 1))
		}
		if err != nil {
			t.Fatalf("%s: %v", v.Name, err)
		}
		for _, data := range trial.Before {
			trial.After = append(trial.After, bytes.Clone(data))
		}
		if err = trial.Kernel.Run(trial.After, trial.Params); err == nil {
			err = trial.Run(v.Run)
		}
		if err != nil {
			t.Errorf("%s: %v", v.Name, err)
		}
		if err := trial.Agree(v.Run, func(*abi.Args) {}); err == nil || !strings.Contains(err.Error(), "the generated kernel's") {
			t.Errorf("%s: an edit that does nothing gets %v", v.Name, err)
		}
	}
}
