package runtime_test

import (
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// The per-layer embeddings are handed over too, and each device has its own part of each state.
func TestASplitModelKeepsItsInputsAndItsStates(t *testing.T) {
	vktest.Setenv(t, vktest.Discrete)
	t.Setenv("CROWN_HOME", t.TempDir())
	gemma := synth.Tiny("gemma4")
	gemma.Layers, gemma.Keys["attention.sliding_window_pattern"] = 6, []bool{true, false, true, false, true, false}
	_, err := runtime.Open(t.Context(), writeModel(t, gemma, "F16"), runtime.Options{Device: "vulkan", GPULayers: 3})
	wantError(t, err, "the last 3 layers read the KV cache of earlier ones")
	if !testenv.Full() {
		return
	}
	for layers, shape := range map[int]synth.Shape{4: gemma, 2: synth.Tiny("qwen35")} {
		path, tokens := writeModel(t, shape, "F16"), randomTokens(1, 12)
		want := allLogits(t, openModel(t, path, runtime.Options{}), tokens, 6)
		m := openModel(t, path, runtime.Options{Device: "vulkan", GPULayers: layers, MicroBatch: 6})
		allLogits(t, m, randomTokens(2, 6), 6)
		if d := distance(allLogits(t, m, tokens, 6), want); !(d < 1e-3) {
			t.Errorf("%s: the logits are %.2g from the CPU's", shape.Name, d)
		}
	}
}
