package gpu_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// watched is a driver that knows which kernels are compiled, and can refuse to record.
type watched struct {
	hal.Driver
	compiled map[string]bool
	refusal  error
}

func (w *watched) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	if w.refusal != nil {
		return nil, w.refusal
	}
	for _, s := range steps {
		if s.Kernel != nil {
			w.compiled[s.Kernel.Name] = true
		}
	}
	return w.Driver.Record(steps, timed)
}

func (w *watched) Release(k *hal.Kernel) {
	delete(w.compiled, k.Name)
	w.Driver.Release(k)
}

func TestASearchLeavesItsModelAndItsNeighbourWhole(t *testing.T) {
	for api, install := range map[string]func(t *testing.T){
		"vulkan": func(t *testing.T) { vktest.Setenv(t, vktest.Discrete) },
		"cuda":   func(t *testing.T) { cutest.Install(t) },
		"metal":  func(t *testing.T) { mtltest.Install(t) },
	} {
		t.Run(api, func(t *testing.T) {
			install(t)
			driver := &watched{Driver: must(gpus.Open(api, "")), compiled: map[string]bool{}}
			defer func() { _ = driver.Close() }()
			const kept = 2
			gpu.Keep(t, kept)
			dev, g := gpu.Open(driver), must(arch.Load(must(synth.Build(synth.Tiny("llama"), "F16", 1)), 0)).Graph
			p := graph.Placement{Tokens: 1, Selected: 1, Context: 32, Layout: g.Layout(1, 1, 32, 1), Threads: 1, BatchThreads: 1, Release: func([]byte) {}}
			logits := func(d graph.Executor) []float32 {
				b := &graph.Batch{Selected: []int32{0}}
				kv.New(p.Layout, d.CopyState, nil).NewSequence(p.Context).Append(b, []int32{7})
				if err := d.Forward(b); err != nil {
					t.Fatal(err)
				}
				return slices.Clone(d.Logits(0))
			}
			take := func(gather *dispatch.Tunable, name string) {
				v, _, err := gather.Variant(name)
				if err := errors.Join(err, gather.Select(v)); err != nil {
					t.Fatal(err)
				}
			}
			var models [2]graph.Executor
			var gathers [2]*dispatch.Tunable // whose schedules all give the same bits
			for i := range models {
				models[i] = must(dev.Load(t.Context(), g, p))
				defer func() { _ = models[i].Close() }()
				tunables := models[i].Tables()[0].Tunables
				gathers[i] = tunables[slices.IndexFunc(tunables, func(t *dispatch.Tunable) bool { return t.Kernel == "Gather" })]
			}
			want, before := logits(models[0]), len(driver.compiled)
			names := gathers[0].Space.Neighbours(gathers[0].Default.Name)[:8]
			take(gathers[1], names[0])
			logits(models[1])
			for _, name := range names {
				take(gathers[0], name)
			}
			if more := len(driver.compiled) - before; more > kept+2 || driver.compiled[names[0]] {
				t.Errorf("%d of %d candidates are still compiled", more, len(names))
			}

			driver.refusal = errors.New("the launch is refused")
			if _, err := models[0].Repeat(gathers[0], 1); !errors.Is(err, driver.refusal) {
				t.Errorf("got %v, want the driver's refusal", err)
			}
			driver.refusal = nil
			take(gathers[0], names[1])
			for i, d := range models {
				if !slices.Equal(logits(d), want) {
					t.Errorf("model %d gives other logits", i)
				}
			}
			if !driver.compiled[names[0]] {
				t.Error("the other model has not recorded its pass again")
			}
		})
	}
}
