package gpu_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/haltest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/exec/cpu"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func onCPU(t *testing.T, g *graph.Graph, p graph.Placement) graph.Executor {
	host := cpu.Open(0)
	t.Cleanup(host.Close)
	d := must(host.Load(t.Context(), g, p))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// awkward is a driver that binds little at a time, and runs the steps that may overlap backwards.
type awkward struct {
	hal.Driver
	target       catalogue.Target
	bindingBytes int
	recorded     int
	kernels      []string // in the order of their first use
}

func (a *awkward) Info() hal.Info {
	info := a.Driver.Info()
	info.Target, info.BindingBytes = a.target, a.bindingBytes
	return info
}

func (a *awkward) Record(steps []hal.Step, timed bool) (hal.Recording, error) {
	a.recorded++
	steps = haltest.BackwardsBetweenWaits(steps)
	for i := range steps {
		steps[i].Wait = true
		if k := steps[i].Kernel; k != nil && !slices.Contains(a.kernels, k.Name) {
			a.kernels = append(a.kernels, k.Name)
		}
	}
	return a.Driver.Record(steps, timed)
}

// converse feeds two sequences together, one of them past a segment, then decodes both. It returns all rows of
// logits, then the greedy tokens of one more step.
func converse(t *testing.T, d graph.Executor, p graph.Placement, vocab int, decoding func()) (logits []float32, best []int32) {
	random, pool := rand.New(rand.NewPCG(1, 1)), kv.New(p.Layout, d.CopyState, nil)
	sequences := []*kv.Sequence{pool.NewSequence(p.Context), pool.NewSequence(p.Context)}
	for step, lengths := range slices.Concat(slices.Repeat([][2]int{{37, 3}}, 7), slices.Repeat([][2]int{{1, 1}}, 4)) {
		b := &graph.Batch{Greedy: step == 10}
		if step == 4 { // a checkpoint takes the place of a state that has gone wrong
			sequences[1].Mark()
			sequences[1].Append(b, make([]int32, 40))
			if err := d.Forward(b); err != nil {
				t.Fatal(err)
			}
			b.Reset()
			sequences[1].Truncate(12)
		}
		for i, n := range lengths {
			tokens := make([]int32, n)
			for j := range tokens {
				tokens[j] = random.Int32N(int32(vocab))
			}
			if sequences[i].Append(b, tokens); step%3 != 2 {
				b.Selected = append(b.Selected, int32(len(b.Tokens)-1))
			}
		}
		if step == 9 {
			decoding()
		}
		if err := d.Forward(b); err != nil {
			t.Fatal(err)
		}
		for i := range b.Selected {
			if b.Greedy {
				best = append(best, d.Best(i))
			} else {
				logits = append(logits, d.Logits(i)...)
			}
		}
	}
	return logits, best
}

// mapping is an awkward driver that still maps.
type mapping struct {
	*awkward
	hal.Mapper
}

func TestModelsMatchTheCPU(t *testing.T) {
	all := [][2]string{{"llama", "Q4_0"}, {"gpt2", "F16"}, {"qwen2", "Q8_0"}, {"qwen3", "Q4_K_M"}}
	newer := [][2]string{{"qwen35moe", "F16"}, {"gemma4", "F16"}, {"gpt-oss", "F32"}, {"mixtral", "F16"}}
	for _, name := range synth.TinyNames {
		if !slices.ContainsFunc(slices.Concat(all, newer), func(c [2]string) bool { return c[0] == name }) {
			newer = append(newer, [2]string{name, "F16"})
		}
	}
	for _, c := range []struct {
		name, api   string
		install     func(t *testing.T)
		quick, full [][2]string
	}{
		{"lavapipe", "vulkan", func(t *testing.T) { vktest.Setenv(t, vktest.Discrete) }, slices.Concat(all[:1], newer[2:3]), slices.Concat(all, newer)},
		{"whole caches", "vulkan", func(t *testing.T) { vktest.Setenv(t, vktest.Discrete) }, [][2]string{{"llama", "F16"}}, slices.Concat(all, newer)},
		{"sm_80", "cuda", func(t *testing.T) { cutest.Install(t) }, all[:1], slices.Concat(all, newer[:1], newer[2:3])},
		{"sm_75", "cuda", func(t *testing.T) { cutest.Install(t, cutest.Capability(75)) }, nil, all[:2]},
		{"no mma", "cuda", func(t *testing.T) { cutest.Install(t) }, nil, all[2:4]},
		{"apple", "metal", func(t *testing.T) { mtltest.Install(t) }, all[:1], slices.Concat(all, newer[:1], newer[2:3])},
		{"discrete", "metal", func(t *testing.T) { mtltest.Install(t, mtltest.Discrete()) }, nil, all[2:4]},
	} {
		if testenv.Full() {
			c.quick = c.full
		}
		if len(c.quick) > 0 {
			t.Run(c.name, func(t *testing.T) {
				c.install(t)
				driver := must(gpus.Open(c.api, ""))
				defer func() { _ = driver.Close() }()
				target := driver.Info().Target
				if c.name == "no mma" {
					target.Matrix, target.ByteMatrices = ir.Shape{}, [2]ir.Shape{}
				}
				matchTheCPU(t, driver, target, c.quick, c.name == "whole caches")
			})
		}
	}
}

func squaredError(got, want []float32) float64 {
	var wrong, total float64
	for i, w := range want {
		wrong, total = wrong+float64((got[i]-w)*(got[i]-w)), total+float64(w*w)
	}
	return wrong / total
}

// inF32 turns a graph's weights back into floats, and reports whether any were quantized.
func inF32(g *graph.Graph) (quantized bool) {
	for _, m := range g.Matrices() {
		formats := irtest.Formats()
		var data []byte
		for expert := range m.Count() {
			data = append(data, m.Part(expert, 0, m.Rows)...)
		}
		var values []float64
		for _, w := range formats[slices.IndexFunc(formats, func(f irtest.Format) bool { return f.Name == m.Format.Name })].Dequantize(data) {
			values = append(values, w.Scaled+w.Offset)
		}
		quantized = quantized || m.Format.Float == 0
		m.Format, _ = quant.Lookup("F32")
		m.Data, m.Pitch = irtest.Floats(values...), 4*m.Rows*m.Columns
	}
	return quantized
}

func matchTheCPU(t *testing.T, driver hal.Driver, target catalogue.Target, cases [][2]string, wholeCaches bool) {
	for _, c := range cases {
		t.Run(c[0]+"/"+c[1], func(t *testing.T) {
			shape := synth.Tiny(c[0])
			shape.Vocab = 1201 // so that the embedding needs several bindings
			g := must(arch.Load(must(synth.Build(shape, c[1], 1)), 0)).Graph
			codec, _ := kernels.CodecNamed(map[string]string{"gpt-oss": "q8_0", "mixtral": "q4_0"}[c[0]])
			g.SetCodecs(codec, codec)
			p := graph.Placement{
				Tokens: 40, Selected: 2, Context: 288, Layout: g.Layout(2, 2, 288, 40), ISAs: isa.Usable(), Threads: 1, BatchThreads: 2, Release: func([]byte) {},
			}
			reference := onCPU(t, g, p)
			if codec == kernels.Q8 { // A CPU then rounds the queries and weights too. A GPU does not, so it is held to an f16 cache.
				reference = onCPU(t, must(arch.Load(must(synth.Build(shape, c[1], 1)), 0)).Graph, p)
			}
			want, wantBest := converse(t, reference, p, shape.Vocab, func() {})

			// One head's keys just fit, so pools, tables and matrices are all split, and attention goes in slices.
			narrow := &awkward{Driver: driver, target: target, bindingBytes: 2*shape.HeadDim*32*max(p.Pages, p.States*p.RingPages) + 10<<10}
			if wholeCaches { // which chains store to
				narrow.bindingBytes *= 8
			}
			for _, m := range g.Matrices() { // a part has at least 64 rows, and a panel of zeros
				narrow.bindingBytes = max(narrow.bindingBytes, (64*m.Count()+16)*m.Blocks()*m.Format.PackedBytes())
			}
			for _, op := range g.Ops {
				if op.State != nil {
					narrow.bindingBytes = max(narrow.bindingBytes, 4*op.State.Floats*p.States)
				}
			}
			var wrapped hal.Driver = narrow
			if mapper, ok := driver.(hal.Mapper); ok {
				wrapped = mapping{narrow, mapper}
			}
			d := must(gpu.Open(wrapped).Load(t.Context(), g, p))
			defer func() { _ = d.Close() }()
			checked := len(narrow.kernels)
			got, gotBest := converse(t, d, p, shape.Vocab, func() { narrow.recorded = 0 })
			if unchecked := narrow.kernels[checked:]; len(unchecked) > 0 {
				t.Errorf("the start-up check left out %v", unchecked)
			}
			if !slices.Equal(gotBest, wantBest) {
				t.Errorf("the greedy tokens are %v, want %v", gotBest, wantBest)
			}
			floats := must(arch.Load(must(synth.Build(shape, c[1], 1)), 0)).Graph
			quantized, distance := inF32(floats), squaredError(got, want)
			t.Logf("the normalized squared error is %.2g", distance)
			// After a matrix unit's f16, activations round apart from the CPU's, and then the CPU is no truth to be near.
			if rounds := quantized && target.Matrix != (ir.Shape{}) && !target.Software; !rounds && !(distance <= 5e-4) {
				t.Error("that is too much")
			}
			if quantized {
				exact := onCPU(t, floats, p)
				truth, _ := converse(t, exact, p, shape.Vocab, func() {})
				ratio := math.Sqrt(squaredError(got, truth) / squaredError(want, truth))
				if t.Logf("it is %.2f times as far from the same weights in F32 as the CPU is", ratio); !(ratio <= 1.25) {
					t.Error("that is too far")
				}
			}
			if narrow.recorded != 1 {
				t.Errorf("two decode steps made %d recordings, want one for the first that is greedy", narrow.recorded)
			}
			if again, _ := converse(t, d, p, shape.Vocab, func() {}); !slices.Equal(again, got) {
				t.Error("a second run gave other bits")
			}
		})
	}
}
