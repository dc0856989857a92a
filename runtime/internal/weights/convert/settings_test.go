package convert

import (
	"fmt"
	"io"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/weights/mix"
)

func TestGenerationConfigBecomesSamplingKeys(t *testing.T) {
	for name, c := range map[string]struct{ config, want object }{
		"only ids": {object{"eos_token_id": 2, "max_length": 4096, "num_beams": 1, "unheard_of": 3}, object{}},
		"greedy":   {object{"do_sample": false, "temperature": 0.7, "top_k": 20}, object{"temp": float32(0), "top_k": int32(20)}},
		"sampling, with transformers' defaults for the rest": {
			object{"do_sample": true, "top_k": 64, "top_p": 0.95},
			object{"temp": float32(1), "top_k": int32(64), "top_p": float32(0.95), "min_p": float32(0)},
		},
		"a penalty over the whole text": {
			object{"temperature": 0.6, "repetition_penalty": 1.05},
			object{"temp": float32(0.6), "penalty_repeat": float32(1.05), "penalty_last_n": int32(-1)},
		},
		"llama.cpp's own names": {object{"penalty_repeat": 1.1, "penalty_last_n": 32}, object{"penalty_repeat": float32(1.1), "penalty_last_n": int32(32)}},
	} {
		inOwnFile, inConfig := newTiny("llama", 64, object{"temperature": 9}), newTiny("llama", 64, c.config)
		inOwnFile.files[generationFile] = c.config
		for _, m := range []*tiny{inOwnFile, inConfig} {
			got := object{}
			for key, value := range converted(t, m.save(t), "F16").Meta {
				if key, ok := strings.CutPrefix(key, "general.sampling."); ok {
					got[key] = value
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("%s: %s", name, diff)
			}
		}
	}
}

func TestSuppressedTokensAreConverted(t *testing.T) {
	m := newTiny("llama", 64, nil)
	m.files[generationFile] = object{"suppress_tokens": []int{7, 3, tinyVocab}}
	if diff := cmp.Diff([]int32{7, 3}, converted(t, m.save(t), "F16").Meta["tokenizer.ggml.suppress_tokens"]); diff != "" {
		t.Error(diff)
	}
}

func TestAnUnsupportedSettingIsNamed(t *testing.T) {
	file := func(name string, content any) func(*tiny) { return func(m *tiny) { m.files[name] = content } }
	field := func(key string, value any) func(*tiny) { return func(m *tiny) { m.config[key] = value } }
	for want, spoil := range map[string]func(*tiny){
		"generation_config.json: num_beams 4 is not": file(generationFile, object{"num_beams": 4}),
		"bad_words_ids [[1,2]] is not":               file(generationFile, object{"bad_words_ids": [][]int{{1, 2}}}),
		"is_causal false is supported only for":      field("is_causal", false),
		"per_layer_config":                           field("per_layer_config", object{"1": object{"rms_norm_eps": 1}}),
		"adapters are not supported":                 file(adapterFile, object{}),
		`"score.weight" is the head of a reranker`:   func(m *tiny) { m.add("score.weight", 0, 1, 1, 64) },
	} {
		m := newTiny("llama", 64, nil)
		spoil(m)
		refused(t, m, want)
	}
	prompt := func(text string) object { return object{"prompts": object{"q": text}, "default_prompt_name": "q"} }
	body, pooling := module("Transformer", ""), module("Pooling", "1_Pooling")
	for want, spoil := range map[string]func(*tiny){
		"has no modules.json":                func(m *tiny) { delete(m.files, modulesFile) },
		`Classification" is a reranker`:      field("architectures", []string{"BertForSequenceClassification"}),
		"is_causal true is not":              field("is_causal", true),
		"auto_map names the model's own":     field("auto_map", object{"AutoModel": "own.Model"}),
		`"own.Transformer" is not supported`: file(modulesFile, []object{{"type": "own.Transformer"}, pooling}),
		"[Transformer, Normalize, Pooling]":  file(modulesFile, []object{body, module("Normalize", ""), pooling}),
		"[Transformer] are not":              file(modulesFile, []object{body}),
		`module_output_name "scores" is not`: file(transformerFile, object{"module_output_name": "scores"}),
		"add_eos_token true is not":          file(transformerFile, object{"tokenizer_args": object{"add_eos_token": true}}),
		`model_type "SparseEncoder" is not`:  file(encodingFile, object{"model_type": "SparseEncoder"}),
		`"q" is not among the prompts`:       file(encodingFile, object{"default_prompt_name": "q"}),
		"has a control token":                file(encodingFile, prompt("a [SEP]")),
		"include_prompt false": func(m *tiny) {
			m.files[encodingFile] = prompt("a")
			m.files[poolingConfig].(object)["include_prompt"] = false
		},
	} {
		m := tinyBERT()
		spoil(m)
		refused(t, m, want)
	}
}

func TestEveryFixedFieldListsItsValues(t *testing.T) {
	for _, table := range []arch.Fixed{fixedGeneration, fixedTransformer, fixedTokenizerArguments} {
		if err := table.Check(nil); err != nil {
			t.Errorf("%v: %v", table, err)
		}
	}
}

func TestSettingsThatBecomeKeys(t *testing.T) {
	bidirectional := newTiny("qwen3", 64, object{"is_causal": false})
	delete(bidirectional.tensors, headName)
	for _, name := range []string{modulesFile, poolingConfig} {
		bidirectional.files[name] = tinyBERT().files[name]
	}
	pretrained := tinyBERT()
	pretrained.config["architectures"] = []string{"BertForMaskedLM"}
	delete(pretrained.files, modulesFile)
	tanh := tinyBERT()
	tanh.config["hidden_act"] = "gelu_new"
	stretched := object{"rope_scaling": object{"type": "yarn", "factor": 4}, "original_max_position_embeddings": 64}
	for _, c := range []struct {
		model *tiny
		key   string
		want  any
	}{
		{bidirectional, "qwen3.attention.causal", false},
		{pretrained, "bert.pooling_type", uint32(1)},
		{tanh, "bert.hidden_activation", "gelu_new"},
		{newTiny("gpt2", 64, object{"activation_function": "gelu"}), "gpt2.hidden_activation", "gelu"},
		{newTiny("mistral", 64, nil), "llama.attention.sliding_window", uint32(4096)},
		{newTiny("mistral", 64, object{"sliding_window": nil}), "llama.attention.sliding_window", nil},
		{newTiny("qwen2", 64, stretched), "qwen2.rope.scaling.original_context_length", uint32(64)},
	} {
		if got := converted(t, c.model.save(t), "F16").Meta[c.key]; got != c.want {
			t.Errorf("%s is %v, want %v", c.key, got, c.want)
		}
	}
}

func TestAWeightThatIsNotFiniteInItsTypeIsNamed(t *testing.T) {
	for name, value := range map[string]float64{
		"model.norm.weight": math.NaN(), "model.layers.1.mlp.up_proj.weight": math.Inf(1), "model.embed_tokens.weight": 1e5,
	} {
		m := newTiny("llama", 64, nil)
		m.tensors[name].values[5] = float32(value)
		if err := Folder(t.Context(), m.save(t), must(mix.Parse("F16")), io.Discard); !strings.Contains(fmt.Sprint(err), name) {
			t.Errorf("%v in %s: got %v", value, name, err)
		}
	}
}
