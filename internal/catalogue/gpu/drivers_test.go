package gpu_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir/quant"
)

// defaultVariants returns what a device runs until it is tuned.
func defaultVariants(device gpu.Target, formats ...quant.Format) []gpu.Entry {
	return slices.DeleteFunc(append(device.Entries(formats...), device.FusedSamples()...), func(e gpu.Entry) bool { return e.Races != 0 && e.Default == 0 })
}

func TestNoDefaultSpillsOnAMD(t *testing.T) {
	radeon := vktest.OpenRadeon(t, "navi21")
	device := radeon.Info().Target
	all := append(defaultVariants(device), forModels(testbed{name: "lavapipe8", device: device})...)

	// The last has more sums than a thread has registers.
	q8, _ := quant.Lookup("Q8_0")
	crowded := matMul(t, device, q8, "tile").Entry
	crowded.Schedule = crowded.Schedule.With("row", codegen.Tile, 16).With("token", codegen.Tile, 16).With("weight", codegen.Unroll, 1)
	var shaders [][]byte
	for _, e := range append(all, crowded) {
		shaders = append(shaders, newCandidate(t, e, device).Code)
	}
	for i, s := range radeon.Compile(t, shaders) {
		switch spills := s.SpilledVGPRs+s.SpilledSGPRs+s.Scratch > 0; {
		case i == len(all):
			if !spills {
				t.Errorf("a tile of 256 sums does not spill: %+v", s)
			}
		case spills || s.VGPRs == 0:
			t.Errorf("%s: %+v", all[i].Name(), s)
		case all[i].Plan != "" || all[i].Kernel.Heads.Dim > 0:
			t.Logf("%s: %d vector registers, %d bytes shared, %d subgroups for each SIMD", all[i].Name(), s.VGPRs, s.Shared, s.Occupancy)
		}
	}
}

// The trials are those of the check at start-up, which would refuse a legal driver if one failed here.
func TestVariantsAreRightOnTheWorstLegalDriver(t *testing.T) {
	t.Parallel()
	bed := bedNamed("lavapipe8")
	bed.device.Software = false // so that its matrix unit has defaults
	chosen, trials := slices.Concat(bed.device.Entries(), bed.device.FusedSamples(), forModels(bed)), 4
	if !testenv.Full() {
		q6, _ := quant.Lookup("Q6_K") // whose scales are often subnormal
		chosen, trials = slices.DeleteFunc(defaultVariants(bed.device, q6), func(e gpu.Entry) bool {
			return e.Kernel.Format == "Q4_K" || e.Default == abi.Few
		}), 2
	}
	var all []candidate
	var jobs []vktest.Job
	for _, e := range chosen {
		c := newCandidate(t, e, bed.device)
		for n := range trials {
			drawn, err := verify.Draw(e.Row(gpu.SPIRV), n)
			if err != nil {
				t.Fatal(err)
			}
			c.trials = append(c.trials, trial{drawn.Params, drawn.Before, drawn.After})
		}
		c.Code = vktest.Worst(c.Code)
		all, jobs = append(all, c), append(jobs, c.job(t))
	}
	for i, job := range vktest.Run(t, bed.lavapipe, jobs, vktest.Newer) {
		if err := all[i].compare(job); err != nil {
			t.Errorf("%s: %v", all[i].Name(), err)
		}
	}
	t.Logf("%d variants", len(all))
}
