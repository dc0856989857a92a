package runtime_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/mix"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// long reaches into a third attention segment, and ends inside a page.
const long = 2*kernels.Segment + kernels.Page + 5

// A specimen is a tiny model, a long text, and its logits from one thread and one token at a time.
type specimen struct {
	path   string
	tokens []int32
	want   [][]float32
}

// eachSpecimen gives each architecture one mix, or in a full run all of them.
func eachSpecimen(t *testing.T, test func(*testing.T, specimen)) {
	for i, arch := range architectures {
		mixes := []string{"Q4_K_M", "Q4_0", "Q8_0", "F16"}[i : i+1]
		if testenv.Full() {
			mixes = mix.Names()
		}
		for _, name := range mixes {
			t.Run(arch+"/"+name, func(t *testing.T) { test(t, newSpecimen(t, arch, name, long)) })
		}
	}
	for _, c := range someOthers() {
		t.Run(c[0]+"/"+c[1], func(t *testing.T) { test(t, newSpecimen(t, c[0], c[1], long)) })
	}
}

func newSpecimen(t *testing.T, arch, mix string, length int) specimen {
	shape := synth.Tiny(arch)
	shape.Context = long
	if arch == "phi3" { // whose context is otherwise its original one
		delete(shape.Keys, "rope.scaling.original_context_length")
	}
	s := specimen{path: writeModel(t, shape, mix), tokens: randomTokens(1, length)}
	s.want = allLogits(t, openModel(t, s.path, runtime.Options{Threads: 1, MicroBatch: 1}), s.tokens, 1)
	return s
}

// check compares the logits of the first n tokens, fed step at a time.
func (s specimen) check(t *testing.T, m *runtime.Model, n, step int, what any) {
	t.Helper()
	if err := sameBits(allLogits(t, m, s.tokens[:n], step), s.want[:n]); err != nil {
		t.Errorf("%+v, %d tokens at a time: %v", what, step, err)
	}
}

func TestSameBitsUnderEveryInstructionSet(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, s specimen) {
		for _, set := range isa.Usable() {
			m, n := openModel(t, s.path, runtime.Options{ISA: set}), long
			if features := m.Tuning().Box.Features; features[len(features)-1] != set {
				t.Fatalf("a ceiling of %s leaves %v", set, features)
			}
			if set == "portable" && !strings.HasSuffix(t.Name(), "/Q4_0") {
				n = kernels.Page + 5 // portable Go is slow, and attention, which alone cares about length, has no format
			}
			s.check(t, m, n, n, set)
			s.check(t, m, 3, 1, set)
		}
	})
}

func TestSameBitsUnderAnyThreadsAndMicroBatch(t *testing.T) {
	crowd := 2*cores.Logical() + 3
	eachSpecimen(t, func(t *testing.T, s specimen) {
		for _, o := range []runtime.Options{
			{Threads: 1, MicroBatch: long}, {Threads: 2, MicroBatch: 1}, {Threads: 3, MicroBatch: 7},
			{Threads: 1, BatchThreads: crowd, MicroBatch: abi.MaxFew + 1}, {Threads: crowd, BatchThreads: 2, MicroBatch: 2},
		} {
			s.check(t, openModel(t, s.path, o), long, long, o)
		}
	})
}

// With many more threads than rows or heads, units are at their smallest, and most stripes are completed by several workers.
func TestSameBitsOnManyThreads(t *testing.T) {
	const threads = 19
	eachSpecimen(t, func(t *testing.T, s specimen) {
		m := openModel(t, s.path, runtime.Options{Threads: threads, BatchThreads: threads, MicroBatch: long})
		s.check(t, m, long, long, threads)
		s.check(t, m, kernels.Segment+3, 1, threads)
	})
}

// Batches are widest when they ask for one row of logits, and each size is cut into tiles in its own way.
func TestSameBitsForTheLastTokenOfAnyBatch(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, s specimen) {
		m := openModel(t, s.path, runtime.Options{Threads: 3, MicroBatch: long})
		sequence := newSequence(t, m)
		feed := func(n int) {
			to, got := sequence.Len()+n, [][]float32(nil)
			must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: sequence, Tokens: s.tokens[to-n : to]}}, func(_, _ int, row []float32) {
				got = append(got, slices.Clone(row))
			}))
			if err := sameBits(got, s.want[to-1:to]); err != nil {
				t.Errorf("%d tokens that end at %d: %v", n, to, err)
			}
		}
		for n := 1; sequence.Len()+n <= long; n++ {
			feed(n)
		}
		sequence.Truncate(0)
		feed(long)
	})
}

// wander adds to a tunable's candidates some that a search could reach.
func wander(c *dispatch.Tunable, random *rand.Rand) {
	if c.Space == nil {
		return
	}
	starts := append(c.Space.Starts(), c.Space.Plain())
	for walks := map[bool]int{false: 1, true: 4}[testenv.Full() && c.Major()]; walks > 0; walks-- {
		name := starts[random.IntN(len(starts))]
		for range 4 {
			if next := c.Space.Neighbours(name); len(next) > 0 {
				name = next[random.IntN(len(next))]
			}
		}
		_, _, _ = c.Variant(name) // one that does not compile is no candidate
	}
}

func TestSameBitsUnderEveryCandidate(t *testing.T) {
	const short = 67
	for i, name := range mix.AllNames() {
		t.Run(name, func(t *testing.T) {
			length := short
			if i < len(architectures) || testenv.Full() {
				length = long
			}
			s := newSpecimen(t, architectures[i%len(architectures)], name, length)
			m := openModel(t, s.path, runtime.Options{Threads: 2})
			p := m.Tuning()
			if len(p.Tunables()) == 0 {
				t.Fatal("there are no tunables")
			}
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for _, c := range p.Tunables() {
				wander(c, random)
				for _, v := range c.Candidates {
					must(t, c.Select(v))
					what := fmt.Sprint(v.Name, " for ", c.Key)
					switch {
					case c.Size > 0:
						s.check(t, m, 3, 1, what)
					case c.Class == abi.Any:
						s.check(t, m, 47, 47, what)
						continue // some run only for other tiles, or outside the pass
					case c.Format == "":
						s.check(t, m, length, length, what)
						s.check(t, m, 47, 47, what)
					case c.Class == abi.One:
						s.check(t, m, 3, 1, what)
					case c.Class == abi.Few:
						s.check(t, m, 2*abi.MaxFew-3, abi.MaxFew, what)
					default:
						s.check(t, m, 47, 47, what)
					}
					if p.Dispatches(c) == 0 {
						t.Errorf("%s: the last pass did not use the slot", what)
					}
				}
			}
		})
	}
}

// A kernel in an epilogue takes a small share of its matmul's time, so a race must time it alone.
func TestAFusedKernelIsRepeatedWithoutItsMatMul(t *testing.T) {
	shape := synth.Tiny("llama")
	m := openModel(t, writeModel(t, shape, "Q8_0"), runtime.Options{})
	allLogits(t, m, randomTokens(1, 5), 5)
	p := m.Tuning()
	silu := p.Tunables()[slices.IndexFunc(p.Tunables(), func(c *dispatch.Tunable) bool { return c.Kernel == "SiLU" })]
	cost, err := p.Repeat(silu, p.Dispatches(silu))
	if err != nil || cost.Calls != shape.Layers || cost.MACs != 0 {
		t.Errorf("got %+v and %v, want a call for each layer and no products", cost, err)
	}
}

// The sequences grow by turns, so their pages interleave. A cut one gives pages to the others, and reads wrong
// tokens before it is cut, so that stale keys lie beyond its end.
func TestSameBitsInSharedBatchesAndAfterTruncation(t *testing.T) {
	eachSpecimen(t, func(t *testing.T, first specimen) {
		m, random := openModel(t, first.path, runtime.Options{Sequences: 3, Threads: 3, MicroBatch: 50}), rand.New(rand.NewPCG(2, 0))
		texts := []specimen{first, {tokens: randomTokens(2, kernels.Segment+9)}, {tokens: randomTokens(3, 3*kernels.Page)}}
		for i := 1; i < len(texts); i++ {
			texts[i].want = allLogits(t, m, texts[i].tokens, long)
		}
		sequences := []*runtime.Sequence{newSequence(t, m), newSequence(t, m), newSequence(t, m)}
		for round := 0; sequences[0].Len() < long; round++ {
			var inputs []runtime.Input
			var want [][][]float32
			for _, i := range random.Perm(len(texts)) {
				s, text := sequences[i], texts[i]
				if at := s.Len(); at == len(text.tokens) {
					s.Truncate(random.IntN(at))
				} else if round%5 == i {
					must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: randomTokens(9, min(40, long-at))}}, nil))
					s.Truncate(at - random.IntN(4))
				}
				from, most := s.Len(), []int{1, 5, 70}[round%3]
				to := min(from+1+random.IntN(most), len(text.tokens))
				in := runtime.Input{Sequence: s, Tokens: text.tokens[from:to], AllLogits: random.IntN(2) == 0}
				if !in.AllLogits {
					from = to - 1
				}
				inputs, want = append(inputs, in), append(want, text.want[from:to])
			}
			got := make([][][]float32, len(inputs))
			must(t, m.Feed(t.Context(), inputs, func(input, token int, row []float32) {
				if at := len(inputs[input].Tokens) - len(want[input]) + len(got[input]); token != at {
					t.Errorf("round %d: got token %d of input %d, want %d", round, token, input, at)
				}
				got[input] = append(got[input], slices.Clone(row))
			}))
			for i := range inputs {
				if err := sameBits(got[i], want[i]); err != nil {
					t.Fatalf("round %d, input %d: %v", round, i, err)
				}
			}
		}
	})
}

func TestSameBitsInEachCodec(t *testing.T) {
	path, tokens := writeModel(t, synth.Tiny("gemma3"), "Q8_0"), randomTokens(1, kernels.Segment+40)
	exact := allLogits(t, openModel(t, path, runtime.Options{}), tokens, long)
	for _, types := range [][2]string{{"q8_0", "f16"}, {"q8_0", "q8_0"}, {"f16", "q4_0"}, {"q4_0", "q4_0"}} {
		o := runtime.Options{KeyType: types[0], ValueType: types[1], Threads: 1, MicroBatch: 1}
		s := specimen{path, tokens, allLogits(t, openModel(t, path, o), tokens, 1)}
		if d := distance(s.want, exact); !(d > 0 && d < 0.2) {
			t.Errorf("%v: the logits, of size 1, are %.3g from those with f16", types, d)
		}
		for i, set := range isa.Usable() {
			o.ISA, o.Threads, o.MicroBatch = set, 3, 50
			s.check(t, openModel(t, path, o), min(len(tokens), 60+i*long), 45, o)
		}
	}
}

func TestADecodeStepAllocatesNothing(t *testing.T) {
	for _, arch := range append([]string{"qwen35moe", "gemma4", "gpt-oss"}, architectures...) {
		shape := synth.Tiny(arch)
		m := openModel(t, writeModel(t, shape, "Q4_K_M"), runtime.Options{Threads: 2, MicroBatch: 64})
		inputs := []runtime.Input{{Sequence: newSequence(t, m), Tokens: randomTokens(1, kernels.Segment-20)}}
		must(t, m.Feed(t.Context(), inputs, nil))
		inputs[0].Tokens = inputs[0].Tokens[:1]
		ctx, rows := t.Context(), 0
		steps := func() { // the second call enters a new page and a new segment
			for range 15 {
				must(t, m.Feed(ctx, inputs, func(int, int, []float32) { rows++ }))
			}
		}
		if n := testing.AllocsPerRun(1, steps); n != 0 || rows != 30 {
			t.Errorf("%s: %v allocations, and %d rows of logits", arch, n, rows)
		}
	}
}
