package gpu_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// V has a format of its own, with another form of activations, and the output's matrix is large enough for a split of its own.
func TestShortBatchesMatchTheCPU(t *testing.T) {
	for api, install := range map[string]func(t *testing.T){
		"vulkan": func(t *testing.T) { vktest.Setenv(t, vktest.Discrete) },
		"cuda":   func(t *testing.T) { cutest.Install(t) },
		"metal":  func(t *testing.T) { mtltest.Install(t) },
	} {
		if api != "cuda" && !testenv.Full() {
			continue
		}
		t.Run(api, func(t *testing.T) {
			install(t)
			driver := must(gpus.Open(api, ""))
			defer func() { _ = driver.Close() }()
			shape := synth.Tiny("qwen3")
			shape.Layers, shape.Vocab, shape.Types = 1, 1<<20/shape.Width+5, map[string]gguf.Type{"blk.0.attn_v.weight": gguf.Q6_K}
			g := must(arch.Load(must(synth.Build(shape, "Q4_K_M", 1)), 0)).Graph
			p := graph.Placement{
				Tokens: 16, Selected: 1, Context: 32, Layout: g.Layout(1, 1, 32, 16), ISAs: isa.Usable(), Threads: 1, BatchThreads: 1, Release: func([]byte) {},
			}
			logits := func(d graph.Executor) (all []float32) {
				s := kv.New(p.Layout, d.CopyState, nil).NewSequence(p.Context)
				for step, tokens := range []int{1, 3, 7, 13, 1} {
					b, ids := &graph.Batch{Selected: []int32{int32(tokens - 1)}}, make([]int32, tokens)
					for i := range ids {
						ids[i] = int32(16*step + i)
					}
					s.Append(b, ids)
					if err := d.Forward(b); err != nil {
						t.Fatal(err)
					}
					all = append(all, d.Logits(0)...)
				}
				return all
			}
			watched := &awkward{Driver: driver, target: driver.Info().Target, bindingBytes: driver.Info().BindingBytes}
			d := must(gpu.Open(watched).Load(t.Context(), g, p))
			defer func() { _ = d.Close() }()
			checked := len(watched.kernels)
			if distance := squaredError(logits(d), logits(onCPU(t, g, p))); !(distance <= 5e-4) {
				t.Errorf("the normalized squared error is %.2g", distance)
			}
			joint := slices.ContainsFunc(watched.kernels, func(name string) bool { return strings.HasPrefix(name, "matmul_q4_k_q4_k_q6_k_gpu") })
			if !joint || len(watched.kernels) > checked {
				t.Errorf("want a joint matmul among %v, and the start-up check to have left out none of %v", watched.kernels, watched.kernels[checked:])
			}
		})
	}
}
