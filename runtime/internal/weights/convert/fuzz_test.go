package convert

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/fuzzing"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/weights/mix"
	"github.com/crown/crown/runtime/tokenizer"
)

// keysOf lists the JSON keys of some structs, and then more words.
func keysOf(more string, structs ...any) (words []string) {
	for _, s := range structs {
		for field := range reflect.TypeOf(s).Fields() {
			if key := field.Tag.Get("json"); key != "" {
				words = append(words, key)
			}
		}
	}
	return append(words, strings.Fields(more)...)
}

func textOf(content any) string {
	if text, ok := content.(string); ok {
		return text
	}
	return string(must(json.Marshal(content)))
}

// A config.json is refused in one line before anything is written, or else the folder becomes a file that can be read.
func FuzzConfig(f *testing.F) {
	yarn := object{"rope_type": "yarn", "factor": 4, "original_max_position_embeddings": 64}
	llama3 := object{"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 64, "low_freq_factor": 1, "high_freq_factor": 4}
	layers := []string{"sliding_attention", "full_attention"}
	var dirs []string
	for i, m := range []*tiny{
		newTiny("llama", 16, object{"rope_scaling": llama3}),
		newTiny("qwen2", 16, object{"rope_parameters": yarn, "tie_word_embeddings": true}),
		newTiny("mixtral", 16, object{"num_local_experts": tinyExperts, "num_experts_per_tok": 2}),
		newTiny("gemma3_text", 16, object{"head_dim": 8, "query_pre_attn_scalar": 8, "layer_types": layers}),
		newTiny("gpt2", 16, nil),
		tinyBERT(),
	} {
		dirs = append(dirs, f.TempDir())
		if err := errors.Join(m.saveTo(dirs[i]), Folder(f.Context(), dirs[i], must(mix.Parse("F32")), new(bytes.Buffer))); err != nil {
			f.Fatal(err)
		}
		f.Add([]byte{byte(i), 1, 2, byte(4 + i), 7}, textOf(m.config))
	}
	words := keysOf(`model_type llama mistral mixtral qwen2 qwen3 qwen3_moe gemma3 gemma3_text gpt2 bert text_config linear yarn llama3 default silu gelu
		max_window_layers num_experts moe_intermediate_size norm_topk_prob hidden_activation rope_local_base_freq sliding_window_pattern
		query_pre_attn_scalar final_logit_softcapping layer_norm_eps type_vocab_size n_inner layer_norm_epsilon activation_function`,
		arch.Config{}, arch.Config{}.Rope)
	f.Fuzz(func(t *testing.T, edits []byte, text string) {
		s := fuzzing.Script(edits)
		dir := fuzzing.Pick(&s, dirs...)
		text = s.EditJSON(text, words)
		if err := os.WriteFile(filepath.Join(dir, configFile), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		var out bytes.Buffer
		var err error
		fuzzing.Within(t, 256<<20, func() { err = Folder(t.Context(), dir, must(mix.Parse("F32")), &out) })
		if fuzzing.OneLine(t, err); err != nil {
			if out.Len() > 0 {
				t.Errorf("%s: %d bytes were written before %v", text, out.Len(), err)
			}
			return
		}
		path := filepath.Join(dir, "model.gguf")
		if err := os.WriteFile(path, out.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := gguf.Open(path)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if _, err := tokenizer.New(file.Meta); errors.Join(err, file.Close()) != nil {
			t.Errorf("%s: %v", text, err)
		}
	})
}

// The settings for generating and for embedding are refused in one line, or else they become keys.
func FuzzSettings(f *testing.F) {
	files := object{
		generationFile:  object{"do_sample": true, "top_k": 3, "suppress_tokens": []int{1}, "num_beams": 1},
		modulesFile:     []object{module("Transformer", ""), module("Pooling", "1_Pooling"), module("Pooling", "a\n\x00")},
		poolingConfig:   object{"pooling_mode": []string{"mean"}, "include_prompt": true},
		transformerFile: object{"max_seq_length": 8, "do_lower_case": true, "tokenizer_args": object{"model_max_length": 9}},
		encodingFile:    object{"prompts": object{"query": "a"}, "default_prompt_name": "query", "truncate_dim": 4},
	}
	names, dirs := slices.Sorted(maps.Keys(files)), map[string]string{}
	for i, name := range names {
		dirs[name] = f.TempDir()
		if err := tinyBERT().saveTo(dirs[name]); err != nil {
			f.Fatal(err)
		}
		f.Add([]byte{byte(i)}, textOf(files[name]))
	}
	words := slices.Concat(keysOf("similarity_fn_name dot", generation{}), slices.Sorted(maps.Keys(fixedGeneration)), slices.Sorted(maps.Keys(fixedTransformer)))
	f.Fuzz(func(t *testing.T, edits []byte, text string) {
		s := fuzzing.Script(edits)
		name := fuzzing.Pick(&s, names...)
		if err := os.WriteFile(filepath.Join(dirs[name], name), []byte(s.EditJSON(text, words)), 0o600); err != nil {
			t.Fatal(err)
		}
		p := &plan{Config: must(ReadConfig(dirs[name])), embeds: name != generationFile}
		err := addTokenizer(p.Meta, dirs[name], p.Config)
		if err == nil {
			err = p.addTask(dirs[name])
		}
		if fuzzing.OneLine(t, err); err != nil {
			return
		}
		if err := gguf.Write(io.Discard, p.Meta, nil, nil); err != nil {
			t.Error(err)
		}
	})
}

// A tokenizer's files are refused in one line, or else they become a vocabulary that loads and encodes.
func FuzzTokenizer(f *testing.F) {
	llama3 := byteLevelTokenizer(splitPre(`\p{N}{1,3}`))
	llama3["post_processor"] = object{"type": "Sequence", "processors": []object{byteLevel(true), leading("<|begin|>", firstAdded)}}
	metaspace := object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false}
	settings := object{
		"bos_token": "<s>", "eos_token": object{"content": "</s>"}, "add_bos_token": true, "additional_special_tokens": []string{"<a>"},
		"added_tokens_decoder": object{"300": object{"content": "<b>"}}, "chat_template": []object{{"name": "default", "template": "a"}},
	}
	type folder struct {
		dir, name string // of the file that is changed
	}
	var folders []folder
	for i, c := range []struct {
		name    string
		content any
	}{
		{tokenizerFile, llama3}, {tokenizerFile, sentencePieceTokenizer(nil, metaspace)}, {tokenizerFile, bertTokenizer(true)},
		{sentencePieceFile, sentencePieceModel(bpeModel)}, {tokenizerConfigFile, settings}, {addedTokensFile, object{"<a>": 301}},
		{sentencePieceFile, strings.Replace(sentencePieceModel(bpeModel), "<0x1E>", "<0y1E>", 1)},
		{tokenizerFile, byteLevelTokenizer(object{"type": "a\nb"})},
	} {
		m := &tiny{files: object{tokenizerFile: sentencePieceTokenizer(nil, metaspace)}}
		folders = append(folders, folder{f.TempDir(), c.name})
		if err := m.saveTo(folders[i].dir); err != nil {
			f.Fatal(err)
		}
		f.Add([]byte{byte(i)}, textOf(c.content))
	}
	words := keysOf("type vocab merges unk_token byte_fallback ignore_merges BPE WordPiece Sequence Split ByteLevel Digits Replace Prepend "+
		"Metaspace BertNormalizer BertProcessing TemplateProcessing <0x41> ## behavior normalizers split", tokenizerJSON{}, tokenizerConfig{}, addedToken{}, step{})
	f.Fuzz(func(t *testing.T, edits []byte, text string) {
		s := fuzzing.Script(edits)
		in := fuzzing.Pick(&s, folders...)
		text = s.EditJSON(text, words)
		if err := os.WriteFile(filepath.Join(in.dir, in.name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		meta := gguf.Metadata{}
		var err error
		fuzzing.Within(t, 4<<20+1024*len(text), func() {
			err = addTokenizer(meta, in.dir, &arch.Config{Outline: arch.Outline{Vocab: tinyVocab}})
		})
		if fuzzing.OneLine(t, err); err != nil {
			return
		}
		tok, err := tokenizer.New(meta)
		if err != nil {
			t.Fatalf("%s converts, and then: %v", in.name, err)
		}
		ids := tok.Encode(sampleText, tokenizer.Options{BOS: true, Special: true})
		if tok.Len() != tinyVocab || slices.ContainsFunc(ids, func(id int32) bool { return id < 0 || id >= tinyVocab }) {
			t.Errorf("got %v, of %d tokens", ids, tok.Len())
		}
	})
}
