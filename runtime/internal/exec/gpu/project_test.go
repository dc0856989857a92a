package gpu

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
	"github.com/crown/crown/tune/sidecar"
)

// idleCard is an [idle] driver for a large NVIDIA GPU.
type idleCard struct{ idle }

func (*idleCard) Info() hal.Info { return hal.Info{Target: catalogue.CUDA(90), BindingBytes: 1 << 30} }

// onIdleCard plans a published shape in Q4_K_M. Its matrices have memory that is never touched.
func onIdleCard(t *testing.T, name string) (d *gpu, layers int) {
	t.Helper()
	shape, err := synth.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	file, err := synth.Describe(shape, "Q4_K_M")
	if err != nil {
		t.Fatal(err)
	}
	zeros := make([]byte, 1<<29)
	for i, tensor := range file.Tensors {
		weights, size := tensor.Type.Block()
		for _, n := range tensor.Dims {
			size *= n
		}
		file.Tensors[i].Data = zeros[:size/weights]
		if len(tensor.Dims) == 1 {
			file.Tensors[i].Data = irtest.Floats(slices.Repeat([]float64{1}, tensor.Dims[0])...)
		}
	}
	m, err := arch.Load(file, 0)
	if err != nil {
		t.Fatal(err)
	}
	d = newGPU(Open(new(idleCard)), m.Graph, graph.Placement{Tokens: 32, Selected: 16, Context: 32, Layout: m.Layout(1, 1, 32, 32)})
	if err := d.allocate(); err != nil {
		t.Fatal(err)
	}
	return d, shape.Layers
}

// matMulSteps returns those of a pass that wants the logits of all its tokens.
func matMulSteps(t *testing.T, d *gpu, tokens int) []hal.Step {
	t.Helper()
	b, driver := new(graph.Batch), d.driver.(*idleCard)
	kv.New(d.Layout, nil, nil).NewSequence(d.Context).Append(b, make([]int32, tokens))
	for i := range tokens {
		b.Selected = append(b.Selected, int32(i))
	}
	driver.submitted, b.Greedy = nil, true
	if err := d.Forward(b); err != nil {
		t.Fatal(err)
	}
	return slices.DeleteFunc(slices.Concat(driver.submitted...), func(s hal.Step) bool { return s.Kernel == nil || s.Kernel.Kernel != "MatMul" })
}

func TestADecodeStepHasFourMatMulsALayerThatFillTheDevice(t *testing.T) {
	for _, name := range []string{"llama-3.2-1b", "llama-3.1-8b"} {
		d, layers := onIdleCard(t, name)
		steps := matMulSteps(t, d, 1)
		if len(steps) != 4*layers+1 {
			t.Errorf("%s: %d matmuls for %d layers", name, len(steps), layers)
		}
		mixed := false
		for _, s := range steps {
			mixed = mixed || s.Kernel.Format == "Q4_K+Q4_K+Q6_K"
			if groups := s.Grid[0] * s.Grid[1] * s.Grid[2]; groups < 2*132 || len(s.Ranges) > 7 || 4*len(s.Params) > 128 {
				t.Errorf("%s: %s has %d workgroups, %d buffers and %d parameters", name, s.Kernel.Name, groups, len(s.Ranges), len(s.Params))
			}
		}
		if !mixed {
			t.Errorf("%s: no launch has V in another format than Q and K", name)
		}
		for _, c := range d.tunables {
			if c.Rows == 0 {
				continue
			}
			e := d.table.Recipe(c.Selected)
			row, block := e.Schedule.Axes["row"], e.Schedule.Axes["block"]
			threads, work := max(row.Lanes, 1)*block.Lanes, c.Columns/256*block.Slices
			if busy := float64(work) / float64(roundUp(work, block.Lanes)); busy < 0.875 || threads < 32 {
				t.Errorf("%s: %v keeps %.2f of its threads busy under %v", name, c, busy, e.Schedule)
			}
			t.Logf("%v: %d workgroups of %d", c, c.Rows/row.Step(), threads)
		}
	}
}

func TestAFewTokensReadTheWeightsOnce(t *testing.T) {
	d, _ := onIdleCard(t, "llama-3.2-1b")
	for tokens := 2; tokens <= 16; tokens++ {
		for _, s := range matMulSteps(t, d, tokens) {
			taken := d.table.Recipe(&s.Kernel.Variant).Schedule.Axes["token"].Step()
			if s.Grid[1]*s.Grid[2] != 1 || taken < tokens || taken > 2*tokens {
				t.Fatalf("%d tokens: %s takes %d, on a grid of %v", tokens, s.Kernel.Name, taken, s.Grid)
			}
		}
	}
}

// `crown tune show` has no model, and so has only the keys to go by.
func TestCrownsForShapesAreKnownWithoutTheirModel(t *testing.T) {
	d, _ := onIdleCard(t, "llama-3.2-1b")
	target := d.driver.Info().Target
	bare := dispatch.ForGPU(d.Box(), target, target.Entries(), func(catalogue.Entry) (string, error) { return "", nil }, func(catalogue.Entry) error { return nil })
	judge := func(key string, crown sidecar.Crown) dispatch.Verdict {
		return bare.JudgeCrown(dispatch.Options{}, sidecar.Results{Crowns: map[string]sidecar.Crown{key: crown}}, key)
	}
	var keys []string
	for _, c := range d.tunables {
		if keys = append(keys, c.String()); c.Kernel != "MatMul" {
			continue
		}
		if v := judge(c.String(), sidecar.Crown{Variant: c.Default.Name, Schedule: c.Default.Schedule}); v.State != dispatch.Used {
			t.Errorf("%v: %+v", c, v)
		}
	}
	for _, want := range []string{"MatMul/Q4_K+Q4_K+Q6_K/one/3072x2048", "MatMul/Q6_K/one/128256x2048", "MatMul/Q4_K/few/16", "MatMul/Q4_K/few"} {
		if !slices.Contains(keys, want) {
			t.Errorf("the model has no tunable %s among %s", want, strings.Join(keys, ", "))
		}
	}
	for _, end := range []string{"/one/-2048x-2048", "/one/2048x", "/one/99999999x1", "/one/16x16", "/few/3", "/few/0", "/few/-1", "/few/99", "+Q4_K/few/4", "+Q4_K/many"} {
		if v := judge(fmt.Sprint("MatMul/Q4_K", end), sidecar.Crown{Variant: "x"}); v.State != dispatch.Stale {
			t.Errorf("%s: %+v", end, v)
		}
	}
}
