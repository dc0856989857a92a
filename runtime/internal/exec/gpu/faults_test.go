package gpu_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// prompter loads a tiny model, and returns a function that gives the logits of a fresh prompt.
func prompter(t *testing.T, api string) func(tokens ...int32) ([]float32, error) {
	g, dev := must(arch.Load(must(synth.Build(synth.Tiny("llama"), "F16", 1)), 0)).Graph, gpu.Open(must(gpus.Open(api, "")))
	t.Cleanup(func() { _ = dev.Close() })
	p := graph.Placement{Tokens: 4, Selected: 1, Context: 32, Layout: g.Layout(1, 1, 32, 4), BatchThreads: 1, Release: func([]byte) {}}
	d := must(dev.Load(t.Context(), g, p))
	t.Cleanup(func() { _ = d.Close() })
	return func(tokens ...int32) ([]float32, error) {
		b := &graph.Batch{Selected: []int32{int32(len(tokens) - 1)}}
		kv.New(p.Layout, d.CopyState, nil).NewSequence(p.Context).Append(b, tokens)
		err := d.Forward(b)
		return slices.Clone(d.Logits(0)), err
	}
}

func TestALackOfMemoryForARecordingFailsOnlyItsPass(t *testing.T) {
	driver := cutest.Install(t)
	prompt := prompter(t, "cuda")
	want := must(prompt(1))
	driver.FailNext("cuGraphInstantiateWithFlags", 1, "OUT_OF_MEMORY")
	if _, err := prompt(1, 2); err != nil {
		t.Errorf("once the other recordings were freed: %v", err)
	}
	driver.FailNext("cuGraphInstantiateWithFlags", 2, "OUT_OF_MEMORY")
	if _, err := prompt(1, 2, 3); !errors.As(err, new(graph.PassError)) {
		t.Errorf("got %v, want the failure of one pass", err)
	}
	if !slices.Equal(must(prompt(1)), want) {
		t.Error("the next pass has other logits")
	}
}

func TestOnlyAnInterruptedGPUGoesOn(t *testing.T) {
	metal := mtltest.Install(t)
	prompt := prompter(t, "metal")
	want := must(prompt(1))
	for _, code := range []mtltest.Code{mtltest.Interactivity, mtltest.DeviceRemoved} {
		metal.Set(mtltest.FailCommands(1, code))
		_, err := prompt(1)
		metal.Set(mtltest.FailCommands(0, code))
		got, nextErr := prompt(1)
		sound := code == mtltest.Interactivity
		if err == nil || errors.As(err, new(graph.PassError)) != sound || (nextErr == nil && slices.Equal(got, want)) != sound {
			t.Errorf("code %d: got %v, and then %v", code, err, nextErr)
		}
	}
}
