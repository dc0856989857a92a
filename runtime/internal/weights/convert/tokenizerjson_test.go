package convert

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/tokenizer"
)

// convertTokenizer converts only the tokenizer of a folder with the given files.
func convertTokenizer(t *testing.T, files object) (gguf.Metadata, error) {
	t.Helper()
	meta := gguf.Metadata{}
	return meta, addTokenizer(meta, saveFiles(t, files), &arch.Config{Outline: arch.Outline{Vocab: tinyVocab}})
}

// saveFiles writes a string as it is, and anything else as JSON.
func saveFiles(t *testing.T, files object) (dir string) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range files {
		data, err := json.Marshal(content)
		if text, ok := content.(string); ok {
			data = []byte(text)
		}
		path := filepath.Join(dir, name)
		for _, err := range []error{err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)} {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return dir
}

func loadTokenizer(t *testing.T, files object) (gguf.Metadata, *tokenizer.Tokenizer) {
	t.Helper()
	meta, err := convertTokenizer(t, files)
	if err != nil {
		t.Fatal(err)
	}
	tok, err := tokenizer.New(meta)
	if err != nil {
		t.Fatal(err)
	}
	return meta, tok
}

// referenceIDs returns what the tokenizers package makes of each text.
func referenceIDs(t *testing.T, reference object, texts ...string) (all [][]int32) {
	t.Helper()
	files := object{tokenizerFile: reference}
	for i, text := range texts {
		files[fmt.Sprint(i)] = text
	}
	dir := saveFiles(t, files)
	args := []string{"../../../tokenizer/testdata/encode.py", filepath.Join(dir, tokenizerFile)}
	for i := range texts {
		args = append(args, filepath.Join(dir, fmt.Sprint(i)))
	}
	lines := json.NewDecoder(bytes.NewReader(run(t, testenv.Python(t, "tokenizers"), args...)))
	all = make([][]int32, len(texts))
	for i := range all {
		if err := lines.Decode(&all[i]); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func with(base, changes object) object {
	changed := maps.Clone(base)
	maps.Copy(changed, changes)
	return changed
}

func withModel(file, changes object) object {
	return with(file, object{"model": with(file["model"].(object), changes)})
}

func withAdded(file object, tokens ...object) object {
	return with(file, object{"added_tokens": slices.Concat(file["added_tokens"].([]object), tokens)})
}

func trailing(token string, id int) object {
	post := leading(token, id)
	post["single"] = []object{{"Sequence": object{"id": "A", "type_id": 0}}, {"SpecialToken": object{"id": token, "type_id": 0}}}
	return post
}

func metaspace(scheme string) object {
	return sentencePieceTokenizer(nil, object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false})
}

func prepending() object {
	replace := object{"type": "Replace", "pattern": object{"String": " "}, "content": "▁"}
	return sentencePieceTokenizer(object{"type": "Sequence", "normalizers": []object{{"type": "Prepend", "prepend": "▁"}, replace}}, nil)
}

func tinyWordPiece(lowercase bool) object {
	vocab := object{}
	for id, piece := range strings.Fields("[UNK] [CLS] [SEP] the The hat ##hat ##s e x ##x") {
		vocab[piece] = id
	}
	return object{
		"version": "1.0", "pre_tokenizer": object{"type": "BertPreTokenizer"},
		"normalizer": object{
			"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": lowercase,
			"strip_accents": nil,
		},
		"post_processor": object{"type": "BertProcessing", "cls": []any{"[CLS]", 1}, "sep": []any{"[SEP]", 2}},
		"added_tokens":   []object{added(0, "[UNK]", true), added(1, "[CLS]", true), added(2, "[SEP]", true)},
		"model": object{
			"type": "WordPiece", "vocab": vocab, "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
		},
	}
}

func TestConvertedIDsEqualTokenizers(t *testing.T) {
	texts := []string{
		sampleText, " the hat", "  The Hats", "<s>the</s> the<s>▁hat", "the<a>hat <a> \n\u00a0the \t<b>\u2003 hat<c> <c>the", "e\u0301 \u212b",
		"<|im_end|>the <think> hat", "a\x04t h\x04e", "qz qz", "Zoo zoo xZOO xraw xRAW", "the▁▁hat    the",
	}
	qwen, next := byteLevelTokenizer(splitPre(`\p{N}`)), len(pieces())
	stripping := func(id int) []object {
		return []object{
			with(added(id, "<a>", true), object{"rstrip": true}), with(added(id+1, "<b>", true), object{"lstrip": true}),
			with(added(id+2, "<c>", false), object{"lstrip": true, "rstrip": true}),
		}
	}
	vocab := qwen["model"].(object)["vocab"].(object)
	lacking := with(vocab, object{"qz": 4})
	delete(lacking, "Ą") // byte 4
	unmerged := withModel(byteLevelTokenizer(splitPre(`\p{N}{1,3}`)), object{"vocab": lacking})
	sparse := withModel(metaspace("never"), object{ // "the" comes only of "th" and "e"
		"vocab": with(metaspace("never")["model"].(object)["vocab"].(object), object{"the": next}), "merges": []string{"h e", "t h", "th e"},
	})
	for _, c := range []struct {
		name      string
		reference object
		files     object // beside the reference, or in its place
	}{
		{"prepend_scheme first", metaspace("first"), nil},
		{"prepend_scheme always", metaspace("always"), nil},
		{"prepend_scheme first beside tokenizer.model", metaspace("first"), object{sentencePieceFile: sentencePieceModel(bpeModel)}},
		{"tokenizer.model that is not legacy", metaspace("first"), object{
			tokenizerFile: "null", sentencePieceFile: sentencePieceModel(bpeModel), tokenizerConfigFile: object{"legacy": false},
		}},
		{"add_prefix_space off", metaspace("never"), object{tokenizerFile: prepending(), tokenizerConfigFile: object{"add_prefix_space": false}}},
		{"NFC", with(qwen, object{"normalizer": object{"type": "NFC"}}), nil},
		{"Qwen's pattern without NFC", qwen, nil},
		{"appended token", with(qwen, object{"post_processor": trailing("<|begin|>", firstAdded)}), object{
			tokenizerConfigFile: object{"eos_token": "<|im_end|>", "add_eos_token": false},
		}},
		{"prepended token", with(qwen, object{"post_processor": leading("<|fim|>", firstAdded+3)}), object{
			tokenizerConfigFile: object{"bos_token": "<|begin|>"},
		}},
		{"lstrip and rstrip", withAdded(prepending(), stripping(next)...), nil},
		{"lstrip and rstrip over bytes", withAdded(qwen, stripping(firstAdded+4)...), nil},
		{"rstrip in tokenizer_config.json", withAdded(prepending(), stripping(next)[0]), object{
			tokenizerFile:       withAdded(prepending(), added(next, "<a>", true)),
			tokenizerConfigFile: object{"added_tokens_decoder": object{fmt.Sprint(next): stripping(next)[0]}},
		}},
		{"special token that is only named", metaspace("first"), object{
			tokenizerFile:       with(metaspace("first"), object{"added_tokens": []object{}}),
			tokenizerConfigFile: object{"bos_token": "<s>", "extra_special_tokens": object{"last": "</s>"}},
		}},
		{"missing byte, and merges not ignored", unmerged, nil},
		{"ignore_merges", withModel(unmerged, object{"ignore_merges": true}), nil},
		{"pair that is no merge", sparse, nil},
		{"added run of spaces", withAdded(metaspace("never"), added(slices.Index(pieces(), "▁▁"), "▁▁", false)), nil},
		{"normalized token", withAdded(tinyWordPiece(true), with(added(11, "Zoo", false), object{"normalized": true}), added(12, "raw", false)), nil},
		{"do_lower_case", tinyWordPiece(false), object{tokenizerFile: tinyWordPiece(true), tokenizerConfigFile: object{"do_lower_case": false}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, tok := loadTokenizer(t, with(object{tokenizerFile: c.reference}, c.files))
			for i, want := range referenceIDs(t, c.reference, texts...) {
				if got := tok.Encode(texts[i], tokenizer.Options{BOS: true, Special: true}); !slices.Equal(got, want) {
					t.Errorf("%q gives\n%v, want\n%v", texts[i], got, want)
				}
			}
		})
	}
}

// transformers tokenizes the rendered text whole, and adds nothing around it.
func TestChatIDsEqualTokenizers(t *testing.T) {
	next := len(pieces())
	file := withAdded(metaspace("first"), with(added(next, "<a>", true), object{"rstrip": true}), with(added(next+1, "<b>", true), object{"lstrip": true}))
	meta, tok := loadTokenizer(t, object{
		tokenizerFile: file, templateFile: "the{% for m in messages %}<a>{{ m.content }} <b>hat{% endfor %}",
	})
	template, err := chat.New(meta, tok)
	if err != nil {
		t.Fatal(err)
	}
	prompt, err := template.Prompt(chat.Request{Messages: []chat.Message{{Role: "user", Content: " the hat\n"}}})
	if err != nil {
		t.Fatal(err)
	}
	want := referenceIDs(t, with(file, object{"post_processor": nil}), prompt.Text())[0]
	if got, err := prompt.Encode(t.Context()); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v (%v), want %v", got, err, want)
	}
}

func TestConfiguredEndSurvivesAnAppendedToken(t *testing.T) {
	_, tok := loadTokenizer(t, object{
		tokenizerFile:       with(byteLevelTokenizer(preGPT2), object{"post_processor": trailing("<|begin|>", firstAdded)}),
		tokenizerConfigFile: object{"eos_token": "<|fim|>"},
	})
	if !tok.IsEnd(int32(firstAdded + 3)) {
		t.Error("the eos_token ends no reply")
	}
}

func TestTemplateFilesReplaceConfiguredTemplates(t *testing.T) {
	files := object{
		tokenizerFile: byteLevelTokenizer(preGPT2), templateFile: "new",
		tokenizerConfigFile: object{"chat_template": []object{{"name": "tool_use", "template": "old"}}},
	}
	if meta, _ := loadTokenizer(t, files); meta["tokenizer.chat_template.tool_use"] != nil {
		t.Errorf("the template for tools is %q", meta["tokenizer.chat_template.tool_use"])
	}
	if meta, _ := loadTokenizer(t, with(files, object{toolTemplateFile: "tools"})); meta["tokenizer.chat_template.tool_use"] != "tools" {
		t.Errorf("the template for tools is %q", meta["tokenizer.chat_template.tool_use"])
	}
}

func TestUnsupportedTokenizerSettingsAreNamed(t *testing.T) {
	gpt2 := byteLevelTokenizer(preGPT2)
	lacking := maps.Clone(gpt2["model"].(object)["vocab"].(object))
	delete(lacking, "z")
	twice := object{"type": "Sequence", "processors": []object{leading("<|begin|>", firstAdded), leading("<|fim|>", firstAdded+3)}}
	lowercasing := with(prepending(), object{"normalizer": object{"type": "Lowercase"}})
	for want, files := range map[string]object{
		"single_word":              {tokenizerFile: withAdded(gpt2, with(added(300, "x", false), object{"single_word": true}))},
		"holds the special token":  {tokenizerFile: withAdded(gpt2, added(300, "<|im_end|>\n", false))},
		"dropout":                  {tokenizerFile: withModel(gpt2, object{"dropout": 0.1})},
		"unk_token":                {tokenizerFile: withModel(gpt2, object{"vocab": lacking, "unk_token": "?"})},
		"ignore_merges":            {tokenizerFile: withModel(prepending(), object{"ignore_merges": true})},
		"the decoder BPEDecoder":   {tokenizerFile: with(gpt2, object{"decoder": object{"type": "BPEDecoder"}})},
		`adds "<|fim|>"`:           {tokenizerFile: with(gpt2, object{"post_processor": twice})},
		"add_prefix_space":         {tokenizerFile: gpt2, tokenizerConfigFile: object{"add_prefix_space": true}},
		"split_special_tokens":     {tokenizerFile: gpt2, tokenizerConfigFile: object{"split_special_tokens": true}},
		"handle_chinese_chars":     {tokenizerFile: tinyWordPiece(true), tokenizerConfigFile: object{"tokenize_chinese_chars": false}},
		"normalizer Lowercase":     {tokenizerFile: lowercasing, sentencePieceFile: sentencePieceModel(bpeModel)},
		"remove_extra_whitespaces": {sentencePieceFile: strings.TrimSuffix(sentencePieceModel(bpeModel), "\x00") + "\x01"},
	} {
		if _, err := convertTokenizer(t, files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}
