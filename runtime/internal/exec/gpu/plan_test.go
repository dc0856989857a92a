package gpu

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// idle is the least that a Vulkan device may be. It runs nothing, and notes what it is given.
type idle struct {
	submitted       [][]hal.Step
	recorded, waits int
}

type hostBytes []byte

func (b *hostBytes) Bytes() []byte { return *b }
func (*hostBytes) Close()          {}

type submission struct {
	*idle
	steps []hal.Step
}

func (*idle) Info() hal.Info      { return hal.Info{Target: catalogue.Baseline(), BindingBytes: 128 << 20} }
func (*idle) Free() int           { return math.MaxInt }
func (*idle) Close() error        { return nil }
func (*idle) Release(*hal.Kernel) {}

func (*idle) Alloc(size int, where hal.Memory) (hal.Buffer, error) {
	if where == hal.OnDevice {
		size = 0
	}
	return new(make(hostBytes, size)), nil
}

func (d *idle) Record(steps []hal.Step, _ bool) (hal.Recording, error) {
	d.recorded++
	return submission{d, steps}, nil
}

func (s submission) Run() error {
	s.waits++
	return s.Queue()
}

func (s submission) Queue() error {
	s.submitted = append(s.submitted, s.steps)
	return nil
}

func (submission) Times() ([]time.Duration, error) { return nil, nil }
func (submission) Close()                          {}

func planFor(t *testing.T, shape synth.Shape, context int) (*graph.Graph, graph.Placement) {
	t.Helper()
	file, err := synth.Build(shape, "F16", 1)
	if err != nil {
		t.Fatal(err)
	}
	m, err := arch.Load(file, 0)
	if err != nil {
		t.Fatal(err)
	}
	return m.Graph, graph.Placement{Tokens: sureTokens, Selected: 1, Context: context, Layout: m.Layout(1, 1, context, sureTokens)}
}

func TestALongPrefillGoesInShortSubmissions(t *testing.T) {
	const context, bound = 1 << 18, 1 << 34
	shape, driver := synth.Tiny("llama"), new(idle)
	g, p := planFor(t, shape, context)
	d := newGPU(Open(driver), g, p) // not Load, whose checks this driver would fail
	if err := d.allocate(); err != nil {
		t.Fatal(err)
	}
	s, b := kv.New(p.Layout, nil, nil).NewSequence(context), new(graph.Batch)
	for range context / sureTokens {
		b.Reset()
		s.Append(b, make([]int32, sureTokens))
	}
	if err := d.Forward(b); err != nil {
		t.Fatal(err)
	}
	if driver.waits != 1 {
		t.Errorf("the host waited %d times for %d submissions", driver.waits, len(driver.submitted))
	}
	total := int64(0)
	for i, steps := range driver.submitted {
		macs := int64(0)
		for _, step := range steps {
			macs += step.MACs
		}
		if total += macs; macs > bound || !steps[0].Wait {
			t.Errorf("submission %d has %d products, and waits for the one before: %v", i, macs, steps[0].Wait)
		}
	}
	// The last layer has no need to attend for tokens whose logits are not wanted.
	if least := int64(sureTokens * (context - sureTokens) * 2 * shape.Heads * shape.HeadDim); total < least || least < 3*bound {
		t.Errorf("the steps count %d products, and one layer's attention has %d", total, least)
	}
	if slices.ContainsFunc(slices.Concat(driver.submitted...), func(s hal.Step) bool { return slices.Max(s.Grid[:]) > 1<<16-1 }) {
		t.Error("a grid is larger than every device allows")
	}
}

func TestHeadsWhoseScoresOutgrowSharedMemoryAreRefused(t *testing.T) {
	shape := synth.Tiny("llama")
	shape.Layers, shape.Heads, shape.KVHeads = 1, 32, 1
	g, p := planFor(t, shape, sureTokens)
	_, err := Open(new(idle)).Load(t.Context(), g, p)
	if err == nil || !strings.Contains(err.Error(), "attendbatch") || !strings.Contains(err.Error(), "16 KiB of shared memory") {
		t.Errorf("got %v, want the variant and the limit", err)
	}
}

// unloaded plans a small model on a device that runs nothing.
func unloaded(t *testing.T, shape synth.Shape, mix string, cache kernels.Codec) *gpu {
	t.Helper()
	file, err := synth.Build(shape, mix, 1)
	if err != nil {
		t.Fatal(err)
	}
	m, err := arch.Load(file, 0)
	if err != nil {
		t.Fatal(err)
	}
	m.SetCodecs(cache, cache)
	d := newGPU(Open(new(idle)), m.Graph, graph.Placement{Tokens: 8, Selected: 1, Context: 64, Layout: m.Layout(1, 1, 64, 8)})
	if err := d.allocate(); err != nil {
		t.Fatal(err)
	}
	return d
}

// decodeSteps returns those of one token.
func decodeSteps(t *testing.T, d *gpu) []hal.Step {
	t.Helper()
	b := &graph.Batch{Selected: []int32{0}, Greedy: true}
	kv.New(d.Layout, func(_, _ int32) {}, nil).NewSequence(d.Context).Append(b, []int32{0})
	if err := d.Forward(b); err != nil {
		t.Fatal(err)
	}
	steps, _ := d.steps(nil) // which the pass has made once
	return steps
}

// layers cuts steps after each attention. It leaves out those before the first and after the last, so each part is a layer's worth.
func layers(steps []hal.Step) (all [][]hal.Step) {
	first := 0
	for i, s := range steps {
		if s.Kernel == nil || !strings.HasPrefix(s.Kernel.Kernel, "Attend") {
			continue
		}
		if first > 0 {
			all = append(all, steps[first:i+1])
		}
		first = i + 1
	}
	return all
}

func TestADecodeLayerKeepsItsBudgetOfLaunches(t *testing.T) {
	const budget = 10
	for name, width := range map[string][2]int{"llama-3.2-1b": {2048, 8192}, "llama-3.1-8b": {4096, 14336}} {
		d, count := onIdleCard(t, name)
		all := layers(decodeSteps(t, d))
		if len(all) != count-1 {
			t.Fatalf("%s has %d attentions", name, len(all)+1)
		}
		blocks := map[string]int{"MergeBatchQuantize": width[0] / 256, "CopySiLUMulQuantize": width[1] / 256}
		for i, layer := range all {
			var names []string
			spread := 0
			for _, s := range layer {
				if s.Grid[0]*s.Grid[1]*s.Grid[2] == blocks[s.Kernel.Kernel] {
					spread++
				}
				names = append(names, s.Kernel.Name)
			}
			if len(names) > budget || spread != len(blocks) {
				t.Errorf("layer %d of %s has %d launches, and %d of its merge and its gate have a workgroup for each block: %v", i, name, len(names), spread, names)
			}
		}
	}
}
