package gpu_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// expertBases returns the base of each plan of a format's three products with experts.
func expertBases(t *testing.T, device gpu.Target, format string) (all []gpu.Entry) {
	f, _ := quant.Lookup(format)
	for _, e := range device.Experts(f) {
		stem := strings.TrimSuffix(e.Name(), e.Plan)
		for _, plan := range []string{"packed", "staged", "split", "floatsplit"} {
			if base, ok := device.Named(stem + plan); ok {
				all = append(all, base)
			}
		}
	}
	if len(all) < 4 {
		t.Fatalf("%s has only %d plans", format, len(all))
	}
	return all
}

func TestRandomSchedulesOfExpertsAreRight(t *testing.T) {
	for i, name := range []string{"lavapipe8", "sm_80", "apple7"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed, random := bedNamed(name), rand.New(rand.NewPCG(uint64(i), 2))
			bed.sms = nil // A searched variant may spill, and then loses its race.
			fits := func(e gpu.Entry) bool {
				_, err := e.Emit(bed.device, nil)
				if err != nil && !strings.Contains(err.Error(), "shared memory") {
					t.Errorf("a schedule that is past no limit does not lower: %v", err)
				}
				return err == nil
			}
			var all []candidate
			for j, format := range []string{"Q4_0", "Q4_K", "F16", "Q6_K"} {
				for k, base := range expertBases(t, bed.device, format) {
					if !testenv.Full() && (j > 0 || k%3 != i) {
						continue
					}
					c, source := newCandidate(t, walk(t, bed.device, base, random, fits), bed.device), irtest.NewSource(2*k)
					source.Steps = c.Beyond()
					c.trials = []trial{newTrial(t, irtest.IR(t, c.Kernel), irtest.Draw(t, c.Kernel, source)), draw(t, c.Entry, 1)}
					all = append(all, c)
				}
			}
			bed.check(t, all)
		})
	}
}

func TestTheExpertsPlansDoWhatTheyAreFor(t *testing.T) {
	device := gpu.CUDA(80)
	for _, e := range expertBases(t, device, "Q4_K") {
		c, ops := newCandidate(t, e, device), map[ir.Op]int{}
		for n := range ir.Walk(c.Program.Body) {
			ops[n.Op]++
		}
		if floats := e.Plan == "floatsplit" || e.Plan == "staged"; floats != (ops[ir.OpDot4] == 0) {
			t.Errorf("%s has %d packed dot products", e.Name(), ops[ir.OpDot4])
		}
		if wide := strings.Count(string(c.Code), "ld.global.nc.v4"); e.Plan == "split" && wide < 8 {
			t.Errorf("%s has %d loads of 16 bytes, want 8 for 64 weights of 4 rows", e.Name(), wide)
		}
		sp := spaceOf(t, device, e, abi.Many)
		if !slices.ContainsFunc(sp.Starts(), func(s gpu.Entry) bool { return s.Name() == e.Name() }) {
			t.Errorf("no search starts from %s", e.Name())
		}
		for _, choice := range []string{"rowtile", "rowadjacent", "blocklanes", "group"} {
			if e.Plan == "split" && !slices.ContainsFunc(sp.Neighbours(e), func(s gpu.Entry) bool { return strings.HasPrefix(s.Tag, choice) }) {
				t.Errorf("no neighbour of %s differs in %s", e.Name(), choice)
			}
		}
	}
}
