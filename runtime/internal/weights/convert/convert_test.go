package convert

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/internal/weights/mix"
)

// llamaDebug runs llama.cpp on a prompt, and returns the folder of its results. They come in files because its programs
// print from a thread that they do not wait for, so that the end of their output may be lost.
func llamaDebug(t *testing.T, path, prompt string, flags ...string) string {
	t.Helper()
	out := t.TempDir()
	run(t, "llama-debug", append(flags, "-m", path, "-p", prompt, "-t", "1", "-c", "256", "-fa", "off", "-ctk", "f32", "-ctv", "f32",
		"--save-logits", "--logits-output-dir", out, "--tensor-filter", "none")...)
	return out
}

func readWords[T int32 | float32](dir, name string) []T {
	data := must(os.ReadFile(filepath.Join(dir, name)))
	words := make([]T, len(data)/4)
	must(binary.Decode(data, binary.LittleEndian, words))
	return words
}

// llamaLogits returns llama.cpp's tokens for a prompt, and its logits for the last of them.
func llamaLogits(t *testing.T, path, prompt string) ([]int32, []float32) {
	t.Helper()
	out := llamaDebug(t, path, prompt)
	return readWords[int32](out, "llamacpp-model-tokens.bin"), readWords[float32](out, "llamacpp-model.bin")
}

// distance is the normalized squared error between llama.cpp on the file and the checkpoint's own forward pass.
func distance(t *testing.T, m *tiny, path string, frequency func(float64) float64) float64 {
	t.Helper()
	tokens, got := llamaLogits(t, path, "Pack my box with five dozen liquor jugs.")
	var errs, squares float64
	for i, want := range m.logits(tokens, frequency) {
		errs += (float64(got[i]) - want) * (float64(got[i]) - want)
		squares += want * want
	}
	t.Logf("normalized squared error %.2g", errs/squares)
	return errs / squares
}

func plainRope(theta float64) func(float64) float64 {
	return func(place float64) float64 { return math.Pow(theta, -place) }
}

var llama3Scaling = object{
	"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 64,
}

func llama3Rope(place float64) float64 {
	f := math.Pow(500, -place)
	switch wavelength := 2 * math.Pi / f; {
	case wavelength < 64/4:
		return f
	case wavelength > 64/1:
		return f / 8
	default:
		smooth := (64/wavelength - 1) / (4 - 1)
		return (1-smooth)*f/8 + smooth*f
	}
}

func TestLogitsSurviveConversion(t *testing.T) {
	for _, c := range []struct {
		name, modelType string
		extra           object
		frequency       func(float64) float64
	}{
		{"llama", "llama", nil, plainRope(10000)},
		{"llama with biases", "llama", object{"attention_bias": true, "mlp_bias": true}, plainRope(10000)},
		{"llama 3", "llama", object{"rope_theta": 500, "rope_scaling": llama3Scaling, "tie_word_embeddings": true}, llama3Rope},
		{"mistral", "mistral", object{"head_dim": 32, "sliding_window": nil, "rope_theta": 1e6}, plainRope(1e6)},
		{"qwen2", "qwen2", object{"rope_parameters": object{"rope_type": "default", "rope_theta": 300}}, plainRope(300)},
		{"qwen3", "qwen3", object{"head_dim": 32, "tie_word_embeddings": true, "rope_scaling": nil}, plainRope(10000)},
		{"gpt2", "gpt2", nil, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newTiny(c.modelType, 64, c.extra)
			// llama.cpp takes GELU from an f16 table, whose squared error is near 1e-7.
			if d := distance(t, m, converted(t, m.save(t), "F32").Path, c.frequency); !(d < 1e-6) {
				t.Error("want under 1e-6")
			}
		})
	}
}

func TestMixesRun(t *testing.T) {
	m := newTiny("qwen3", 256, nil)
	dir := m.save(t)
	names := []string{"BF16", "Q4_K_M"}
	if testenv.Full() {
		names = mix.Names()
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			f := converted(t, dir, name)
			if got, _ := f.Tensor("blk.0.attn_q.weight"); got.Type.String() != strings.TrimSuffix(name, "_M") {
				t.Errorf("attn_q is %v", got.Type)
			}
			// Four-bit noise on random weights gives about 0.1, and any misplaced row or block about 1 or more.
			if d := distance(t, m, f.Path, plainRope(10000)); !(d < 0.25) {
				t.Error("want under 0.25")
			}
		})
	}
}

func TestBytesDoNotDependOnCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, modelType := range []string{"llama", "gpt2"} {
		dir := newTiny(modelType, 64, nil).save(t)
		var files [2]bytes.Buffer
		for i, cores := range []int{1, 7} {
			runtime.GOMAXPROCS(cores)
			if err := Folder(t.Context(), dir, must(mix.Parse("Q8_0")), &files[i]); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(files[0].Bytes(), files[1].Bytes()) {
			t.Errorf("%s: 1 and 7 cores write different files", modelType)
		}
	}
}

func TestStoredHeadOfATiedModel(t *testing.T) {
	m := newTiny("qwen3", 64, object{"tie_word_embeddings": true})
	m.tensors["lm_head.weight"] = m.tensors["model.embed_tokens.weight"]
	if _, kept := converted(t, m.save(t), "F16").Tensor("output.weight"); kept {
		t.Error("a copy of the embedding was kept")
	}
	m.add("lm_head.weight", 0, 1, tinyVocab, 64)
	if _, kept := converted(t, m.save(t), "F16").Tensor("output.weight"); !kept {
		t.Error("a head that differs from the embedding was dropped")
	}
}

func TestBadFolders(t *testing.T) {
	const up = "model.layers.1.mlp.up_proj.weight"
	set := func(key string, value any) func(*tiny) { return func(m *tiny) { m.config[key] = value } }
	write := func(name string, content any) func(*tiny) { return func(m *tiny) { m.files[name] = content } }
	tokenizer := func(key string, value any) func(*tiny) {
		return func(m *tiny) { m.files[tokenizerFile].(object)[key] = value }
	}
	onlyModel := func(data string) func(*tiny) { return func(m *tiny) { m.files = object{sentencePieceFile: data} } }
	for want, spoil := range map[string]func(*tiny){
		`"mamba" is not supported; the supported ones are `: set("model_type", "mamba"),

		`type "dynamic" is not supported`:      set("rope_scaling", object{"type": "dynamic", "factor": 4}),
		"llama3 RoPE scaling needs":            set("rope_scaling", object{"rope_type": "llama3"}),
		"hidden_size is missing":               set("hidden_size", nil),
		"num_attention_heads is -4":            set("num_attention_heads", -4),
		"not a multiple of num_key_value":      set("num_key_value_heads", 3),
		`hidden_act "relu"`:                    set("hidden_act", "relu"),
		"partial_rotary_factor 0.5":            set("partial_rotary_factor", 0.5),
		`already quantized ("awq")`:            set("quantization_config", object{"quant_method": "awq"}),
		"vocab_size is 2000000000, but":        set("vocab_size", 2_000_000_000),
		"calls for [16000000 64]":              set("vocab_size", 16_000_000),
		"num_hidden_layers is 2000000000":      set("num_hidden_layers", 2_000_000_000),
		`layers.2.input_layernorm.weight" is `: set("num_hidden_layers", 1000),
		`layers.1.input_layernorm.weight" has`: set("num_hidden_layers", 1),

		up + `" is missing`:           func(m *tiny) { delete(m.tensors, up) },
		up + `" has shape [64 96]`:    func(m *tiny) { m.add(up, 0, 1, 64, tinyHidden) },
		`"lm_head.weight" is missing`: func(m *tiny) { delete(m.tensors, "lm_head.weight") },
		"has no tokenizer.json":       func(m *tiny) { clear(m.files) },

		"config.json: unexpected end":      write(configFile, `{"model_type":`),
		"tokenizer.json: this is a Git":    write(tokenizerFile, "version https://git-lfs.github.com/spec/v1"),
		"pre-tokenizer Whitespace is not":  tokenizer("pre_tokenizer", object{"type": "Whitespace"}),
		"pre-tokenizer Split(`(?i:":        tokenizer("pre_tokenizer", splitPre(`\p{N}{1,2}`)),
		"ByteLevel(add_prefix_space=true,": tokenizer("pre_tokenizer", object{"type": "ByteLevel", "add_prefix_space": true}),
		"normalizer Lowercase":             tokenizer("normalizer", object{"type": "Lowercase"}),
		`model "Unigram"`:                  tokenizer("model", object{"type": "Unigram", "vocab": []any{[]any{"a", 0}}}),
		"has id 999":                       tokenizer("model", object{"type": "BPE", "vocab": object{"a": 999}}),
		"both have id 1":                   tokenizer("model", object{"type": "BPE", "vocab": object{"a": 1, "b": 1}}),
		"is not a pair":                    tokenizer("model", object{"type": "BPE", "merges": []string{"abc"}}),
		"not a SentencePiece model":        onlyModel(sentencePieceModel(bpeModel)[:100]),
		"only BPE with byte fallback":      onlyModel(sentencePieceModel(unigramModel)),
	} {
		m := newTiny("llama", 64, nil)
		spoil(m)
		refused(t, m, want)
	}
}

func TestTrainedModels(t *testing.T) {
	for repo, mixName := range map[string]string{"HuggingFaceTB/SmolLM2-135M-Instruct": "Q8_0", "openai-community/gpt2": "F16"} {
		t.Run(repo, func(t *testing.T) {
			dir := testenv.Model(t, repo)
			f := converted(t, dir, mixName)
			checkTokens(t, f.Path, filepath.Join(dir, tokenizerFile))
			_, logits := llamaLogits(t, f.Path, "Monday, Tuesday, Wednesday,")
			longer, _ := llamaLogits(t, f.Path, "Monday, Tuesday, Wednesday, Thursday")
			if got, want := slices.Index(logits, slices.Max(logits)), int(longer[len(longer)-1]); got != want {
				t.Errorf("continued with token %d, want Thursday's %d", got, want)
			}
		})
	}
}

func ExampleFolder() {
	dir := must(os.MkdirTemp("", "model"))
	defer func() { _ = os.RemoveAll(dir) }()
	_ = newTiny("llama", 64, nil).saveTo(dir)

	var file bytes.Buffer
	err := Folder(context.Background(), dir, must(mix.Parse("Q8_0")), &file)
	fmt.Printf("%.4s %v\n", file.Bytes(), err)
	// Output: GGUF <nil>
}

func ExampleCached() {
	dir := must(os.MkdirTemp("", "model"))
	defer func() { _ = os.RemoveAll(dir) }()
	_ = newTiny("llama", 64, nil).saveTo(dir)

	path, err := Cached(context.Background(), dir, must(mix.Parse("Q8_0")), filepath.Join(dir, "cache"), io.Discard)
	fmt.Println(filepath.Ext(path), err)
	// Output: .gguf <nil>
}

func TestModelName(t *testing.T) {
	commit := strings.Repeat("0a", 20)
	for _, dir := range []string{"x/tiny", "hub/owner/tiny/" + commit, "models--owner--tiny/snapshots/" + commit} {
		if got := modelName(filepath.FromSlash(dir)); got != "tiny" {
			t.Errorf("%s is named %s", dir, got)
		}
	}
}
