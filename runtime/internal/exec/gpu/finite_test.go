package gpu_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// The spoiled token comes first in its sequence, so it reaches the last row only through the KV cache.
func TestANaNReachesItsOwnSequenceAlone(t *testing.T) {
	apis := map[string]func(*testing.T){"vulkan": func(t *testing.T) { vktest.Setenv(t, vktest.Discrete) }}
	if testenv.Full() {
		apis["cuda"], apis["metal"] = func(t *testing.T) { cutest.Install(t) }, func(t *testing.T) { mtltest.Install(t) }
	}
	for api, install := range apis {
		t.Run(api, func(t *testing.T) {
			install(t)
			driver := must(gpus.Open(api, ""))
			defer func() { _ = driver.Close() }()
			const spoiled, halfNaN = 0, 0x7e00
			shape := synth.Tiny("llama")
			shape.Tied = false
			file := must(synth.Build(shape, "Q8_0", 1))
			table, _ := file.Tensor("token_embd.weight")
			binary.LittleEndian.PutUint16(table.Data, halfNaN)
			g := must(arch.Load(file, 0)).Graph
			p := graph.Placement{Tokens: 24, Selected: 2, Context: 32, Layout: g.Layout(2, 2, 32, 24), ISAs: isa.Usable(), Threads: 1, BatchThreads: 1, Release: func([]byte) {}}
			d := must(gpu.Open(driver).Load(t.Context(), g, p))
			defer func() { _ = d.Close() }()

			secondOfTwo := func(first ...int32) (firstIsFinite bool, logits []float32) {
				pool, b := kv.New(p.Layout, d.CopyState, nil), &graph.Batch{}
				for _, tokens := range [][]int32{first, {5, 6, 7}} {
					pool.NewSequence(p.Context).Append(b, tokens)
					b.Selected = append(b.Selected, int32(len(b.Tokens)-1))
				}
				if err := d.Forward(b); err != nil || d.Best(1) < 0 {
					t.Fatalf("the sound sequence gives token %d, and the error %v", d.Best(1), err)
				}
				return d.Best(0) >= 0, slices.Clone(d.Logits(1))
			}
			text := slices.Repeat([]int32{9}, 20)
			soundIsFinite, want := secondOfTwo(text...)
			text[0] = spoiled
			spoiledIsFinite, got := secondOfTwo(text...)
			if !soundIsFinite || spoiledIsFinite || !slices.Equal(got, want) {
				t.Errorf("finite without the NaN: %v; with it: %v; the other sequence is the same: %v", soundIsFinite, spoiledIsFinite, slices.Equal(got, want))
			}
		})
	}
}
