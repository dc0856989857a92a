package runtime_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

func setKey(key string, value any) func(*gguf.File) {
	return func(f *gguf.File) { f.Meta[key] = value }
}

// borrow replaces the tensors whose names contain part with those of another random model.
func borrow(t *testing.T, part string, shape synth.Shape, mix string) func(*gguf.File) {
	other, err := synth.Build(shape, mix, 1)
	must(t, err)
	return func(f *gguf.File) {
		for i, own := range f.Tensors {
			if strings.Contains(own.Name, part) {
				f.Tensors[i], _ = other.Tensor(own.Name)
			}
		}
	}
}

// retype gives a matrix zeros of another type.
func retype(name string, to gguf.Type) func(*gguf.File) {
	return func(f *gguf.File) {
		w := &f.Tensors[slices.IndexFunc(f.Tensors, func(w gguf.Tensor) bool { return w.Name == name })]
		weights, size := to.Block()
		w.Type, w.Data = to, make([]byte, w.Dims[0]*w.Dims[1]/weights*size)
	}
}

// The second layer has two of each KV head, one for each query, which changes the sizes and no result.
func TestPerLayerHeadCounts(t *testing.T) {
	s := newSpecimen(t, "llama", "Q4_0", 70)
	shape := synth.Tiny("llama")
	path := writeModel(t, shape, "Q4_0", setKey("llama.attention.head_count", []int32{4, 4}), setKey("llama.attention.head_count_kv", []uint32{2, 4}),
		func(f *gguf.File) {
			for i, w := range f.Tensors {
				if w.Name == "blk.1.attn_k.weight" || w.Name == "blk.1.attn_v.weight" {
					first, second := w.Data[:len(w.Data)/2], w.Data[len(w.Data)/2:]
					f.Tensors[i].Dims, f.Tensors[i].Data = []int{w.Dims[0], 2 * w.Dims[1]}, slices.Concat(first, first, second, second)
				}
			}
		})
	s.check(t, openModel(t, path, runtime.Options{Threads: 3}), 70, 70, "per-layer heads")
}

// Matrices that share an input need it in different forms here.
func TestEveryTypeInOneFile(t *testing.T) {
	shape := synth.Tiny("llama")
	var edits []func(*gguf.File)
	for part, name := range map[string]string{
		"token_embd": "F32", "0.attn_q": "F16", "0.ffn_gate": "BF16", "0.attn_k": "Q8_0", "0.ffn_up": "Q4_1", "0.ffn_down": "Q5_0",
		"0.attn_v": "Q4_K_M", "1.attn_k": "Q6_K", "1.attn_q": "Q3_K_M", "1.attn_output": "Q5_K_M", "1.ffn_gate": "Q2_K", "1.ffn_up": "IQ4_XS",
	} {
		edits = append(edits, borrow(t, part, shape, name))
	}
	s := specimen{path: writeModel(t, shape, "Q4_0", edits...), tokens: randomTokens(1, 70)}
	s.want = allLogits(t, openModel(t, s.path, runtime.Options{Threads: 1}), s.tokens, 1)
	s.check(t, openModel(t, s.path, runtime.Options{Threads: 3}), 70, 70, "three threads")
	t.Run("against llama.cpp", func(t *testing.T) { compareOnQuantized(t, s.path, passage[:100]) })
}

func TestAlignmentChangesNoLogit(t *testing.T) {
	s := newSpecimen(t, "qwen2", "Q4_0", 3)
	for _, alignment := range []uint32{16, 64} {
		path := writeModel(t, synth.Tiny("qwen2"), "Q4_0", setKey("general.alignment", alignment))
		s.check(t, openModel(t, path, runtime.Options{}), 3, 3, alignment)
	}
}

func TestASplitModelGivesTheSameLogits(t *testing.T) {
	s, dir := newSpecimen(t, "qwen3", "Q4_K_M", 3), t.TempDir()
	llamaTool(t, "llama-gguf-split", "--split-max-tensors", "9", s.path, filepath.Join(dir, "m"))
	shards, _ := filepath.Glob(filepath.Join(dir, "*"))
	if len(shards) != 3 {
		t.Fatalf("the shards are %v", shards)
	}
	for _, shard := range shards {
		s.check(t, openModel(t, shard, runtime.Options{}), 3, 3, shard)
	}
	must(t, os.Remove(shards[1]))
	_, err := runtime.Open(t.Context(), shards[2], runtime.Options{})
	wantError(t, err, shards[1]+" is missing")
}

func TestOpenRefuses(t *testing.T) {
	t.Setenv("CROWN_HOME", t.TempDir())
	llama := func(edits ...func(*gguf.File)) string { return writeModel(t, synth.Tiny("llama"), "Q4_0", edits...) }
	good, cut := llama(), llama()
	info, err := os.Stat(cut)
	must(t, err)
	must(t, os.Truncate(cut, info.Size()-100))
	narrow := synth.Tiny("llama")
	narrow.Vocab--
	for _, c := range []struct {
		name    string
		options runtime.Options
		want    string
	}{
		{name: "absent.gguf", want: "a model is a GGUF file"},
		{name: good + ":Q8_0", want: "leave out :Q8_0"},
		{name: t.TempDir(), want: "config.json"},
		{name: "random:tiny-mamba", want: "llama-3.2-1b"},
		{name: "random:gpt2:Q3", want: "Q4_K_M"},
		{name: cut, want: "incomplete"},
		{name: llama(setKey("split.count", uint16(2))), want: "must end in -00001-of-00002.gguf"},
		{name: llama(setKey("general.architecture", "mamba")), want: `"mamba"`},
		{name: llama(setKey("tokenizer.ggml.model", "rwkv")), want: `"rwkv"`},
		{name: llama(setKey("tokenizer.ggml.model", "gpt2"), setKey("tokenizer.ggml.pre", "runes")), want: `"runes"`},
		{name: llama(retype("blk.1.ffn_up.weight", gguf.I16)), want: "blk.1.ffn_up.weight has the type I16, which is not supported"},
		{name: llama(borrow(t, "token_embd", narrow, "Q4_0"), borrow(t, "output.weight", narrow, "Q4_0")), want: "301 tokens, but the embedding has only 300"},
		{name: llama(setKey("llama.context_length", uint32(1<<24))), want: "use a shorter context"},
		{"random:tiny-gpt2", runtime.Options{Context: 513}, "513 tokens was asked for, and the model has only 512"},
		{good, runtime.Options{Context: 1<<31 - 1, MicroBatch: 1<<31 - 1, Sequences: 1024}, "use a shorter context"},
		{good, runtime.Options{Context: -1}, "ctx-size"},
		{good, runtime.Options{MicroBatch: -1}, "ubatch-size"},
		{good, runtime.Options{Threads: 1 << 20}, "threads"},
		{good, runtime.Options{Sequences: -1}, "-1 sequences"},
		{good, runtime.Options{ISA: "mmx"}, "portable"},
		{good, runtime.Options{Device: "abacus"}, "cpu"},
		{good, runtime.Options{Tune: "maybe"}, "require"},
	} {
		_, err := runtime.Open(t.Context(), c.name, c.options)
		wantError(t, err, c.want)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := runtime.Open(ctx, good, runtime.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled Open gave %v", err)
	}
}

func TestAContextBeyondTrainingWarns(t *testing.T) {
	var log bytes.Buffer
	m := openModel(t, "random:tiny-llama", runtime.Options{Context: 600, Log: &log})
	if m.Context() != 600 || !strings.Contains(log.String(), "600 tokens is longer than the 512") {
		t.Errorf("the context is %d, and the log has %q", m.Context(), &log)
	}
}

func TestPullKeepsARandomModelThatOpenDoesNot(t *testing.T) {
	home, tokens := t.TempDir(), randomTokens(1, 2)
	t.Setenv("CROWN_HOME", home)
	t.Setenv("CROWN_MODEL", "random:tiny-qwen3:q4_k")
	want := allLogits(t, openModel(t, "", runtime.Options{}), tokens, 2)
	if left, _ := filepath.Glob(filepath.Join(home, "*")); left != nil {
		t.Errorf("Open left %v", left)
	}
	path, err := runtime.Pull(t.Context(), "", nil)
	must(t, err)
	must(t, sameBits(allLogits(t, openModel(t, path, runtime.Options{}), tokens, 2), want))
}

func TestAModelMayHaveMoreRowsThanTokens(t *testing.T) {
	padded := synth.Tiny("llama")
	padded.Vocab = 3000
	path := writeModel(t, synth.Tiny("llama"), "F16", borrow(t, "token_embd", padded, "F16"), borrow(t, "output.weight", padded, "F16"))
	m := openModel(t, path, runtime.Options{})
	for _, temperature := range []float64{0, 1} {
		_, err := collect(m.Complete(t.Context(), "a", runtime.Params{Temperature: temperature, MaxTokens: 9}))
		must(t, err)
	}
}

func TestANormOfNaNsIsRefusedAtLoad(t *testing.T) {
	poison := func(f *gguf.File) {
		norm, _ := f.Tensor("output_norm.weight")
		copy(norm.Data, slices.Repeat([]byte{0xff}, len(norm.Data)))
	}
	_, err := runtime.Open(t.Context(), writeModel(t, synth.Tiny("llama"), "F16", poison), runtime.Options{})
	wantError(t, err, "output_norm.weight", "NaN")
}

func TestAModelTooLargeForMemoryIsRefused(t *testing.T) {
	t.Setenv("CROWN_MEMORY", "2")
	_, err := runtime.Open(t.Context(), "random:tiny-llama:F32", runtime.Options{})
	wantError(t, err, "need 6 MiB", "there are 2 MiB")
}
