package runtime_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
	"github.com/crown/crown/runtime/tokenizer"
)

const miniLM = "sentence-transformers/all-MiniLM-L6-v2"

func embed(t testing.TB, m *runtime.Model, texts ...string) [][]float32 {
	t.Helper()
	vectors, err := m.Embed(t.Context(), texts)
	must(t, err)
	return vectors
}

// vectorsFrom runs a reference that prints a JSON array of vectors.
func vectorsFrom(t *testing.T, cmd *exec.Cmd) (vectors [][]float32) {
	t.Helper()
	log := new(bytes.Buffer)
	cmd.Stderr = log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, log)
	}
	must(t, json.Unmarshal(out, &vectors))
	return vectors
}

func leastCosine(t testing.TB, got, want [][]float32) float64 {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d vectors, want %d", len(got), len(want))
	}
	least := 2.0
	for i, v := range want {
		dot := 0.0
		for j, x := range v {
			dot += float64(x) * float64(got[i][j])
		}
		least = min(least, dot)
	}
	return least
}

func TestMiniLMEmbedsAsTheReferenceDoes(t *testing.T) {
	texts := []string{"A man is eating food.", "", "Crème brûlée, 東京 & 42 [SEP] tokens!", passage, strings.Repeat(passage, 4)}
	input, err := json.Marshal(texts)
	must(t, err)
	cmd := exec.CommandContext(t.Context(), testenv.Python(t, "numpy", "tokenizers", "safetensors"), "testdata/embed.py", testenv.Model(t, miniLM))
	cmd.Stdin = bytes.NewReader(input)
	want := vectorsFrom(t, cmd)
	t.Setenv("CROWN_HOME", t.TempDir())
	cosine := leastCosine(t, embed(t, openModel(t, testenv.Model(t, miniLM), runtime.Options{Context: 512}), texts...), want)
	if t.Logf("the least cosine is %.8f", cosine); !(cosine >= 0.99999 && cosine < 1.00001) {
		t.Error("want at least 0.99999")
	}
}

func pooled(arch string, pooling uint32) func(*gguf.File) {
	return func(f *gguf.File) { f.Meta[arch+".pooling_type"] = pooling }
}

func TestTinyEmbeddersAgreeWithLlamaCpp(t *testing.T) {
	for _, c := range []struct {
		arch    string
		pooling uint32
	}{{"bert", 1}, {"bert", 2}, {"qwen3", 3}} {
		path, text := writeModel(t, synth.Tiny(c.arch), "F32", pooled(c.arch, c.pooling), likeLlamaCpp), passage[:330]
		dir, want := t.TempDir(), [][]float32{make([]float32, synth.Tiny(c.arch).Width)}
		llamaTool(t, "llama-debug", "-m", path, "-p", text, "-c", "512", "-fit", "off", "--embedding", "--save-logits", "--logits-output-dir", dir)
		data, err := os.ReadFile(filepath.Join(dir, "llamacpp-model-embeddings.bin"))
		must(t, err)
		_, err = binary.Decode(data, binary.LittleEndian, want[0])
		must(t, err)
		cosine := leastCosine(t, embed(t, openModel(t, path, runtime.Options{MicroBatch: 50}), text), want)
		if t.Logf("%+v: the cosine is %.7f", c, cosine); !(math.Abs(cosine-1) < 1e-5) {
			t.Error("want 1 within 1e-5")
		}
	}
}

func TestAnEmbeddingIgnoresItsBatchAndItsSettings(t *testing.T) {
	var texts []string
	for n := 0; n < 330; n += 1 + n/4 {
		texts = append(texts, passage[n/2:n])
	}
	texts = append(texts, passage[:330], "a")
	for _, path := range []string{writeModel(t, synth.Tiny("bert"), "Q8_0"), writeModel(t, synth.Tiny("qwen35"), "Q4_0", pooled("qwen35", 1))} {
		var want [][]float32
		alone := openModel(t, path, runtime.Options{Threads: 1})
		for _, text := range texts {
			want = append(want, embed(t, alone, text)...)
		}
		must(t, sameBits(embed(t, openModel(t, path, runtime.Options{Threads: 3, MicroBatch: 70}), texts...), want))
		must(t, sameBits(embed(t, openModel(t, path, runtime.Options{ISA: isa.Usable()[0]}), texts[:9]...), want[:9]))
	}
}

func TestShortTextsAreEmbeddedDuringALongOne(t *testing.T) {
	for _, arch := range []string{"qwen3", "gemma3"} {
		m := openModel(t, writeModel(t, synth.Tiny(arch), "Q8_0", pooled(arch, 1)), runtime.Options{Context: 1024, MicroBatch: 32})
		long := strings.Repeat("\x01\x02", 200)
		want := embed(t, m, long, "short")
		e, pass, shared := m.Engine(), m.Engine().Pass, 0
		var shorts []*engine.Reply
		e.Pass = func(b *graph.Batch, read func(engine.Results)) error {
			if len(b.Runs) > 1 {
				shared++
			}
			if len(shorts) < 400/32 {
				reply, err := e.NewClient().Submit(t.Context(), engine.Request{Prompt: m.Tokenizer().Encode("short", tokenizer.Options{BOS: true})})
				if err != nil {
					return err
				}
				shorts = append(shorts, reply)
			}
			return pass(b, read)
		}
		must(t, sameBits(embed(t, m, long), want[:1]))
		if shared < 400/32 {
			t.Errorf("%s: only %d short texts were embedded meanwhile", arch, shared)
		}
		for _, reply := range shorts {
			for event, err := range reply.Events() {
				must(t, err)
				must(t, sameBits([][]float32{event.Embedding}, want[1:]))
			}
		}
	}
}

func TestEmbeddingsThatCompeteForPagesAreTheSame(t *testing.T) {
	m := openModel(t, writeModel(t, synth.Tiny("qwen3"), "Q8_0", pooled("qwen3", 1)), runtime.Options{Context: 512, MicroBatch: 32})
	texts := []string{strings.Repeat("\x01\x02", 240), passage[:330], "a", strings.Repeat("\x03", 150), passage[:90]}
	want := embed(t, m, texts...)
	var callers errgroup.Group
	for i := range texts {
		callers.Go(func() error {
			got, err := m.Embed(t.Context(), texts[i:])
			return cmp.Or(err, sameBits(got, want[i:]))
		})
	}
	must(t, callers.Wait())
}

func TestAModelDoesOnlyItsOwnJob(t *testing.T) {
	m := openModel(t, "random:tiny-bert", runtime.Options{Context: 16})
	_, err := m.Embed(t.Context(), []string{"a", passage})
	wantError(t, err, "text 2 has", "1 to 16")
	_, err = m.NewSequence()
	wantError(t, err, "makes embeddings")
	_, err = collect(m.Complete(t.Context(), "a", runtime.Params{}))
	wantError(t, err, "makes embeddings")
	_, err = openModel(t, "random:tiny-llama", runtime.Options{}).Embed(t.Context(), []string{"a"})
	wantError(t, err, "makes text")
}
