package main

import (
	"encoding/json"
	"testing"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/testing/cutest"
)

// twoCards has a larger second one, which is therefore the best.
func twoCards() standIn { return cuda(cutest.Another(80, 8<<30)) }

func TestADeviceIsNamedByItsIndex(t *testing.T) {
	twoCards().run(t, "index", func(t *testing.T) {
		for device, model := range map[string]string{"cuda": "Stand-in GPU 1", "CUDA0": "Stand-in GPU 0"} {
			wantText(t, crown(t, logitsOn(device)...).stderr, "on "+model+", 2 of 2 layers")
		}
		wantText(t, crown(t, "doctor").stdout, "cuda0: Stand-in GPU 0", "cuda1: Stand-in GPU 1", "the layers that do not fit cuda1")
		wantText(t, crown(t, "kernels", "check", "--device", "cuda0", "--match", "rmsnorm").stdout, "Stand-in GPU 0")
		const list = "there is no cuda2; the GPUs are cuda0 (Stand-in GPU 0), cuda1 (Stand-in GPU 1)"
		wantFailure(t, 2, list, logitsOn("cuda2")...)
		wantFailure(t, 2, list, "kernels", "list", "--device", "cuda0,cuda2")
		wantFailure(t, 2, "must name GPUs of one API", logitsOn("cuda0,vulkan0")...)
	})
}

func TestWrongWaysToSplitAModel(t *testing.T) {
	twoCards().run(t, "flags", func(t *testing.T) {
		for cause, flags := range map[string][]string{
			`--tensor-split is "1,x", but must be a share`:     {"-ts", "1,x"},
			"has shares for 3 GPUs; the GPUs are cuda0":        {"-ts", "1,1,1"},
			`--main-gpu is "-1", but must be a whole number`:   {"-mg", "-1"},
			"--main-gpu is 2, and counts from 0; the GPUs are": {"-mg", "2"},
			`--n-cpu-moe is "all", but must be a whole number`: {"-ncmoe", "all"},
		} {
			wantFailure(t, 2, cause, logitsOn("auto", flags...)...)
		}
	})
}

func TestEveryCommandWorksOnASplitModel(t *testing.T) {
	twoCards().run(t, "commands", func(t *testing.T) {
		model := []string{"-m", "random:tiny-qwen3moe:Q8_0", "--device", "cuda", "-ts", "1,1", "-cmoe", "-ub", "1", "-c", "32"}
		with := func(args ...string) outcome { return callWith(t.Context(), nil, append(args, model...)...) }
		tuneEnough(t, with)
		o := with("bench", "-p", "0", "-n", "2", "-r", "1", "--profile", "--tune", "require")
		wantText(t, o.stderr, "Stand-in GPU 0 + Stand-in GPU 1, 1+1 of 2 layers, the experts of 2 on the CPU")
		wantText(t, o.stdout, "MatMul Q8_0 (cuda0)", "(cpu)")

		var sections []status.Section
		must(t, json.Unmarshal([]byte(crown(t, "tune", "show", "--device", "cuda", "--json").stdout), &sections))
		for _, s := range sections {
			if !s.Here || len(s.Crowns) == 0 || s.Crowns[0].State != dispatch.Used {
				t.Errorf("%v has no crown in use: %+v", s.Box, s.Verdict)
			}
		}
		if len(sections) != 3 {
			t.Errorf("there are %d sections, want the CPU's and each card's", len(sections))
		}
	})
}
