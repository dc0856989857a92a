package grammar

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/tokenizer"
)

const normalToken, controlToken, byteKind = 1, 3, 6 // in tokenizer.ggml.token_type

func TestTokensWithoutBytes(t *testing.T) {
	tokens, kinds := []string{"<unk>", "<s>", "</s>", "a", "▁a"}, []int32{controlToken, controlToken, controlToken, normalToken, normalToken}
	for c := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", c)), append(kinds, byteKind)
	}
	tok, err := tokenizer.New(gguf.Metadata{
		"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": kinds,
		"tokenizer.ggml.scores": make([]float32, len(tokens)),
	})
	if err != nil {
		t.Fatal(err)
	}
	const rows, eos, a, spaceA, bytes = 320, 2, 3, 4, 5
	m := compile(t, Sequence(Literal("a"), Repeat(Literal(" a"), 0, -1)), NewVocabulary(tok, rows, nil)).Start()
	for _, step := range []struct {
		want   []int32
		accept int32
	}{
		{[]int32{a, bytes + 'a'}, eos}, // which is refused, and changes nothing
		{[]int32{a, bytes + 'a'}, a},
		{[]int32{eos, spaceA, bytes + ' '}, eos},
		{[]int32{eos}, eos},
	} {
		if got := allowed(t, m, make([]float32, rows), true); !slices.Equal(got, step.want) || m.Allows(-1) || m.Allows(rows) {
			t.Fatalf("got %v, want %v", got, step.want)
		}
		m.Accept(step.accept)
	}
}

func TestCacheIsSharedAndBounded(t *testing.T) {
	v := index(append(slices.Clone(small().pieces), make([]string, 1<<20)...), small().ends) // so that a scan is large
	inside := func(schema string) {
		m := compileSchema(t, schema, v).Start()
		m.Accept(byteToken('"'))
		m.mark()
	}
	for range 2 {
		if inside(`{"pattern":"^[a-z]*$"}`); len(v.scans) != 1 {
			t.Fatalf("one pattern has %d scans", len(v.scans))
		}
	}
	for i := range 200 {
		if inside(fmt.Sprintf(`{"minLength":%d}`, i)); len(v.scans)*len(v.pieces)/8 > maxCached {
			t.Fatalf("%d scans are kept", len(v.scans))
		}
	}
}

// smolLM2 reads the trained vocabulary, without the cost of converting the weights.
func smolLM2(t testing.TB) *Vocabulary {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.Model(t, "HuggingFaceTB/SmolLM2-135M-Instruct"), "tokenizer.json"))
	if err != nil {
		t.Fatal(err)
	}
	var file struct {
		Added []struct{ ID int } `json:"added_tokens"`
		Model struct {
			Vocab  map[string]int
			Merges []string
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	tokens, kinds := make([]string, len(file.Model.Vocab)), slices.Repeat([]int32{normalToken}, len(file.Model.Vocab))
	for token, id := range file.Model.Vocab {
		tokens[id] = token
	}
	for _, added := range file.Added {
		kinds[added.ID] = controlToken
	}
	tok, err := tokenizer.New(gguf.Metadata{
		"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "smollm", "tokenizer.ggml.tokens": tokens, "tokenizer.ggml.token_type": kinds,
		"tokenizer.ggml.merges": file.Model.Merges, "tokenizer.ggml.eos_token_id": uint32(file.Model.Vocab["<|im_end|>"]),
	})
	if err != nil {
		t.Fatal(err)
	}
	return NewVocabulary(tok, tok.Len(), nil)
}

func TestTrainedVocabulary(t *testing.T) {
	v := smolLM2(t)
	names, schemas := assorted(t)
	for i, name := range names {
		g, validate := compileSchema(t, schemas[name], v), mustValidator(t, schemas[name])
		for round := range rounds(1) {
			_, text, ended := wander(t, g, rand.New(rand.NewPCG(uint64(round), uint64(i))), 3000, 20)
			if err := validate(text); err != nil || !ended {
				t.Fatalf("%s: %q, ended %v: %v", name, text, ended, err)
			}
		}
	}
	// What keeps a string's first mask cheap is how little of the trie it has to walk.
	if odd := len(v.trie) - int(v.odd); odd*20 > int(v.odd) {
		t.Errorf("%d branches are odd, of %d", odd, v.odd)
	}
}

// BenchmarkMask masks and accepts every token of some random replies. Each reply starts with nothing cached.
func BenchmarkMask(b *testing.B) {
	v := smolLM2(b)
	names, schemas := assorted(b)
	logits := make([]float32, len(v.pieces))
	for _, name := range names {
		b.Run(name, func(b *testing.B) {
			g, random := compileSchema(b, schemas[name], v), rand.New(rand.NewPCG(7, 0))
			var replies [4][]int32
			for i := range replies {
				replies[i], _, _ = wander(b, g, random, 500, 1<<30)
			}
			tokens := 0
			for b.Loop() {
				for _, reply := range replies {
					clear(v.scans)
					m := g.Start()
					for _, token := range reply {
						m.Mask(logits)
						m.Accept(token)
					}
					tokens += len(reply)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(tokens), "µs/token")
		})
	}
}
