package convert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/mix"
	"github.com/crown/crown/runtime/tokenizer"
)

const poolingConfig = "1_Pooling/config.json"

func bertTokenizer(lowercase bool) object {
	vocab := object{}
	for id, text := range strings.Fields("[PAD] [UNK] [CLS] [SEP] [MASK] the THEY ##at ##her 12 ##34 , ' ( 日 é") {
		vocab[text] = id
	}
	for _, r := range "abcdefghijklmnopqrstuvwxyz567" {
		vocab[string(r)] = len(vocab)
		vocab["##"+string(r)] = len(vocab)
	}
	return object{
		"version": "1.0", "pre_tokenizer": object{"type": "BertPreTokenizer"},
		"added_tokens": []object{added(0, "[PAD]", true), added(1, "[UNK]", true), added(2, "[CLS]", true), added(3, "[SEP]", true)},
		"normalizer": object{
			"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "strip_accents": nil, "lowercase": lowercase,
		},
		"post_processor": object{"type": "BertProcessing", "cls": []any{"[CLS]", 2}, "sep": []any{"[SEP]", 3}},
		"model": object{
			"type": "WordPiece", "vocab": vocab, "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
		},
	}
}

func module(kind, path string) object {
	return object{"type": "sentence_transformers.models." + kind, "path": path}
}

// tinyBERT is a sentence-transformers folder.
func tinyBERT() *tiny {
	m := newTiny("bert", 64, object{"bos_token_id": nil, "eos_token_id": nil, "layer_norm_eps": 0.01})
	clear(m.tensors)
	m.files = object{
		tokenizerFile: bertTokenizer(true),
		modulesFile:   []object{module("Transformer", ""), module("Pooling", "1_Pooling"), module("Normalize", "2_Normalize")},
		poolingConfig: object{"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true},
	}
	linear := func(name string, rows, cols int) {
		m.add(name+".weight", 0, 1/math.Sqrt(float64(cols)), rows, cols)
		m.add(name+".bias", 0, 0.2, rows)
	}
	norm := func(name string) {
		m.add(name+".LayerNorm.weight", 1, 0.2, m.width)
		m.add(name+".LayerNorm.bias", 0, 0.2, m.width)
	}
	m.add("embeddings.word_embeddings.weight", 0, 1, tinyVocab, m.width)
	m.add("embeddings.position_embeddings.weight", 0, 1, tinyContext, m.width)
	m.add("embeddings.token_type_embeddings.weight", 0, 1, 2, m.width)
	norm("embeddings")
	for i := range m.layers {
		layer := fmt.Sprintf("encoder.layer.%d.", i)
		for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			linear(layer+"attention."+name, m.width, m.width)
		}
		norm(layer + "attention.output")
		linear(layer+"intermediate.dense", tinyHidden, m.width)
		linear(layer+"output.dense", m.width, tinyHidden)
		norm(layer + "output")
	}
	linear("pooler.dense", m.width, m.width)
	return m
}

// checkEmbeddings compares llama.cpp on the converted folder with a plain forward pass on the folder itself.
func checkEmbeddings(t *testing.T, dir string) {
	t.Helper()
	texts := []string{"The other hat, THEY'RE 1234567 (héat) 日本語", "Pack my box with five dozen liquor jugs.", "a"}
	cmd := exec.CommandContext(t.Context(), testenv.Python(t, "numpy", "safetensors", "tokenizers"), "../../../testdata/embed.py", dir)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(must(json.Marshal(texts))), t.Output()
	var want [][]float64
	if err := json.Unmarshal(must(cmd.Output()), &want); err != nil {
		t.Fatal(err)
	}
	path := converted(t, dir, "F32").Path
	for i, text := range texts {
		got := readWords[float32](llamaDebug(t, path, text, "--embedding", "--embd-normalize", "2"), "llamacpp-model-embeddings.bin")
		if len(got) != len(want[i]) {
			t.Fatalf("%q: %d values, want %d", text, len(got), len(want[i]))
		}
		var errs float64
		for j, x := range want[i] {
			errs += (float64(got[j]) - x) * (float64(got[j]) - x)
		}
		// llama.cpp takes GELU's tanh form, from an f16 table.
		if t.Logf("squared error %.2g", errs); !(errs < 1e-5) {
			t.Errorf("%q: want under 1e-5", text)
		}
	}
}

// checkOwnTokens is checkTokens for Crown's tokenizer, which unlike older llama.cpp reads the normalizer's keys.
func checkOwnTokens(t *testing.T, f *gguf.File, dir string) {
	t.Helper()
	got := must(tokenizer.New(f.Meta)).Encode(sampleText, tokenizer.Options{BOS: true})
	if want := referenceTokens(t, filepath.Join(dir, tokenizerFile)); !slices.Equal(got, want) {
		t.Errorf("ids\n%v, want\n%v", got, want)
	}
}

func TestBERT(t *testing.T) {
	m := tinyBERT()
	checkEmbeddings(t, m.save(t))
	for _, lowercase := range []bool{true, false} {
		m.files[tokenizerFile] = bertTokenizer(lowercase)
		dir := m.save(t)
		checkOwnTokens(t, converted(t, dir, "F16"), dir)
	}
	sameFile(t, m, func(m *tiny) {
		older := strings.NewReplacer("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")
		m.rename(func(name string) string { return "bert." + older.Replace(name) })
		m.add("cls.predictions.bias", 0, 1, tinyVocab)
	})
}

func TestTrainedBERT(t *testing.T) {
	dir := testenv.Model(t, "sentence-transformers/all-MiniLM-L6-v2")
	checkEmbeddings(t, dir)
	checkOwnTokens(t, converted(t, dir, "F16"), dir)
}

func TestPooling(t *testing.T) {
	dir, cache := tinyBERT().save(t), t.TempDir()
	check := func(want any) {
		t.Helper()
		f := must(gguf.Open(must(Cached(t.Context(), dir, must(mix.Parse("F16")), cache, nil))))
		if got := f.Meta["bert.pooling_type"]; got != want || f.Close() != nil {
			t.Errorf("pooling %v, want %v", got, want)
		}
	}
	check(uint32(1))
	for settings, want := range map[string]uint32{`{"pooling_mode_cls_token": true}`: 2, `{"pooling_mode": "lasttoken"}`: 3} {
		if err := os.WriteFile(filepath.Join(dir, poolingConfig), []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
		check(want)
	}
}

func TestBadBERT(t *testing.T) {
	tokenizer := func(key string, value any) func(*tiny) {
		return func(m *tiny) { m.files[tokenizerFile].(object)[key] = value }
	}
	for want, spoil := range map[string]func(*tiny){
		`"relative_key" is not supported`: func(m *tiny) { m.config["position_embedding_type"] = "relative_key" },
		`hidden_act "relu"`:               func(m *tiny) { m.config["hidden_act"] = "relu" },
		"is_decoder true is not":          func(m *tiny) { m.config["is_decoder"] = true },
		`"classifier.bias" has no place`:  func(m *tiny) { m.add("classifier.bias", 0, 1, 2) },
		`models.Dense" is not supported`:  func(m *tiny) { m.files[modulesFile] = []object{module("Dense", "2_Dense")} },
		"outside the folder":              func(m *tiny) { m.files[modulesFile] = []object{module("Pooling", "..")} },
		`config.json", which is missing`:  func(m *tiny) { delete(m.files, poolingConfig) },
		`["max_tokens" "mean_tokens"] is`: func(m *tiny) { m.files[poolingConfig].(object)["pooling_mode_max_tokens"] = true },
		"WordPiece needs BertNormalizer":  tokenizer("normalizer", nil),
		"handle_chinese_chars (true)":     tokenizer("normalizer", object{"type": "BertNormalizer", "handle_chinese_chars": false}),
		"before a text and one after":     tokenizer("post_processor", nil),
	} {
		m := tinyBERT()
		spoil(m)
		refused(t, m, want)
	}
}
