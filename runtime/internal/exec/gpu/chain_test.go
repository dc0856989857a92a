package gpu

import (
	"bytes"
	"slices"
	"testing"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// Lavapipe would hide a missing barrier between two stages, and the interpreter does not.
func TestEveryFamilysChainsAreNamedAndFreeOfRaces(t *testing.T) {
	seen, targets := map[*kernels.Kernel]bool{}, []catalogue.Target{catalogue.Baseline(), catalogue.CUDA(80)}
	for i, name := range synth.TinyNames {
		d := unloaded(t, synth.Tiny(name), []string{"Q4_K_M", "Q4_0", "F16"}[i%3], kernels.Codecs()[i/2%3])
		for _, u := range d.Uses {
			if u.Kernel.Stages == nil || seen[u.Kernel] {
				continue
			}
			seen[u.Kernel] = true
			e := targets[len(seen)%2].Fused(u.Kernel)
			if named, ok := catalogue.Named(e.Name()); !ok || named.Kernel != e.Kernel || named.Schedule.String() != e.Schedule.String() {
				t.Errorf("%s does not give its variant", e.Name())
			}
			if testenv.Full() || len(seen)%3 == 0 {
				interpret(t, targets[len(seen)%2], e)
			}
		}
	}
}

func interpret(t *testing.T, target catalogue.Target, e catalogue.Entry) {
	t.Helper()
	k, err := hal.Emit(target, e)
	if err != nil {
		t.Fatal(err)
	}
	trial, err := verify.Draw(k.Variant, 0)
	var got [][]byte
	for _, data := range trial.Before {
		got = append(got, bytes.Clone(data))
	}
	if err == nil {
		err = k.Program.RunThreads(got, trial.Params)
	}
	if err == nil {
		err = trial.Near(k.Program, got)
	}
	if err != nil {
		t.Errorf("%s: %v", k.Name, err)
	}
}

func TestAChainsKernelsTakeThePlaceOfItsOpsAmongTheTunables(t *testing.T) {
	d := unloaded(t, synth.Tiny("llama"), "Q4_K_M", kernels.F16)
	steps := decodeSteps(t, d)
	for _, tunable := range d.tunables {
		launched := slices.ContainsFunc(steps, func(s hal.Step) bool { return s.Kernel.Kernel == tunable.Kernel && s.Kernel.Format == tunable.Format })
		if k := d.table.Recipe(tunable.Default).Kernel; (k.Fusible() || k.Stages != nil) && !launched {
			t.Errorf("%v is a tunable, and has no call", tunable)
		}
	}
	for _, s := range steps {
		if _, ok := d.candidate(s.Kernel.Name); !ok {
			t.Errorf("%s is called, and no tunable has it", s.Kernel.Name)
		}
	}
}
