package gpu_test

import (
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/edges"
	"github.com/crown/crown/ir/kernels"
)

func TestEachOpHasOneResultOnEveryGPU(t *testing.T) {
	for _, name := range []string{"baseline", "lavapipe8", "sm_75", "apple7"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := bedNamed(name)
			var all []candidate
			for _, c := range edges.Cases() {
				if c.Wide {
					continue
				}
				s := codegen.Schedule{Axes: map[string]codegen.Split{"i": {Lanes: 32}}}
				one := newCandidate(t, gpu.Entry{Kernel: &kernels.Kernel{Name: c.Name, Describe: c.Describe}, Schedule: s}, bed.device)
				one.trials = []trial{{[]uint32{uint32(c.N)}, [][]byte{c.In, irtest.Poison(len(c.Want))}, [][]byte{c.In, c.Want}}}
				all = append(all, one)
			}
			bed.check(t, all)
		})
	}
}
