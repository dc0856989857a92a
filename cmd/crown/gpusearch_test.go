package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/tune/sidecar"
)

func crownsIn(t *testing.T, home string) map[string]sidecar.Crown {
	t.Helper()
	file, err := sidecar.Read(filepath.Join(home, "crown.tune.json"))
	must(t, err)
	return file.Results[0].Crowns
}

func TestASearchOnVulkanCrownsWhatALoadUses(t *testing.T) {
	home := isolate(t)
	want := crown(t, logitsOn("cpu")...).stdout
	tuneEnough(t, func(args ...string) outcome {
		return onLavapipe(t, nil, append(args, "-m", tiny, "--device", "vulkan", "-ub", "1", "-c", "32")...)
	})
	c := crownsIn(t, home)[decodeKey]
	if !strings.Contains(c.Variant, "lanes") || c.Schedule == "" || c.Tried < 3 {
		t.Fatalf("the crown is %+v, want one that only a search has", c)
	}
	// Only a variant that is selected can be edited without a warning.
	dir := t.TempDir()
	onLavapipe(t, nil, "kernels", "dump", "--target", "spirv", "--this-gpu", "--match", c.Variant, "-o", dir)
	spvasm := filepath.Join(dir, c.Variant+".spvasm")
	must(t, os.WriteFile(spvasm, []byte(readFile(t, spvasm)+"; an edit\n"), 0o666))
	o := onLavapipe(t, nil, logitsOn("vulkan", "--tune", "require", "--override", dir)...)
	if wantText(t, o.stderr, c.Variant+".spvasm"); o.status != 0 || strings.Contains(o.stderr, "not selected") {
		t.Fatalf("%+v", o)
	}
	wantNear(t, o.stdout, want)
	if o := onLavapipe(t, nil, "tune", "show", "--device", "vulkan"); strings.Contains(o.stdout, "stale") || !strings.Contains(o.stdout, c.Schedule) {
		t.Errorf("%+v", o)
	}
}

func TestASearchGoesOnPastBadCandidates(t *testing.T) {
	const unbuilt, wrong = "_gpu_floats_", "_gpu_splitk_" // anything but those plans' bases
	for _, s := range []standIn{cuda(cutest.RejectPTX(unbuilt), cutest.Drop(wrong)), metal(mtltest.FailCompile(unbuilt), mtltest.SkipKernel(wrong))} {
		s.run(t, "bad", func(t *testing.T) {
			var log string
			for budget := 4 * time.Second; !strings.Contains(log, "refused: ") || !strings.Contains(log, "wrongly"); budget *= 2 {
				o := crown(t, "tune", "-m", tiny, "--device", s.device, "-ub", "1", "-c", "32", "--budget", budget.String())
				if log += o.stdout; o.status != 0 || budget > 5*time.Minute {
					t.Fatalf("with a budget of %v: %+v", budget, o)
				}
			}
			for key, c := range crownsIn(t, os.Getenv("CROWN_HOME")) {
				if strings.Contains(c.Variant, unbuilt) || strings.Contains(c.Variant, wrong) {
					t.Errorf("%s is crowned for %s", c.Variant, key)
				}
			}
			wantNear(t, crown(t, logitsOn(s.device)...).stdout, crown(t, logitsOn("cpu")...).stdout)
		})
	}
}

func TestAGPUTakesPinsAndCrownsAsSchedules(t *testing.T) {
	const (
		matMul    = "block: lanes(2); row: grid adjacent tile(4) lanes(8); token: grid"
		attention = "attendbatch_1x2x64_gpu_keylanes8"
	)
	cuda().run(t, "sound", func(t *testing.T) {
		pins := decodeKey + "=" + matMul + ",AttendBatch=" + attention + ",Gather=gather_gpu_columntile2,RMSNormQuantize=" + firstNorm + "64_s0columntile2"
		wantNear(t, crown(t, logitsOn("cuda", "--pin", pins)...).stdout, crown(t, logitsOn("cpu")...).stdout)
		wantFailure(t, 1, "must be one of", logitsOn("cuda", "--pin", decodeKey+"=block: lanes(65536); row: grid; token: grid")...)

		// With no model, a tunable that has a shape of heads is known by its key.
		r := sidecar.Results{Box: shown(t, "--device", "cuda")[1].Box, Crowns: map[string]sidecar.Crown{
			"AttendBatch/1x2x64/one/2": {Variant: attention, Hash: "0123"},
			"AttendBatch/1x2x64/one/3": {Variant: attention, Hash: "0123"},
			decodeKey:                  {Variant: "any", ISA: "ptx", Schedule: "block: lanes(8); row: grid tile(999999) lanes(16); token: grid", Hash: "0123"},
		}}
		o := crown(t, "tune", "show", "--device", "cuda", "--tune-file", sidecarOf(t, r))
		wantText(t, o.stdout, "the code of "+attention+" has changed", "no such tunable", "row tile is 999999")
	})
	cuda(cutest.Drop(attention)).run(t, "wrong", func(t *testing.T) {
		wantFailure(t, 1, "computes "+attention+" wrongly", logitsOn("cuda", "--pin", "AttendBatch="+attention)...)
	})
}
