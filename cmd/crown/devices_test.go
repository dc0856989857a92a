package main

import (
	"testing"

	"github.com/crown/crown/internal/testing/cutest"
)

// twoCards has a larger second one, which is therefore the best.
func twoCards() standIn { return cuda(cutest.Another(80, 8<<30)) }

func TestADeviceIsNamedByItsIndex(t *testing.T) {
	twoCards().run(t, "index", func(t *testing.T) {
		for device, model := range map[string]string{"cuda": "Stand-in GPU 1", "CUDA0": "Stand-in GPU 0"} {
			wantText(t, crown(t, logitsOn(device)...).stderr, "on "+model+", 2 of 2 layers")
		}
		wantText(t, crown(t, "doctor").stdout, "cuda0: Stand-in GPU 0", "cuda1: Stand-in GPU 1")
		wantText(t, crown(t, "kernels", "check", "--device", "cuda0", "--match", "rmsnorm").stdout, "Stand-in GPU 0")
		const list = "there is no cuda2; the GPUs are cuda0 (Stand-in GPU 0), cuda1 (Stand-in GPU 1)"
		wantFailure(t, 2, list, logitsOn("cuda2")...)
		wantFailure(t, 2, list, "kernels", "list", "--device", "cuda0,cuda2")
		wantFailure(t, 2, "must name GPUs of one API", logitsOn("cuda0,vulkan0")...)
	})
}
