package gpu_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

func TestAShortlistIsTheFirstOfAllLogits(t *testing.T) {
	driver, shape := cutest.Install(t), synth.Tiny("llama")
	shape.Layers, shape.Vocab = 1, 4500
	g, dev := must(arch.Load(must(synth.Build(shape, "Q8_0", 1)), 0)).Graph, gpu.Open(must(gpus.Open("cuda", "")))
	defer func() { _ = dev.Close() }()
	p := graph.Placement{Tokens: 2, Selected: 2, Context: 32, Layout: g.Layout(1, 1, 32, 2), BatchThreads: 1, Release: func([]byte) {}}
	d := must(dev.Load(t.Context(), g, p))
	defer func() { _ = d.Close() }()
	for _, greedy := range []bool{false, true} {
		b := &graph.Batch{Selected: []int32{0, 1}, Shortlist: true, Greedy: greedy}
		kv.New(p.Layout, d.CopyState, nil).NewSequence(p.Context).Append(b, []int32{7, 300})
		if err := d.Forward(b); err != nil {
			t.Fatal(err)
		}
		driver.FailNext("cuGraphInstantiateWithFlags", 1, "OUT_OF_MEMORY")
		if d.Logits(0) != nil {
			t.Error("there are logits, though fetching them failed")
		}
		for row := range b.Selected {
			all := d.Logits(row)
			if want := slices.Index(all, slices.Max(all)); int(d.Best(row)) != want {
				t.Errorf("the best of row %d is %d, want %d", row, d.Best(row), want)
			}
			tokens, logits := d.Shortlist(row)
			if !greedy && len(tokens) < 40 {
				t.Errorf("row %d lists %d tokens", row, len(tokens))
			}
			for token, x := range all {
				if i := slices.Index(tokens, int32(token)); i >= 0 && logits[i] != x || i < 0 && len(logits) > 0 && x >= slices.Min(logits) {
					t.Fatalf("token %d of row %d has the logit %g, and the list has %v with %v", token, row, x, tokens, logits)
				}
			}
		}
	}
}
