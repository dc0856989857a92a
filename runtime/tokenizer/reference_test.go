package tokenizer

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, meta gguf.Metadata) *Tokenizer {
	t.Helper()
	tok, err := New(meta)
	check(t, err)
	return tok
}

// vocabulary reads one of the reference vocabularies. The file is closed, which a Tokenizer must survive.
func vocabulary(t *testing.T, name string) (path string, meta gguf.Metadata) {
	path = testenv.SharedData(t, "tokenizers", "ggml-vocab-"+name+".gguf")
	f, err := gguf.Open(path)
	check(t, err)
	meta = f.Meta
	check(t, f.Close())
	return path, meta
}

func TestReferenceCases(t *testing.T) {
	for _, name := range []string{"gpt-2", "llama-spm", "phi-3", "bert-bge"} {
		path, meta := vocabulary(t, name)
		tok := load(t, meta)
		in, err := os.ReadFile(path + ".inp")
		check(t, err)
		out, err := os.ReadFile(path + ".out")
		check(t, err)
		texts, lines := strings.Split(string(in), "\n__ggml_vocab_test__\n"), strings.Split(string(out), "\n")
		if len(texts) < 2 || len(texts) != len(lines) {
			t.Fatalf("%s: %d cases and %d results", name, len(texts), len(lines))
		}
		for i, text := range texts {
			ids := tok.Encode(text, Options{})
			if got, want := fmt.Sprint(ids), fmt.Sprint(strings.Fields(lines[i])); got != want {
				t.Errorf("%s: %q gives %s, want %s", name, text, got, want)
			}
			if back := tok.Decode(ids); back != text && tok.algorithm != wordPiece {
				t.Errorf("%s: %q comes back as %q", name, text, back)
			}
		}
	}
}

// hardText has the kinds of text on which tokenizers differ, first in order and then shuffled together.
func hardText() string {
	atoms := []string{
		"\ufeff", "1", "12", "1234567890", "3.14159", "٣٤٥٦", "½²", "Ⅷ", " ", "  ", "\u00a0", "\u202f", "\u3000", "\u2028", "\u0085",
		"\u200b", "\t", "\n", "\r\n", "\r", "\v", "\f", "\x1c", "\x7f", "e\u0301", "\u0323\u0308", "नमस्ते", "ไทย", "é", "ſ", "İ",
		"Hello", "world", "a", "'s", "'S", "'ll", "'LL", "'Re", "'", "’t", "...", "!?", "$", "_", "-", "(", "中文", "😀", "👩‍👩‍👧", "\ufffd",
		"<|endoftext|>", "<s>", "<|end|>", "<|user|>", "<0x41>", "▁", "qzqz", " qzqz",
		"/", "HTTP", "Привет", "ΟΔΟΣ", "ǅ", "ʰ", "한국어", "\uf900", "\ue000", "≠",
	}
	var text strings.Builder
	text.WriteString(strings.Join(atoms, "") + strings.Join(atoms, " "))
	for r := range rune(256) {
		text.WriteRune(r)
	}
	r := rand.New(rand.NewPCG(1, 2))
	for range 6000 {
		text.WriteString(atoms[r.IntN(len(atoms))])
	}
	for _, s := range []string{"a", " ", "\n", "7"} {
		text.WriteString(strings.Repeat(s, 1000))
	}
	return text.String()
}

func equalsLlamaTokenize(t *testing.T, path string, meta gguf.Metadata, opts Options) {
	t.Helper()
	text, file := hardText(), filepath.Join(t.TempDir(), "text")
	if len(load(t, meta).rstrip) > 0 { // in llama.cpp, tokens absorb only ASCII's white space
		text = strings.NewReplacer("\u00a0", "", "\u202f", "", "\u3000", "", "\u2028", "", "\u0085", "").Replace(text)
	}
	check(t, os.WriteFile(file, []byte(text), 0o600))
	args := []string{"-m", path, "-f", file, "--ids", "--no-escape", "--log-disable"}
	if !opts.BOS {
		args = append(args, "--no-bos")
	}
	if !opts.Special {
		args = append(args, "--no-parse-special")
	}
	out, err := exec.Command(testenv.Tool(t, "llama-tokenize"), args...).Output()
	check(t, err)
	var want []int32
	check(t, json.Unmarshal(out, &want))
	equalIDs(t, meta, text, opts, want)
}

func equalIDs(t *testing.T, meta gguf.Metadata, text string, opts Options, want []int32) {
	t.Helper()
	tok := load(t, meta)
	if got := tok.Encode(text, opts); !slices.Equal(got, want) {
		i := 0
		for i < len(got) && i < len(want) && got[i] == want[i] {
			i++
		}
		got, want = got[i:min(i+6, len(got))], want[i:min(i+6, len(want))]
		t.Errorf("%+v: from token %d, got %v %q, want %v %q", opts, i, got, tok.Decode(got), want, tok.Decode(want))
	}
}

func TestSentencePieceEqualsLlamaTokenize(t *testing.T) {
	for _, name := range []string{"llama-spm", "phi-3"} {
		path, meta := vocabulary(t, name)
		equalsLlamaTokenize(t, path, meta, Options{})
		equalsLlamaTokenize(t, path, meta, Options{BOS: true, Special: true})
	}
}
