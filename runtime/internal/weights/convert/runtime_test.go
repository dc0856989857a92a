package convert_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/convert"
)

type object = map[string]any

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string, context int) *runtime.Model {
	t.Helper()
	t.Setenv("CROWN_HOME", t.TempDir())
	m, err := runtime.Open(t.Context(), dir+":F32", runtime.Options{Device: "cpu", Tune: "off", Context: context})
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

// checkNear allows for the f16 cache's rounding, of up to 2^-11 in each key and value.
func checkNear(t *testing.T, got []float32, want []float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d values, want %d", len(got), len(want))
	}
	var errs, squares float64
	for i, x := range want {
		errs, squares = errs+math.Pow(float64(got[i])-x, 2), squares+x*x
	}
	if t.Logf("normalized squared error %.2g", errs/squares); !(errs/squares < 4e-6) {
		t.Error("want under 4e-6")
	}
}

func TestAFoldersWindowIsAppliedToTheLayersThatTransformersGivesIt(t *testing.T) {
	first := []string{"sliding_attention", "full_attention"}
	for _, c := range []struct {
		modelType string
		config    object
		want      [2]int
	}{
		{"mistral", object{}, [2]int{9, 9}},
		{"mistral", object{"layer_types": first}, [2]int{9, 0}},
		{"mixtral", object{}, [2]int{9, 9}},
		{"llama", object{}, [2]int{}},
		{"qwen2", object{"max_window_layers": 1}, [2]int{}},
		{"qwen2", object{"use_sliding_window": true}, [2]int{}}, // from layer 28 on
		{"qwen2", object{"use_sliding_window": true, "max_window_layers": 1}, [2]int{0, 9}},
		{"qwen3", object{"use_sliding_window": true, "max_window_layers": 1, "layer_types": first}, [2]int{9, 0}},
		{"qwen3_moe", object{"use_sliding_window": true, "max_window_layers": 1}, [2]int{9, 9}},
	} {
		t.Run(fmt.Sprint(c.modelType, c.config), func(t *testing.T) {
			c.config["sliding_window"] = 9
			dir, logits := convert.TinyDecoder(t, c.modelType, c.config, c.want)
			m := open(t, dir, 0)
			s, err := m.NewSequence()
			must(t, err)
			var tokens []int32
			for i := range int32(40) {
				tokens = append(tokens, 7*i)
			}
			must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens}}, func(_, _ int, row []float32) {
				checkNear(t, row, logits(tokens))
			}))
		})
	}
}

// plainMean is the mean of a text's states, not normalized, by a float64 pass on the folder itself.
func plainMean(t *testing.T, dir, text string) []float64 {
	t.Helper()
	input, err := json.Marshal([]string{text})
	must(t, err)
	cmd := exec.CommandContext(t.Context(), testenv.Python(t, "numpy", "safetensors", "tokenizers"), "../../../testdata/embed.py", dir, "--keep-length")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.Output()
	out, err := cmd.Output()
	must(t, err)
	var vectors [][]float64
	must(t, json.Unmarshal(out, &vectors))
	return vectors[0]
}

func unit(v []float64) (scaled []float64) {
	length := 0.0
	for _, x := range v {
		length = math.Hypot(length, x)
	}
	for _, x := range v {
		scaled = append(scaled, x/length)
	}
	return scaled
}

func TestSentenceTransformersSettingsAreHonoured(t *testing.T) {
	const text, encoding = "THEY saw the hat", "config_sentence_transformers.json"
	prompts := object{"query": "find this, "}
	unnormalized := []object{
		{"type": "sentence_transformers.models.Transformer", "path": ""}, {"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"},
	}
	for name, c := range map[string]struct {
		files  object
		read   string
		finish func([]float64) []float64
	}{
		"a default prompt":            {object{encoding: object{"prompts": prompts, "default_prompt_name": "query"}}, "find this, " + text, unit},
		"prompts but no default":      {object{encoding: object{"prompts": prompts, "default_prompt_name": nil}}, text, unit},
		"do_lower_case":               {object{"sentence_bert_config.json": object{"do_lower_case": true}}, strings.ToLower(text), unit},
		"truncate_dim":                {object{encoding: object{"truncate_dim": 10}}, text, func(v []float64) []float64 { return unit(v[:10]) }},
		"a dot product":               {object{encoding: object{"similarity_fn_name": "dot"}}, text, unit},
		"a cosine, with no Normalize": {object{"modules.json": unnormalized}, text, unit},
		"a dot product, with no Normalize": {
			object{"modules.json": unnormalized, encoding: object{"similarity_fn_name": "dot"}}, text, func(v []float64) []float64 { return v },
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := convert.TinyEmbedder(t, c.files)
			got, err := open(t, dir, 0).Embed(t.Context(), []string{text})
			must(t, err)
			checkNear(t, got[0], c.finish(plainMean(t, dir, c.read)))
		})
	}
}

func TestATextOverMaxSeqLengthIsRefusedUnlessTheContextIsGiven(t *testing.T) {
	fits, over := strings.Repeat("a ", 14), strings.Repeat("a ", 15) // and two tokens around them
	for _, files := range []object{
		{"sentence_bert_config.json": object{"max_seq_length": 16}, "tokenizer_config.json": object{"model_max_length": 1e30}},
		{"tokenizer_config.json": object{"model_max_length": 16}},
	} {
		dir := convert.TinyEmbedder(t, files)
		_, err := open(t, dir, 0).Embed(t.Context(), []string{fits, over})
		if !strings.Contains(fmt.Sprint(err), "text 2 has 17 tokens, and the model takes 1 to 16") {
			t.Errorf("%v: got %v", files, err)
		}
		_, err = open(t, dir, 17).Embed(t.Context(), []string{over})
		must(t, err)
	}
}
