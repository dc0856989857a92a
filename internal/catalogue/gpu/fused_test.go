package gpu_test

import (
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/testing/testenv"
)

// The testbeds take turns with the samples. In a full run each has them all, and also each with another schedule of its space.
func TestFusedVariants(t *testing.T) {
	for i, bed := range testbeds {
		t.Run(bed.name, func(t *testing.T) {
			t.Parallel()
			var chosen []gpu.Entry
			samples := bed.device.FusedSamples()
			for j, e := range samples {
				if starts := spaceOf(t, bed.device, e, abi.Any).Starts(); testenv.Full() {
					chosen = append(chosen, e, starts[(i+j)%len(starts)])
				} else if j == i%len(samples) {
					chosen = append(chosen, e)
				}
			}
			var all []candidate
			for _, e := range chosen {
				c := newCandidate(t, e, bed.device)
				c.trials = []trial{draw(t, e, 1)}
				all = append(all, c)
			}
			bed.check(t, all)
		})
	}
}

func TestAFusedKernelsSpaceHasEachSizeOfWorkgroup(t *testing.T) {
	device := gpu.CUDA(80)
	for _, base := range device.FusedSamples() {
		sp, sizes := spaceOf(t, device, base, abi.Any), map[int]bool{}
		for _, e := range append(sp.Starts(), sp.Neighbours(base)[0]) {
			for _, named := range []func(string) (gpu.Entry, bool){device.Named, gpu.Named} {
				if got, ok := named(e.Name()); !ok || got.Kernel != e.Kernel || got.Schedule.String() != e.Schedule.String() {
					t.Errorf("%s gives %q, want %q", e.Name(), got.Schedule, e.Schedule)
				}
			}
			if e.Tag == "" {
				sizes[newCandidate(t, e, device).Program.Lanes] = true
			}
		}
		want := 256
		if strings.HasPrefix(base.Kernel.Name, "AddRMSNorm") {
			want = 512
		}
		if got := newCandidate(t, base, device).Program.Lanes; got < want || !sizes[32] || !sizes[128] {
			t.Errorf("%s has %d threads, want %d, and its space has %v", base.Name(), got, want, sizes)
		}
	}
}
