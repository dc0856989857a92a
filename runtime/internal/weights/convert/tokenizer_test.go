package convert

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
)

const sampleText = "the other hat, THEY'RE 1234567 +12 (the   heat)\r\n\n\tno\u00a0break \ufeff x\u0301 é 日本語 🦙 ether<|im_end|>"

// sampleTokens runs a program that takes a text's file last, and prints its ids.
func sampleTokens(t *testing.T, program string, args ...string) (ids []int32) {
	t.Helper()
	text := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(text, []byte(sampleText), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(run(t, program, append(args, text)...), &ids); err != nil || len(ids) == 0 {
		t.Fatalf("%s gave %v: %v", program, ids, err)
	}
	return ids
}

func referenceTokens(t *testing.T, tokenizerPath string) []int32 {
	t.Helper()
	return sampleTokens(t, testenv.Python(t, "tokenizers"), "../../../tokenizer/testdata/encode.py", tokenizerPath)
}

// checkTokens compares llama.cpp on the converted file with the tokenizers package on the source.
func checkTokens(t *testing.T, ggufPath, tokenizerPath string) {
	t.Helper()
	got := sampleTokens(t, "llama-tokenize", "-m", ggufPath, "--ids", "--log-disable", "-f")
	if want := referenceTokens(t, tokenizerPath); !slices.Equal(got, want) {
		t.Errorf("ids\n%v, want\n%v", got, want)
	}
}

func byteLevel(useRegex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": useRegex}
}

var preGPT2 = byteLevel(true)

func splitPre(digits string) object {
	pattern := `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|` + digits + `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	split := object{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false}
	return object{"type": "Sequence", "pretokenizers": []object{split, byteLevel(false)}}
}

func added(id int, content string, special bool) object {
	return object{"id": id, "content": content, "special": special, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}
}

func leading(token string, id int) object {
	single := []object{{"SpecialToken": object{"id": token, "type_id": 0}}, {"Sequence": object{"id": "A", "type_id": 0}}}
	return object{
		"type": "TemplateProcessing", "single": single, "pair": append(single, object{"Sequence": object{"id": "B", "type_id": 1}}),
		"special_tokens": object{token: object{"id": token, "ids": []int{id}, "tokens": []string{token}}},
	}
}

// byteMerges gives a different split of sampleText under each pre-tokenizer.
var byteMerges = [...]string{"1 2", "3 4", "12 34", "( t", "h e", "Ġ t", "Ġt he", "Ġ Ġ"}

const firstAdded = 256 + len(byteMerges)

func byteLevelTokenizer(pre object) object {
	vocab, unprintable := object{}, rune(256)
	for b := range rune(256) {
		if b <= ' ' || b >= 127 && b <= 160 || b == 173 {
			vocab[string(unprintable)] = b
			unprintable++
		} else {
			vocab[string(b)] = b
		}
	}
	for _, m := range byteMerges {
		vocab[strings.ReplaceAll(m, " ", "")] = len(vocab)
	}
	return object{
		"version": "1.0", "pre_tokenizer": pre, "model": object{"type": "BPE", "vocab": vocab, "merges": byteMerges},
		"added_tokens": []object{
			added(firstAdded, "<|begin|>", true), added(firstAdded+1, "<|im_end|>", true),
			added(firstAdded+2, "<think>", false), added(firstAdded+3, "<|fim|>", false),
		},
	}
}

// pieceMerges is in order of rank, and ids run the other way, so that only the scores can give the right split.
var pieceMerges = [][2]string{{"h", "e"}, {"t", "h"}, {"▁", "t"}, {"▁t", "he"}, {"e", "r"}, {"a", "t"}, {"▁", "▁"}}

func pieces() (texts []string) {
	texts = []string{"<unk>", "<s>", "</s>"}
	for b := range 256 {
		texts = append(texts, fmt.Sprintf("<0x%02X>", b))
	}
	for _, m := range slices.Backward(pieceMerges) {
		texts = append(texts, m[0]+m[1])
	}
	return append(texts, strings.Split("▁theroaé", "")...)
}

func sentencePieceTokenizer(normalizer, pre any) object {
	vocab := object{}
	for id, text := range pieces() {
		vocab[text] = id
	}
	return object{
		"version": "1.0", "normalizer": normalizer, "pre_tokenizer": pre, "post_processor": leading("<s>", 1),
		"added_tokens": []object{added(0, "<unk>", true), added(1, "<s>", true), added(2, "</s>", true)},
		"model":        object{"type": "BPE", "vocab": vocab, "merges": pieceMerges, "byte_fallback": true, "unk_token": "<unk>"},
	}
}

// sentencePieceModel is the same vocabulary as a tokenizer.model.
func sentencePieceModel(modelType byte) string {
	nested := func(field byte, body string) string { return string([]byte{field<<3 | 2, byte(len(body))}) + body }
	var model string
	for id, text := range pieces() {
		kind := byte(typeNormal)
		if id < 259 {
			kind = []byte{2, 3, 3, 6}[min(id, 3)]
		}
		rank := slices.IndexFunc(pieceMerges, func(m [2]string) bool { return m[0]+m[1] == text })
		score := binary.LittleEndian.AppendUint32([]byte{2<<3 | 5}, math.Float32bits(float32(-rank)))
		model += nested(1, nested(1, text)+string(score)+string([]byte{3 << 3, kind}))
	}
	const byteFallback = "\x98\x02\x01" // field 35 is true
	const keepsSpaces = "\x20\x00"      // field 4 is false
	return model + nested(2, string([]byte{3 << 3, modelType})+byteFallback) + nested(3, nested(1, "identity")+keepsSpaces)
}

func TestTokenizers(t *testing.T) {
	replace := object{"type": "Replace", "pattern": object{"String": " "}, "content": "▁"}
	llama2 := prepending()
	llama3 := byteLevelTokenizer(splitPre(`\p{N}{1,3}`))
	llama3["post_processor"] = object{"type": "Sequence", "processors": []object{byteLevel(true), leading("<|begin|>", firstAdded)}}
	tekken := byteLevelTokenizer(splitPre(""))
	tekken["model"].(object)["ignore_merges"] = true
	tekken["pre_tokenizer"].(object)["pretokenizers"].([]object)[0]["pattern"] = object{
		"Regex": `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?` +
			`[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`,
	}
	atSpaces := object{"type": "Split", "pattern": object{"String": " "}, "behavior": "MergedWithPrevious", "invert": false}
	smol := object{"type": "Sequence", "pretokenizers": []object{{"type": "Digits", "individual_digits": true}, preGPT2}}
	for _, c := range []struct {
		name, pre string
		reference object
		instead   object // the files to convert, if not the reference
	}{
		{"GPT-2", "gpt-2", byteLevelTokenizer(preGPT2), nil},
		{"SmolLM", "smollm", byteLevelTokenizer(smol), nil},
		{"Qwen2", "qwen2", byteLevelTokenizer(splitPre(`\p{N}`)), nil},
		{"Llama 3", "llama-bpe", llama3, nil},
		{"tekken", "tekken", tekken, nil},
		{"Gemma 3", "default", sentencePieceTokenizer(replace, atSpaces), nil},
		{"Llama 2", "default", llama2, nil},
		{"Metaspace", "default", metaspace("first"), nil},
		{"no space prefix", "default", metaspace("never"), nil},
		{"tokenizer.model", "default", llama2, object{sentencePieceFile: sentencePieceModel(bpeModel)}},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newTiny("llama", 64, nil)
			m.files = object{tokenizerFile: c.reference}
			reference := filepath.Join(m.save(t), tokenizerFile)
			if c.instead != nil {
				m.files = c.instead
			}
			f := converted(t, m.save(t), "F16")
			if pre, _ := f.Meta.Text("tokenizer.ggml.pre"); pre != c.pre {
				t.Errorf("pre-tokenizer %q, want %q", pre, c.pre)
			}
			checkTokens(t, f.Path, reference)
		})
	}
}

func TestSpecialTokensAndTemplates(t *testing.T) {
	check := func(f *gguf.File, want object) {
		t.Helper()
		for key, value := range want {
			if diff := cmp.Diff(value, f.Meta["tokenizer."+key]); diff != "" {
				t.Errorf("%s (-want +got):\n%s", key, diff)
			}
		}
	}
	const first = uint32(firstAdded)
	m := newTiny("qwen3", 64, nil)
	check(converted(t, m.save(t), "F16"), object{
		"ggml.bos_token_id": first, "ggml.eos_token_id": first + 1, "ggml.eot_token_id": nil, "ggml.add_bos_token": false, "chat_template": nil,
	})

	m.files[generationFile] = object{"eos_token_id": []int{firstAdded + 1, 5, 6, 9999}}
	m.files[specialTokensFile] = object{"pad_token": "<|begin|>"}
	m.files[tokenizerConfigFile] = object{
		"add_bos_token": true, "bos_token": nil, "eos_token": object{"content": "<|fim|>"},
		"added_tokens_decoder": object{"300": object{"content": "<tool>", "special": true}},
		"chat_template":        []object{{"name": "default", "template": "A"}, {"name": "tool use", "template": "B"}},
	}
	f := converted(t, m.save(t), "F16")
	check(f, object{
		"ggml.bos_token_id": first, "ggml.padding_token_id": first, "ggml.add_bos_token": false,
		"ggml.eos_token_id": first + 3, "ggml.eot_token_id": first + 1, "ggml.eom_token_id": uint32(5),
		"ggml.eos_token_ids": []int32{int32(first + 3), int32(first + 1), 5, 6},
		"chat_template":      "A", "chat_template.tool_use": "B", "chat_templates": []string{"tool_use"},
	})
	types := f.Meta["tokenizer.ggml.token_type"].([]int32)
	want := []int32{typeNormal, typeControl, typeControl, typeUserDefined, typeControl, typeUnused}
	if got := types[firstAdded-1:][:6]; !slices.Equal(got, want) || types[300] != typeControl {
		t.Errorf("token types %v and %d, want %v and control", got, types[300], want)
	}

	m.files[tokenizerConfigFile], m.files[olderTemplateFile] = object{}, object{"chat_template": "D"}
	check(converted(t, m.save(t), "F16"), object{"chat_template": "D"})
	m.files[tokenizerConfigFile] = object{"chat_template": "{{ '<é&>' }}\r\n"}
	check(converted(t, m.save(t), "F16"), object{"chat_template": "{{ '<é&>' }}\r\n"})
	m.files[templateFile] = "\ufeffC\n"
	check(converted(t, m.save(t), "F16"), object{"chat_template": "C\n"})
}
