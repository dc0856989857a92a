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

	"github.com/crown/crown/internal/testenv"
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
	for _, f := range families {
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
	equalIDs(t, meta, text, Options{}, want)
}

func numbered(tokens []string) object {
	ids := object{}
	for id, s := range tokens {
		ids[s] = id
	}
	return ids
}

func TestCasedPatternsEqualTokenizers(t *testing.T) {
	for name, pattern := range cased {
		t.Run(name, func(t *testing.T) {
			meta := paired(name)
			equalsTokenizers(t, object{
				"pre_tokenizer": object{"type": "Sequence", "pretokenizers": []object{
					{"type": "Split", "pattern": object{"Regex": pattern}, "behavior": "Isolated", "invert": false},
					{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": false},
				}},
				"model": object{
					"type": "BPE", "ignore_merges": true,
					"vocab": numbered(meta[keyPrefix+"tokens"].([]string)), "merges": meta[keyPrefix+"merges"],
				},
			}, meta, hardText())
		})
	}
}
