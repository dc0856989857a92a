package runtime_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// onCards installs stand-in CUDA cards named A, B and so on, with so many KiB. More settings are of the last.
func onCards(t *testing.T, sizes []int, more ...cutest.Setting) *cutest.Driver {
	t.Setenv("CROWN_HOME", t.TempDir())
	all := []cutest.Setting{cutest.Memory(sizes[0] << 10), cutest.Named("A")}
	for i, size := range sizes[1:] {
		all = append(all, cutest.Another(80, size<<10), cutest.Named(string(rune('B'+i))))
	}
	return cutest.Install(t, append(all, more...)...)
}

const roomy = 1 << 20

func withLayers(name string, layers int) synth.Shape {
	shape := synth.Tiny(name)
	shape.Layers = layers
	return shape
}

func wantWhere(t *testing.T, m *runtime.Model, want string) {
	t.Helper()
	if got := m.Tuning().Where; got != want {
		t.Errorf("the model is on %q, want %q", got, want)
	}
}

// promptAndDecode has a pass that wants no logits, one that wants a few, and a decode step.
func promptAndDecode(t *testing.T, m *runtime.Model) (rows [][]float32) {
	t.Helper()
	s, tokens := newSequence(t, m), randomTokens(1, 7)
	defer s.Close()
	keep := func(_, _ int, row []float32) { rows = append(rows, slices.Clone(row)) }
	must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens[:3]}}, nil))
	must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens[3:6], AllLogits: true}}, keep))
	must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens[6:]}}, keep))
	return rows
}

func wantTheCPUs(t *testing.T, m *runtime.Model, path string) {
	t.Helper()
	var wrong, total float32
	got, want := slices.Concat(promptAndDecode(t, m)...), slices.Concat(promptAndDecode(t, openModel(t, path, runtime.Options{}))...)
	for i, w := range want {
		wrong, total = wrong+(got[i]-w)*(got[i]-w), total+w*w
	}
	if t.Logf("the normalized squared error is %.2g", wrong/total); !(wrong <= 5e-4*total) {
		t.Error("that is too much")
	}
}

func small(o runtime.Options) runtime.Options {
	o.Context, o.MicroBatch = 64, 3
	return o
}

func TestLayersOnSeveralGPUsMatchTheCPU(t *testing.T) {
	for i, c := range []struct {
		shape  synth.Shape
		layers int
		where  string
	}{
		{withLayers("llama", 3), 2, "A + B, 1+1 of 3 layers"},
		{withLayers("llama", 3), -1, "A + B, 2+1 of 3 layers"},
		{synth.Tiny("qwen35"), -1, "A + B, 2+1 of 3 layers"},
	} {
		if i == 0 || testenv.Full() {
			t.Run(c.shape.Name+", "+c.where, func(t *testing.T) {
				onCards(t, []int{roomy, roomy})
				path := writeModel(t, c.shape, "F16")
				m := openModel(t, path, small(runtime.Options{Device: "cuda", TensorSplit: "1,1", GPULayers: c.layers}))
				wantWhere(t, m, c.where)
				wantTheCPUs(t, m, path)
			})
		}
	}
}

func TestExpertsOnTheCPUMatchIt(t *testing.T) {
	cases := []struct {
		name  string
		shape synth.Shape
		o     runtime.Options
	}{
		{"streamed", withLayers("qwen3moe", 3), runtime.Options{Device: "cuda", CPUMoELayers: 2, MoEStreamCache: 8}},
		{"two cards", synth.Tiny("gpt-oss"), runtime.Options{Device: "cuda", CPUMoE: "on", TensorSplit: "1,1"}},
		{"beside layers", withLayers("qwen3moe", 3), runtime.Options{Device: "vulkan", CPUMoE: "on", GPULayers: 2, MoEStreamCache: 8}},
		{"states", synth.Tiny("qwen35moe"), runtime.Options{Device: "vulkan", CPUMoE: "on"}},
		{"shared caches", synth.Tiny("gemma4moe"), runtime.Options{Device: "vulkan", CPUMoE: "on", MoEStreamCache: 8}},
	}
	if !testenv.Full() {
		cases = cases[:2]
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			onCards(t, []int{roomy, roomy})
			if c.o.Device == "vulkan" {
				vktest.Setenv(t, vktest.Discrete)
			}
			path := writeModel(t, c.shape, "F16")
			m := openModel(t, path, small(c.o))
			wantTheCPUs(t, m, path)
			tuning := m.Tuning()
			if !strings.Contains(tuning.Where, "the experts of") || c.o.MoEStreamCache > 0 && tuning.Traffic.Demands.Load() == 0 {
				t.Errorf("the model is on %q, with the traffic %v", tuning.Where, tuning.Traffic)
			}
			// What the tuner does leaves the model sound.
			before := promptAndDecode(t, m)
			for _, tunable := range tuning.Tunables() {
				if tuning.Dispatches(tunable) > 0 {
					_, err := tuning.Repeat(tunable, 2)
					must(t, err)
				}
			}
			tuning.Shorten(1)
			allLogits(t, m, randomTokens(2, 1), 1)
			tuning.Shorten(0)
			must(t, sameBits(promptAndDecode(t, m), before))
		})
	}
}

func TestAGPUWaitsOnceForEachStage(t *testing.T) {
	driver := onCards(t, []int{roomy})
	m := openModel(t, writeModel(t, synth.Tiny("qwen3moe"), "F16"), runtime.Options{Device: "cuda", CPUMoE: "on", Context: 32, MicroBatch: 1})
	allLogits(t, m, randomTokens(1, 1), 1)
	graphs, waits := driver.Instantiations(), driver.Calls("cuStreamSynchronize")
	allLogits(t, m, randomTokens(2, 1), 1)
	if graphs, waits = driver.Instantiations()-graphs, driver.Calls("cuStreamSynchronize")-waits; graphs != 0 || waits != 3 {
		t.Errorf("a step through two layers made %d graphs and %d waits, want 0 and 3", graphs, waits)
	}
}

// A layer of the dense model has 1,150 KiB of weights, and one of the other 390 beside 2,300 of experts. The output has 300.
func TestWhatDoesNotFitGoesToOtherCardsAndThenToTheCPU(t *testing.T) {
	dense, experts := writeModel(t, withLayers("llama", 4), "F16"), writeModel(t, withLayers("qwen3moe", 4), "F16")
	for _, c := range []struct {
		path  string
		sizes []int
		o     runtime.Options
		want  string
	}{
		{dense, []int{roomy, 2 * roomy}, runtime.Options{}, "B, 4 of 4 layers"},
		{dense, []int{roomy, 2 * roomy}, runtime.Options{MainGPU: "0"}, "A, 4 of 4 layers"},
		{dense, []int{roomy, roomy}, runtime.Options{Device: "cuda1,cuda0", TensorSplit: "1,2"}, "B + A, 2+2 of 4 layers"},
		{dense, []int{roomy, roomy}, runtime.Options{TensorSplit: "0,1"}, "B, 4 of 4 layers"},
		{dense, []int{5200, 3700}, runtime.Options{}, "B + A, 1+3 of 4 layers"},
		{dense, []int{3700, 2400}, runtime.Options{}, "B + A, 1+2 of 4 layers"},
		{dense, []int{3700, roomy}, runtime.Options{Device: "cuda0"}, "A, 2 of 4 layers"},
		{experts, []int{6500}, runtime.Options{}, "A, 4 of 4 layers, the experts of 3 on the CPU"},
		{experts, []int{7500, roomy}, runtime.Options{MainGPU: "0"}, "B + A, 2+2 of 4 layers"},
		{experts, []int{2550}, runtime.Options{}, "A, 3 of 4 layers, the experts of 4 on the CPU"},
		{dense, []int{roomy}, runtime.Options{CPUMoE: "on"}, "A, 4 of 4 layers"},
	} {
		t.Run(fmt.Sprint(c.sizes, c.want), func(t *testing.T) {
			onCards(t, c.sizes)
			c.o.Device = cmp.Or(c.o.Device, "cuda")
			if got := runtime.Plan(t.Context(), c.path, small(c.o)); got != c.want {
				t.Errorf("the model goes to %q", got)
			}
		})
	}
}

func TestASecondCardThatCannotServe(t *testing.T) {
	path := writeModel(t, withLayers("llama", 2), "F16")
	for _, c := range []struct {
		fault  cutest.Setting
		reason string
	}{
		{cutest.Room(1 << 18), "cuda1: B: too little memory: 1 layers with a context of 32 take"},
		{cutest.LostFrom(1), "cuda1: B: "},
	} {
		t.Run(c.reason, func(t *testing.T) {
			driver := onCards(t, []int{2500, 2400}, c.fault)
			o := runtime.Options{On: openDevice(t, "cuda"), Context: 32, MicroBatch: 1, TensorSplit: "1,1"}
			_, err := runtime.Open(t.Context(), path, o)
			if wantError(t, err, c.reason); driver.Held(0) != 0 {
				t.Errorf("the first card still holds %d bytes", driver.Held(0))
			}
		})
		t.Run(c.reason+" is left out", func(t *testing.T) {
			onCards(t, []int{2500, 2400}, c.fault)
			wantWhere(t, openModel(t, path, runtime.Options{Device: "cuda", Context: 32, MicroBatch: 1}), "A, 1 of 2 layers")
		})
	}
}

func TestAFailureInAPassNamesItsCard(t *testing.T) {
	driver := onCards(t, []int{roomy, roomy})
	m := openModel(t, writeModel(t, synth.Tiny("llama"), "F16"), runtime.Options{Device: "cuda", TensorSplit: "1,1", Context: 32, MicroBatch: 1})
	in := []runtime.Input{{Sequence: newSequence(t, m), Tokens: []int32{1}}}
	driver.FailNext("cuGraphInstantiateWithFlags", 2, "OUT_OF_MEMORY")
	wantError(t, m.Feed(t.Context(), in, nil), "cuda0: A: ", "too little memory")
	must(t, m.Feed(t.Context(), in, nil))
	driver.Lose(1)
	for range 2 {
		wantError(t, m.Feed(t.Context(), in, nil), "cuda1: B: ", "LAUNCH_FAILED")
	}
}

func TestCardsOfOneModelShareTheirTunables(t *testing.T) {
	onCards(t, []int{roomy, roomy}, cutest.Named("A"))
	m := openModel(t, writeModel(t, synth.Tiny("llama"), "F16"), runtime.Options{Device: "cuda", TensorSplit: "1,1", Context: 32, MicroBatch: 1})
	tuning, seen := m.Tuning(), map[dispatch.Key]*dispatch.Tunable{}
	var lead *dispatch.Tunable
	for _, tunable := range tuning.Tunables() {
		if seen[tunable.Key] != nil {
			t.Errorf("%v would be raced twice", tunable)
		}
		if seen[tunable.Key] = tunable; lead == nil && tunable.Kernel == "MatMul" {
			lead = tunable
		}
	}
	other, _, err := lead.Variant(lead.Space.Neighbours(lead.Selected.Name)[0])
	must(t, err)
	must(t, lead.Select(other))
	allLogits(t, m, randomTokens(1, 1), 1)
	first := tuning.Tables()[0].Tunables
	if twin := first[slices.IndexFunc(first, func(t *dispatch.Tunable) bool { return t.Key == lead.Key })]; twin == lead || twin.Selected.Name != other.Name {
		t.Errorf("the first card runs %s, and the second %s", twin.Selected.Name, other.Name)
	}
}

func TestASplitModelsPrefixesComeBackFromDisk(t *testing.T) {
	onCards(t, []int{roomy, roomy})
	shapes := []synth.Shape{withLayers("llama", 3)}
	if testenv.Full() {
		shapes = append(shapes, synth.Tiny("qwen35"))
	}
	for _, shape := range shapes {
		path := writeModel(t, shape, "Q8_0")
		o := runtime.Options{Device: "cuda", TensorSplit: "1,1", GPULayers: shape.Layers - 1, Context: 64, MicroBatch: 32, CacheDir: t.TempDir(), DraftMax: -1}
		reply := func() (logprob float32, cached int) {
			m := openModel(t, path, o)
			request := runtime.Request{Prompt: strings.Repeat("~^", 17), Params: runtime.Params{MaxTokens: 1}, Logprobs: true}
			for e, err := range m.Generate(t.Context(), request) {
				if must(t, err); e.Logprobs != nil {
					logprob = e.Logprobs.Logprob
				} else if e.End != nil {
					cached = e.End.CachedTokens
				}
			}
			must(t, m.Close())
			return logprob, cached
		}
		want, _ := reply()
		if got, cached := reply(); cached < 32 || got != want || want == 0 {
			t.Errorf("%s: with %d tokens from disk the logprob is %v, want %v", shape.Name, cached, got, want)
		}
	}
}
