package convert

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/gguf"
)

// tokenizerJSON is tokenizer.json, the file of Hugging Face's tokenizers library.
type tokenizerJSON struct {
	Added      []addedToken `json:"added_tokens"`
	Normalizer *step        `json:"normalizer"`
	Pre        *step        `json:"pre_tokenizer"`
	Post       *step        `json:"post_processor"`
	Decoder    *step        `json:"decoder"`
	Model      struct {
		Type         string          `json:"type"`
		Vocab        json.RawMessage `json:"vocab"` // its form depends on the type
		Merges       []merge         `json:"merges"`
		Unknown      string          `json:"unk_token"`
		ByteFallback bool            `json:"byte_fallback"`
		IgnoreMerges bool            `json:"ignore_merges"`
		Dropout      float64         `json:"dropout"`
		Prefix       string          `json:"continuing_subword_prefix"`
		Suffix       string          `json:"end_of_word_suffix"`
		LongestWord  int             `json:"max_input_chars_per_word"`
	} `json:"model"`
}

// A merge is spelled "left right" or ["left", "right"].
type merge []string

func (m *merge) UnmarshalJSON(data []byte) (err error) {
	if data[0] == '"' {
		var s string
		err = json.Unmarshal(data, &s)
		*m = strings.Split(s, " ")
	} else {
		err = json.Unmarshal(data, (*[]string)(m))
	}
	if err == nil && len(*m) != 2 {
		return fmt.Errorf("the merge %.40q is not a pair", []string(*m))
	}
	return err
}

const gpt2Split = "ByteLevel(add_prefix_space=false, use_regex=true)"

// wordSplit describes the pre-tokenizers of Llama 3 and Qwen2, which differ only in how they take digits.
func wordSplit(digits string) string {
	pattern := `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|` + digits + `| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	return isolating(pattern)
}

// tekkenSplit describes the pre-tokenizer of Mistral's newer models, which starts a word at a capital.
var tekkenSplit = isolating(`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
	`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|` +
	`\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`)

func isolating(pattern string) string {
	return "Split(`" + pattern + "`, Isolated, invert=false) + ByteLevel(add_prefix_space=false, use_regex=false)"
}

// preTokenizers gives tokenizer.ggml.pre for each known description.
var preTokenizers = map[string]string{
	gpt2Split: "gpt-2",
	"Digits(individual_digits=true) + " + gpt2Split: "smollm",
	wordSplit(`\p{N}{1,3}`):                         "llama-bpe",
	wordSplit(`\p{N}`):                              "qwen2",
	tekkenSplit:                                     "tekken",
}

// checkBPE refuses any model but a plain BPE.
func (f *tokenizerJSON) checkBPE() error {
	switch m := &f.Model; {
	case m.Type != "BPE" && (m.Type != "" || m.Merges == nil): // early files name no type
		return fmt.Errorf("the tokenizer model %q is not supported; BPE and WordPiece are", m.Type)
	case m.Prefix != "" || m.Suffix != "":
		return errors.New("BPE with a continuing_subword_prefix or an end_of_word_suffix is not supported")
	case m.Dropout != 0:
		return errors.New("BPE with dropout, which skips merges at random, is not supported; set it to null")
	case m.ByteFallback && m.IgnoreMerges:
		return errors.New("BPE with both byte_fallback and ignore_merges is not supported")
	}
	return nil
}

// bpe reads the tokens and merges of a BPE, and returns the tokens' ids.
func (f *tokenizerJSON) bpe(meta gguf.Metadata, v *vocabulary) (map[string]int, error) {
	if err := f.checkBPE(); err != nil {
		return nil, err
	}
	merges := make([]string, len(f.Model.Merges))
	for i, m := range f.Model.Merges {
		merges[i] = m[0] + " " + m[1]
		if strings.Count(merges[i], " ") != 1 {
			return nil, fmt.Errorf("the merge %q holds a space, which the vocabulary should spell Ġ or ▁", []string(m))
		}
	}
	meta[tokenizerKey+"merges"] = merges
	return f.fill(v)
}

// fill puts the model's own tokens in v, and returns their ids.
func (f *tokenizerJSON) fill(v *vocabulary) (map[string]int, error) {
	var ids map[string]int
	if err := json.Unmarshal(f.Model.Vocab, &ids); err != nil {
		return nil, fmt.Errorf("the vocab is not a map of tokens to ids: %w", err)
	}
	for _, text := range slices.Sorted(maps.Keys(ids)) {
		id := ids[text]
		if v.has(id) && v.types[id] != typeUnused {
			return nil, fmt.Errorf("the tokens %q and %q both have id %d", v.texts[id], text, id)
		}
		if err := v.set(id, text, typeNormal); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// byteLevel reads a BPE over bytes, in the manner of GPT-2.
func (f *tokenizerJSON) byteLevel(meta gguf.Metadata, v *vocabulary, t *tokenizerConfig) error {
	ids, err := f.bpe(meta, v)
	if err != nil {
		return err
	}
	pre, ok := preTokenizers[f.Pre.describe()]
	if !ok {
		return fmt.Errorf("the pre-tokenizer %s is not supported; the supported ones are %s",
			f.Pre.describe(), strings.Join(slices.Sorted(maps.Values(preTokenizers)), ", "))
	}
	normalizer := f.Normalizer.describe()
	if normalizer != "none" && normalizer != "NFC" {
		return fmt.Errorf("the normalizer %s is not supported; only NFC is", normalizer)
	}
	if pre == "gpt-2" && t.AddPrefixSpace != nil && *t.AddPrefixSpace {
		return fmt.Errorf("add_prefix_space, which %s sets, is not supported with a byte-level vocabulary", tokenizerConfigFile)
	}
	if _, known := ids[f.Model.Unknown]; known && f.Model.Unknown != "" && lacksBytes(ids) {
		return fmt.Errorf("a byte-level vocabulary that lacks some bytes and gives its unk_token %q for them is not supported", f.Model.Unknown)
	}
	v.model = byteLevelKind
	meta[tokenizerKey+"pre"] = pre
	meta[tokenizerKey+"normalizer.nfc"] = normalizer == "NFC"
	meta[tokenizerKey+"ignore_merges"] = f.Model.IgnoreMerges
	return nil
}

// lacksBytes reports whether a byte-level vocabulary has no token for a byte that UTF-8 uses. The visible Latin-1
// characters stand for their own bytes, and U+0100 to U+0143 for the others.
func lacksBytes(ids map[string]int) bool {
	for _, span := range [][2]rune{{'!', '~'}, {0xa1, 0xac}, {0xae, 0xbf}, {0xc2, 0xf4}, {0x100, 0x143}} {
		for r := span[0]; r <= span[1]; r++ {
			if _, ok := ids[string(r)]; !ok {
				return true
			}
		}
	}
	return false
}

// spaceMark is SentencePiece's spelling of a space.
const spaceMark = "▁"

// spacePrefixes gives, for each known normalizer and pre-tokenizer, where a space is put before the text.
var spacePrefixes = map[[2]string]string{
	{`Prepend("▁") + Replace(" ", "▁")`, "none"}:                          "every",
	{`Replace(" ", "▁")`, "none"}:                                         "",
	{`Replace(" ", "▁")`, "Split(` `, MergedWithPrevious, invert=false)"}: "", // Gemma's: no space is left to split at
	{"none", `Metaspace("▁", prepend_scheme=always, split=false)`}:        "always",
	{"none", `Metaspace("▁", prepend_scheme=first, split=false)`}:         "first",
	{"none", `Metaspace("▁", prepend_scheme=never, split=false)`}:         "",
}

// sentencePiece reads a BPE over characters with byte fallback, in the manner of Llama 2. llama.cpp orders its merges
// by the score of the resulting token, so a token's score is minus the rank of the first merge that makes it.
func (f *tokenizerJSON) sentencePiece(meta gguf.Metadata, v *vocabulary) error {
	ids, err := f.bpe(meta, v)
	if err != nil {
		return err
	}
	for id := range v.scores {
		v.scores[id] = -float32(len(f.Model.Merges))
	}
	for rank, m := range slices.Backward(f.Model.Merges) {
		if id, ok := ids[m[0]+m[1]]; ok {
			v.scores[id] = -float32(rank)
		}
	}
	for b := range 256 {
		text := fmt.Sprintf("<0x%02X>", b)
		id, ok := ids[text]
		if !ok {
			return fmt.Errorf("byte_fallback is set, but the vocab has no token %s", text)
		}
		v.types[id] = typeByte
	}
	if id, ok := ids[f.Model.Unknown]; ok {
		v.types[id], v.roles["unknown"] = typeUnknown, id
	}
	v.model = sentencePieceKind
	meta[tokenizerKey+"use_merges"] = true
	return nil
}

// decoders lists, for each kind of vocabulary, the decoding steps that only undo its spelling.
var decoders = map[string][]string{
	byteLevelKind:     {"ByteLevel"},
	wordPieceKind:     {"WordPiece"},
	sentencePieceKind: {`Replace("▁", " ")`, "ByteFallback", "Fuse", "Strip", "Metaspace"},
}

// pipeline reads the steps around the model, whichever file its tokens came from.
func (f *tokenizerJSON) pipeline(v *vocabulary) error {
	if v.model == sentencePieceKind {
		if err := f.checkBPE(); err != nil {
			return err
		}
		prefix, ok := spacePrefixes[[2]string{f.Normalizer.describe(), f.Pre.describe()}]
		if !ok {
			return fmt.Errorf("the normalizer %s with the pre-tokenizer %s is not supported; "+
				"with byte fallback, they may only turn spaces into ▁ and prepend one", f.Normalizer.describe(), f.Pre.describe())
		}
		v.prefix = prefix
	}
	for _, s := range f.Decoder.flatten() {
		if known := decoders[v.model]; !slices.Contains(known, s.Type) && !slices.Contains(known, s.describe()) {
			return fmt.Errorf("the decoder %s is not supported; with this vocabulary, these are: %s", s.describe(), strings.Join(known, ", "))
		}
	}
	return f.framing(v)
}

// framing finds the tokens that the post-processor puts around a text.
func (f *tokenizerJSON) framing(v *vocabulary) error {
	v.addBOS, v.addEOS, v.framed = false, false, true
	for _, s := range f.Post.flatten() {
		first, hasFirst := s.CLS[1].(float64)
		last, hasLast := s.SEP[1].(float64)
		if s.Type == "BertProcessing" && hasFirst && hasLast {
			v.addBOS, v.addEOS, v.roles["bos"], v.roles["eos"] = true, true, int(first), int(last)
		} else if s.Type != "TemplateProcessing" && s.Type != "ByteLevel" {
			return fmt.Errorf("the post-processor %q is not supported; BertProcessing, ByteLevel and TemplateProcessing are", s.Type)
		}
		for i, item := range s.Single {
			if item.SpecialToken == nil {
				continue
			}
			switch ids := s.SpecialTokens[item.SpecialToken.ID].IDs; {
			case len(ids) == 1 && i == 0 && !v.addBOS:
				v.addBOS, v.roles["bos"] = true, ids[0]
			case len(ids) == 1 && i == len(s.Single)-1 && !v.addEOS:
				v.addEOS, v.roles["eos"] = true, ids[0]
			default:
				return fmt.Errorf("the post-processor adds %q, but only one token before the text and one after are supported", item.SpecialToken.ID)
			}
		}
	}
	return nil
}
