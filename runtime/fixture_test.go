package runtime_test

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// The dense architectures are tried in every format, and each of the others in one.
var (
	architectures = []string{"llama", "qwen2", "qwen3", "gpt2"}
	others        = withTheRest([][2]string{
		{"qwen35moe", "Q4_K_M"}, {"gemma4", "Q8_0"}, {"gpt-oss", "MXFP4_MOE"}, {"mixtral", "Q3_K_M"}, {"mistral3", "IQ4_XS"},
		{"phi3", "Q2_K"}, {"qwen3moe", "Q5_K_M"}, {"qwen35", "F16"}, {"gemma3", "Q4_0"}, {"gemma4moe", "Q6_K"},
	})
)

// withTheRest adds, in Q8_0, each tiny model that makes logits and is not yet listed.
func withTheRest(listed [][2]string) [][2]string {
	for _, name := range decoders() {
		if !slices.Contains(architectures, name) && !slices.ContainsFunc(listed, func(c [2]string) bool { return c[0] == name }) {
			listed = append(listed, [2]string{name, "Q8_0"})
		}
	}
	return listed
}

// decoders names the tiny models that make logits.
func decoders() []string {
	return slices.DeleteFunc(slices.Clone(synth.TinyNames), func(name string) bool { return synth.Tiny(name).Keys["pooling_type"] != nil })
}

// someOthers is all of them in a full run, and else three that have experts, states and windows between them.
func someOthers() [][2]string {
	if testenv.Full() {
		return others
	}
	return others[:3]
}

const tinyTemplate = "{% for m in messages %}<s>{{ m.role }} {{ m.content }}</s>{% endfor %}<s>assistant"

func TestMain(m *testing.M) { testenv.OnCPU(m) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

// writeModel saves a random model with a chat template, after the edits.
func writeModel(t testing.TB, shape synth.Shape, mix string, edits ...func(*gguf.File)) string {
	t.Helper()
	f, err := synth.Build(shape, mix, 1)
	must(t, err)
	f.Meta["tokenizer.chat_template"] = tinyTemplate
	for _, edit := range edits {
		edit(f)
	}
	path := filepath.Join(t.TempDir(), "model.gguf")
	must(t, atomicfile.Write(path, func(w io.Writer) error { return gguf.Write(w, f.Meta, f.Tensors, nil) }))
	return path
}

// openModel ignores the user's own sidecar.
func openModel(t testing.TB, name string, o runtime.Options) *runtime.Model {
	t.Helper()
	o.Tune = cmp.Or(o.Tune, "off")
	m, err := runtime.Open(t.Context(), name, o)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func newSequence(t testing.TB, m *runtime.Model) *runtime.Sequence {
	t.Helper()
	s, err := m.NewSequence()
	must(t, err)
	return s
}

func randomTokens(seed uint64, n int) []int32 {
	random, ids := rand.New(rand.NewPCG(seed, 0)), make([]int32, n)
	for i := range ids {
		ids[i] = random.Int32N(int32(synth.Tiny("llama").Vocab))
	}
	return ids
}

// allLogits feeds tokens to a new sequence, step at a time, and returns the row after each.
func allLogits(t testing.TB, m *runtime.Model, tokens []int32, step int) (rows [][]float32) {
	t.Helper()
	s := newSequence(t, m)
	defer s.Close()
	for part := range slices.Chunk(tokens, step) {
		must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: part, AllLogits: true}}, func(_, _ int, row []float32) {
			rows = append(rows, slices.Clone(row))
		}))
	}
	return rows
}

// sameBits also refuses what would be equal for the wrong reason: NaNs, and rows of one value.
func sameBits(got, want [][]float32) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d rows, want %d", len(got), len(want))
	}
	for i, row := range want {
		if len(got[i]) != len(row) || !(slices.Min(row) < slices.Max(row)) {
			return fmt.Errorf("row %d has %d logits, want %d from %v to %v", i, len(got[i]), len(row), slices.Min(row), slices.Max(row))
		}
		for j, x := range row {
			if math.Float32bits(got[i][j]) != math.Float32bits(x) {
				return fmt.Errorf("logit %d of row %d is %v, want %v", j, i, got[i][j], x)
			}
		}
	}
	return nil
}

func collect(reply iter.Seq2[string, error]) (text string, err error) {
	for piece, failure := range reply {
		text, err = text+piece, failure
	}
	return text, err
}
