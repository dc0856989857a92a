package tokenizer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/unicode/norm"

	"github.com/crown/crown/runtime/gguf"
)

// wordPieces returns a vocabulary of the given pieces, which are in BERT's spelling, after [UNK], [CLS] and [SEP].
func wordPieces(pieces ...string) gguf.Metadata {
	tokens, types := []string{"[UNK]", "[CLS]", "[SEP]"}, slices.Repeat([]int32{int32(kindControl)}, 3)
	for _, s := range pieces {
		s, inner := strings.CutPrefix(s, "##")
		if !inner {
			s = "▁" + s
		}
		tokens, types = append(tokens, s), append(types, int32(kindNormal))
	}
	return gguf.Metadata{
		keyPrefix + "model": "bert", keyPrefix + "tokens": tokens, keyPrefix + "token_type": types,
		keyPrefix + "unknown_token_id": uint32(0), keyPrefix + "cls_token_id": uint32(1), keyPrefix + "seperator_token_id": uint32(2),
	}
}

func TestWordPieceEqualsTokenizers(t *testing.T) {
	text := hardText() + " a▁a " + strings.Repeat("é", longestWord) + " " + strings.Repeat("é", longestWord+1)
	pieces := []string{"hello", "Hello", "hell", "##world", "##wor", "12", "##345", "aaa", "##aa"}
	for _, r := range text + strings.ToLower(text) + norm.NFD.String(text+strings.ToLower(text)) {
		if s := string(r); !slices.Contains(pieces, s) && r != '😀' && r != '▁' {
			pieces = append(pieces, s, "##"+s)
		}
	}
	vocab := numbered(append([]string{"[UNK]", "[CLS]", "[SEP]"}, pieces...))
	for _, c := range []struct{ lowercase, stripAccents any }{{true, nil}, {false, nil}, {true, false}, {false, true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			meta := wordPieces(pieces...)
			if meta[keyPrefix+"normalizer.lowercase"] = c.lowercase; c.stripAccents != nil {
				meta[keyPrefix+"normalizer.strip_accents"] = c.stripAccents
			}
			equalsTokenizers(t, object{
				"normalizer": object{
					"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
					"lowercase": c.lowercase, "strip_accents": c.stripAccents,
				},
				"pre_tokenizer": object{"type": "BertPreTokenizer"},
				"model": object{
					"type": "WordPiece", "vocab": vocab, "unk_token": "[UNK]",
					"continuing_subword_prefix": "##", "max_input_chars_per_word": longestWord,
				},
			}, meta, text)
		})
	}
}

func TestWordPiece(t *testing.T) {
	const n = 200_000
	meta := wordPieces("a", "##b", "[", "sep", "]")
	meta[keyPrefix+"add_eos_token"] = false
	tok := load(t, meta)
	for text, want := range map[string][]int32{
		"":                                {1, 2},
		"Áb\xff a\xf0\x9f abc":            {1, 3, 4, 3, 0, 2},
		"[SEP]":                           {1, 5, 6, 7, 2},
		strings.Repeat("a", n):            {1, 0, 2},
		strings.Repeat(" \n", n):          {1, 2},
		"a" + strings.Repeat("\u0301", n): {1, 3, 2},
		strings.Repeat("[", n):            slices.Concat([]int32{1}, slices.Repeat([]int32{5}, n), []int32{2}),
	} {
		if got := tok.Encode(text, Options{BOS: true}); !slices.Equal(got, want) {
			t.Errorf("%.20q gives %v", text, got[:min(len(got), 10)])
		}
	}
	if got := tok.Decode(tok.Encode("AB[SEP] a]", Options{BOS: true, Special: true})); got != "ab a ]" {
		t.Errorf("decoded %q", got)
	}
	for _, key := range []string{"unknown_token_id", "cls_token_id", "seperator_token_id"} {
		meta := wordPieces("a")
		delete(meta, keyPrefix+key)
		if _, err := New(meta); err == nil || !strings.Contains(err.Error(), "_token_id is missing") {
			t.Errorf("without %s: %v", key, err)
		}
	}
}
