package runtime_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// longModel has a context of 131,072 tokens, each of which takes 32 KiB of the KV cache, and weights of a few MiB.
func longModel(t *testing.T) string {
	shape := synth.Tiny("llama")
	shape.Context, shape.Layers, shape.Heads, shape.KVHeads, shape.HeadDim = 1<<17, 8, 8, 8, 128
	return writeModel(t, shape, "Q4_0")
}

func TestTheKVCacheCountsAgainstTheMemory(t *testing.T) {
	path := longModel(t)
	t.Setenv("CROWN_MEMORY", "128")
	var log strings.Builder
	context := openModel(t, path, runtime.Options{Log: &log}).Context()
	if mib := context * 32 >> 10; mib < 96 || mib > 128 || !strings.Contains(log.String(), "for 131072 does not fit in 128 MiB") {
		t.Errorf("the context is %d tokens, and the log says %q", context, &log)
	}
	if halved := openModel(t, path, runtime.Options{Sequences: 2}).Context(); halved > context/2 {
		t.Errorf("two sequences have %d tokens each, and one has %d", halved, context)
	}
	if asked := openModel(t, path, runtime.Options{Context: context + 32}).Context(); asked != context+32 {
		t.Errorf("a context of %d was asked for, and it is %d", context+32, asked)
	}
	_, err := runtime.Open(t.Context(), path, runtime.Options{Context: 8192})
	wantError(t, err, "8192 tokens needs 256 MiB", "of 128 MiB", "shorter context")
}

func TestSpareCheckpointsGoBeforeTheContextDoes(t *testing.T) {
	shape := synth.Tiny("gemma3")
	shape.Context, shape.Heads, shape.KVHeads, shape.HeadDim = 4096, 8, 8, 512
	t.Setenv("CROWN_MEMORY", "100")
	m := openModel(t, writeModel(t, shape, "Q4_0"), runtime.Options{})
	if m.Context() != shape.Context {
		t.Errorf("the context is %d", m.Context())
	}
	_, err := collect(m.Complete(t.Context(), strings.Repeat("a b ", 30), runtime.Params{MaxTokens: 40}))
	must(t, err)
}

func TestACacheThatGrowsGivesTheSameBits(t *testing.T) {
	for _, c := range []struct{ arch, codec string }{{"llama", "f16"}, {"gemma3", "q8_0"}} {
		path, texts := writeModel(t, synth.Tiny(c.arch), "Q4_0"), [][]int32{randomTokens(1, 1100), randomTokens(2, 1100)}
		o := runtime.Options{Context: 1100, KeyType: c.codec, ValueType: c.codec, Parallel: 1}
		whole := openModel(t, path, o)
		o.Parallel, o.Sequences = 0, 2
		m, got := openModel(t, path, o), make([][][]float32, 2)
		sequences := []*runtime.Sequence{newSequence(t, m), newSequence(t, m)}
		for from := 0; from < 1100; from += 100 {
			inputs := []runtime.Input{
				{Sequence: sequences[0], Tokens: texts[0][from:][:100], AllLogits: true},
				{Sequence: sequences[1], Tokens: texts[1][from:][:100], AllLogits: true},
			}
			must(t, m.Feed(t.Context(), inputs, func(input, _ int, row []float32) { got[input] = append(got[input], slices.Clone(row)) }))
		}
		for i, text := range texts {
			must(t, sameBits(got[i], allLogits(t, whole, text, len(text))))
		}
	}
}
