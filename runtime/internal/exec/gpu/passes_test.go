package gpu

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine/kv"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

var llamas = []string{"llama-3.2-1b", "llama-3.1-8b"}

// card is an idle device that takes a whole pass in one submission.
type card struct{ idle }

func (*card) Info() hal.Info {
	return hal.Info{Target: catalogue.CUDA(80), BindingBytes: 1 << 30, Discrete: true}
}

// weightless is a few layers of a published model, with no data in their matrices.
func weightless(t *testing.T, name string) *graph.Graph {
	t.Helper()
	shape, err := synth.Lookup(name)
	if err != nil {
		t.Fatal(err)
	}
	shape.Layers, shape.RopeFactors = 2, nil
	if period, hybrid := shape.Keys["full_attention_interval"].(int); hybrid {
		shape.Layers = period
	}
	file, err := synth.Describe(shape, "Q8_0")
	if err != nil {
		t.Fatal(err)
	}
	for i, tensor := range file.Tensors {
		if size := 4; tensor.Type == gguf.F32 {
			for _, n := range tensor.Dims {
				size *= n
			}
			file.Tensors[i].Data = make([]byte, size)
		}
	}
	m, err := arch.Load(file, 0)
	if err != nil {
		t.Fatal(err)
	}
	return m.Graph
}

// A rehearsal runs one sequence's passes on a card.
type rehearsal struct {
	*gpu
	t    *testing.T
	card *card
	text *kv.Sequence
}

func rehearse(t *testing.T, name string, context int) rehearsal {
	t.Helper()
	g, driver := weightless(t, name), new(card)
	d := newGPU(Open(driver), g, graph.Placement{Tokens: 512, Selected: 1, Context: context, Layout: g.Layout(1, 1, context, 512)})
	if err := d.allocate(); err != nil {
		t.Fatal(err)
	}
	return rehearsal{d, t, driver, kv.New(d.Layout, func(_, _ int32) {}, nil).NewSequence(context)}
}

// feed runs so many more tokens, of which the last is selected, and returns the steps of the last pass.
func (r rehearsal) feed(tokens int, b graph.Batch) []hal.Step {
	r.t.Helper()
	for ; tokens > 0; tokens -= r.Tokens {
		pass := b
		if r.text.Append(&pass, make([]int32, min(tokens, r.Tokens))); tokens <= r.Tokens {
			pass.Selected = []int32{int32(tokens - 1)}
		}
		r.card.submitted = nil
		if err := r.Forward(&pass); err != nil {
			r.t.Fatal(err)
		}
	}
	return slices.Concat(r.card.submitted...)
}

// workgroupsOf counts those in the first call of a kernel.
func workgroupsOf(steps []hal.Step, kernel string) int {
	for _, s := range steps {
		if s.Kernel != nil && strings.HasPrefix(s.Kernel.Kernel, kernel) {
			return s.Grid[0] * s.Grid[1] * s.Grid[2]
		}
	}
	return 0
}

func TestDecodeAttentionFillsTheDevice(t *testing.T) {
	const kvHeads, sms = 8, 132
	for _, name := range llamas {
		r := rehearse(t, name, 1<<15)
		for _, length := range []int{256, 300, 1000, 2048, 2100, 8192, 1 << 15} {
			r.feed(length-1-len(r.text.Tokens), graph.Batch{})
			got, pages := workgroupsOf(r.feed(1, graph.Batch{}), "AttendBatch"), graph.PagesFor(length)
			if got < min(kvHeads*pages, 4*sms) || got > 4*sms {
				t.Errorf("%s: %d positions have %d workgroups", name, length, got)
			}
		}
		if h := r.spans[0]; r.partials.Size > 4*r.Tokens*h.queries*(h.dim+4) {
			t.Errorf("%s: the partial results take %d bytes", name, r.partials.Size)
		}
	}
}

func TestFewRecordingsServeAllLengthsAndDepths(t *testing.T) {
	for _, name := range llamas {
		r := rehearse(t, name, 8192)
		count := func(what string, most int, do func()) {
			r.keepPasses(0)
			r.text.Truncate(0)
			if do(); len(r.passes) > most {
				t.Errorf("%s: %s made %d recordings, want at most %d", name, what, len(r.passes), most)
			}
		}
		count("a first long prompt", 6, func() { r.feed(8000, graph.Batch{}) })
		count("a reply of 8,192 tokens", 6, func() {
			for range 8192 {
				r.feed(1, graph.Batch{})
			}
		})
		count("every prompt of 17 to 512 tokens", 12, func() {
			for n := 17; n <= 512; n++ {
				r.text.Truncate(0)
				if r.feed(n, graph.Batch{}); len(r.batch.Tokens) > max(n+31, n*5/4) {
					t.Errorf("%d tokens are padded to %d", n, len(r.batch.Tokens))
				}
			}
		})
	}
}

func TestTheLatestRecordingsAreKept(t *testing.T) {
	r := rehearse(t, llamas[0], 8192)
	r.feed(1, graph.Batch{})
	decode := r.passes[0].Pass
	for i := range 2 * keptPasses {
		r.text.Truncate(0)
		r.text.Append(new(graph.Batch), make([]int32, 200<<(i/15%6)))
		r.feed(2+i%15, graph.Batch{})
		r.text.Truncate(0)
		r.feed(1, graph.Batch{})
	}
	if len(r.passes) != keptPasses || r.passes[0].Pass != decode {
		t.Errorf("%d recordings are kept; the decode step's is among them: %v", len(r.passes), r.passes[0].Pass == decode)
	}
}

// Whatever the runs, the spans must hold each token once, and the partial results must fit, which recording checks.
func TestSpansAndPaddingOfRandomBatches(t *testing.T) {
	r, random := rehearse(t, llamas[0], 8192), rand.New(rand.NewPCG(1, 1))
	for range 200 {
		b, pool, longest := new(graph.Batch), kv.New(r.Layout, nil, nil), 1+random.IntN(1<<random.IntN(9))
		for runs := 1 + random.IntN(1<<random.IntN(6)); runs > 0 && len(b.Tokens)+longest <= r.Tokens; runs-- {
			s := pool.NewSequence(r.Context)
			s.Append(new(graph.Batch), make([]int32, random.IntN(4096>>min(2*len(b.Runs), 7))))
			s.Append(b, make([]int32, 1+random.IntN(longest)))
		}
		if err := r.Forward(b); err != nil {
			t.Fatal(err)
		}
		next := int32(0)
		for span := range slices.Chunk(view[int32](r.spans[0].list)[:r.spans[0].spans*kernels.SpanWords], kernels.SpanWords) {
			if span[1] > 0 && span[0] != next {
				t.Fatalf("runs %v: a span starts at %d, want %d", b.Runs, span[0], next)
			}
			next += span[1]
		}
		if int(next) != len(r.batch.Tokens) {
			t.Fatalf("runs %v: the spans have %d of %d tokens", b.Runs, next, len(r.batch.Tokens))
		}
		for _, slot := range r.batch.Slots[len(b.Slots):] {
			if page := int(slot) / kernels.Page; page < r.Pages || page >= r.PoolPages(r.Caches[0]) {
				t.Fatalf("padding goes to page %d, and the sequences have %d", page, r.Pages)
			}
		}
	}
}

func TestAPromptsAttentionIsOneLaunchOnTheMatrixUnit(t *testing.T) {
	for _, name := range llamas {
		r, launches := rehearse(t, name, 8192), 0
		for _, s := range r.feed(8192, graph.Batch{}) {
			if s.Kernel == nil || !strings.HasPrefix(s.Kernel.Kernel, "Attend") && !strings.HasPrefix(s.Kernel.Kernel, "Merge") {
				continue
			}
			if launches++; s.Kernel.Kernel != "AttendPrompt" || s.Kernel.Program.Matrix.K == 0 || s.Grid[0] > 512*4/64+2 { // four queries a token, and padding
				t.Errorf("%s: attention has %s on a grid of %v", name, s.Kernel.Name, s.Grid)
			}
		}
		if launches != len(r.Caches) {
			t.Errorf("%s: attention takes %d launches in %d layers", name, launches, len(r.Caches))
		}
	}
}
