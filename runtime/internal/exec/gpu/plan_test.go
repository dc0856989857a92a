package gpu

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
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
	return m.Graph, graph.Placement{Tokens: MaxTokens, Selected: 1, Context: context, Layout: m.Layout(1, 1, context, MaxTokens)}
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
	for range context / MaxTokens {
		b.Reset()
		s.Append(b, make([]int32, MaxTokens))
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
	if least := int64(MaxTokens * (context - MaxTokens) * 2 * shape.Heads * shape.HeadDim); total < least || least < 3*bound {
		t.Errorf("the steps count %d products, and one layer's attention has %d", total, least)
	}
	if slices.ContainsFunc(slices.Concat(driver.submitted...), func(s hal.Step) bool { return slices.Max(s.Grid[:]) > 1<<16-1 }) {
		t.Error("a grid is larger than every device allows")
	}
}

func TestHeadsWhoseScoresOutgrowSharedMemoryAreRefused(t *testing.T) {
	shape := synth.Tiny("llama")
	shape.Layers, shape.Heads, shape.KVHeads = 1, 32, 1
	g, p := planFor(t, shape, MaxTokens)
	_, err := Open(new(idle)).Load(t.Context(), g, p)
	if err == nil || !strings.Contains(err.Error(), "attendbatch") || !strings.Contains(err.Error(), "16 KiB of shared memory") {
		t.Errorf("got %v, want the variant and the limit", err)
	}
}
