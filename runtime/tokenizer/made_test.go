package tokenizer

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
)

type object = map[string]any

// paired returns a vocabulary with a merge for every two symbols that meet in hardText, so that any cut shows in the ids.
func paired(pre string) gguf.Metadata {
	// No merges lead to Ġqzqz, so it tells whether whole words skip them.
	meta := small(pre, map[string]kind{"Ġqzqz": kindNormal})
	tokens, merges := meta[keyPrefix+"tokens"].([]string), meta[keyPrefix+"merges"].([]string)
	var symbols []string
	if pre == "gemma4" {
		symbols = strings.Split(strings.ReplaceAll(hardText(), " ", "▁"), "")
	} else {
		for _, b := range []byte(hardText()) {
			symbols = append(symbols, string(byteToRune[b]))
		}
	}
	known := map[string]bool{}
	for _, s := range tokens {
		known[s] = true
	}
	for i := 1; i < len(symbols); i++ {
		a, b := symbols[i-1], symbols[i]
		// Two characters are left to fall back to bytes. Gemma 4 has no token that mixes a newline with anything else.
		if pre == "gemma4" && (strings.ContainsAny(a+b, "😀\x00") || strings.Count(a+b, "\n") == 1) || known[a+b] {
			continue
		}
		merges = append(merges, a+" "+b)
		for _, s := range []string{a, b, a + b} {
			if !known[s] {
				known[s], tokens = true, append(tokens, s)
			}
		}
	}
	types := meta[keyPrefix+"token_type"].([]int32)
	meta[keyPrefix+"token_type"] = append(types, slices.Repeat([]int32{int32(kindNormal)}, len(tokens)-len(types))...)
	meta[keyPrefix+"tokens"], meta[keyPrefix+"merges"] = tokens, merges
	delete(meta, keyPrefix+"scores")
	return meta
}

// cased has the patterns that llama.cpp only approximates, as the models' tokenizer.json files give them.
var cased = func() map[string]string {
	const (
		small    = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+`
		capital  = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*`
		suffix   = `(?i:'s|'t|'re|'ve|'m|'ll|'d)?`
		nonWords = `| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	)
	return map[string]string{
		"gpt-4o": small + suffix + "|" + capital + suffix + `|\p{N}{1,3}` + nonWords,
		"tekken": small + "|" + capital + `|\p{N}` + nonWords,
	}
}()

func TestPairsEqualLlamaTokenize(t *testing.T) {
	names := []string{"gemma4"}
	for _, f := range pretokenizers {
		switch {
		case cased[f.names[0]] != "":
		case testenv.Full():
			names = append(names, f.names...)
		default:
			names = append(names, f.names[0])
		}
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			meta, path := paired(name), filepath.Join(t.TempDir(), "vocab.gguf")
			meta["general.architecture"] = "llama"
			meta[keyPrefix+"normalizer.nfc"] = false // llama.cpp never composes
			file, err := os.Create(path)
			check(t, err)
			check(t, errors.Join(gguf.Write(file, meta, nil, nil), file.Close()))
			equalsLlamaTokenize(t, path, meta, Options{BOS: true, Special: true})
			equalsLlamaTokenize(t, path, meta, Options{})
		})
	}
}

// equalsTokenizers compares with Hugging Face's library, which is given the same vocabulary as a tokenizer.json.
func equalsTokenizers(t *testing.T, reference object, meta gguf.Metadata, text string) {
	t.Helper()
	reference["version"] = "1.0"
	data, err := json.Marshal(reference)
	check(t, err)
	jsonPath, textPath := filepath.Join(t.TempDir(), "tokenizer.json"), filepath.Join(t.TempDir(), "text")
	check(t, errors.Join(os.WriteFile(jsonPath, data, 0o600), os.WriteFile(textPath, []byte(text), 0o600)))
	cmd := exec.Command(testenv.Python(t, "tokenizers"), "testdata/encode.py", jsonPath, textPath)
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	check(t, err)
	var want []int32
	check(t, json.Unmarshal(out, &want))
	equalIDs(t, meta, text, Options{Special: reference["added_tokens"] != nil}, want)
}

func numbered(tokens []string) object {
	ids := object{}
	for id, s := range tokens {
		ids[s] = id
	}
	return ids
}

// bytePairsReference describes a byte-level vocabulary as a tokenizer.json does.
func bytePairsReference(meta gguf.Metadata, wholeWords bool, pre ...object) object {
	return object{
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": pre},
		"model": object{
			"type": "BPE", "ignore_merges": wholeWords,
			"vocab": numbered(meta[keyPrefix+"tokens"].([]string)), "merges": meta[keyPrefix+"merges"],
		},
	}
}

func byteLevel(useRegex bool) object {
	return object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": useRegex}
}

func isolating(pattern string) []object {
	return []object{{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false}, byteLevel(false)}
}

const (
	contractions = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|`
	whiteSpace   = `[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

var published = map[string][]object{
	"gpt-2":     {byteLevel(true)},
	"smollm":    {{"type": "Digits", "individual_digits": true}, byteLevel(true)},
	"llama-bpe": isolating(contractions + `[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+` + whiteSpace),
	"qwen2":     isolating(contractions + `[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+` + whiteSpace),
	"qwen35":    isolating(contractions + `[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+` + whiteSpace),
	"gpt-4o":    isolating(cased["gpt-4o"]),
	"tekken":    isolating(cased["tekken"]),
}

// The files have only the keys that llama.cpp's converter writes, so the name alone must bring Qwen's NFC.
func TestPretokenizersEqualTokenizers(t *testing.T) {
	// Package norm would cut these runs with a character of its own.
	runs := strings.Repeat("ㅠ", 40) + " a" + strings.Repeat("\u0308\u0301", 40) + "\u0323\u034f \u1100\u1161\u11a8"
	for name, pre := range published {
		t.Run(name, func(t *testing.T) {
			meta := paired(name)
			reference := bytePairsReference(meta, name == "llama-bpe" || cased[name] != "", pre...)
			if strings.HasPrefix(name, "qwen") {
				reference["normalizer"] = object{"type": "NFC"}
				equalsTokenizers(t, reference, meta, hardText())
			}
			equalsTokenizers(t, reference, meta, hardText()+runs)
		})
	}
}

// phi3 returns a vocabulary with Phi-3's added tokens, as a GGUF file and as its tokenizer.json describe it.
func phi3() (gguf.Metadata, object) {
	meta := small("", map[string]kind{
		"<|endoftext|>": kindControl, "<|assistant|>": kindControl, "<|placeholder1|>": kindControl, "<|end|>": kindControl, "▁": kindNormal,
	})
	tokens := meta[keyPrefix+"tokens"].([]string)
	var added []object
	for id, k := range meta[keyPrefix+"token_type"].([]int32) {
		if s := tokens[id]; kind(k) == kindControl {
			added = append(added, object{
				"id": id, "content": s, "special": true, "rstrip": s != "<s>" && s != "<|endoftext|>",
				"lstrip": false, "single_word": false, "normalized": false,
			})
		}
	}
	return meta, object{
		"added_tokens": added,
		"normalizer": object{"type": "Sequence", "normalizers": []object{
			{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": object{"String": " "}, "content": "▁"},
		}},
		"model": object{"type": "BPE", "vocab": numbered(tokens), "merges": []string{"▁ ▁"}, "byte_fallback": true},
	}
}

func TestPhi3IsKnownByItsTokensNotItsName(t *testing.T) {
	const text = "<s> x<|end|>\n<|assistant|>\n\u00a0 y<|endoftext|>\nz</s> "
	meta, reference := phi3()
	for _, name := range []string{"Phi 3.5 Mini Instruct", "a fine-tune"} {
		meta["general.name"] = name
		equalsTokenizers(t, reference, meta, text)
	}
	other := small("qwen2", nil)
	other["general.name"] = "Qwen distilled from Phi-3"
	if _, _, end := load(t, other).NextControl("</s> "); end != len("</s>") {
		t.Error("another vocabulary's token absorbs a space")
	}
}

func TestMistralsInstructionIsFollowedByOneSpace(t *testing.T) {
	tok := load(t, small("", map[string]kind{"[INST]": kindControl, "▁": kindNormal}))
	var spellings []string
	for _, id := range tok.Encode("x[INST] y", Options{Special: true}) {
		spellings = append(spellings, tok.Spelling(id))
	}
	if got := strings.Join(spellings, ""); got != "▁<0x78>[INST]▁<0x79>" {
		t.Errorf("got %s", got)
	}
}
