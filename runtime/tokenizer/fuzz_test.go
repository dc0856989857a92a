package tokenizer

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/crown/crown/internal/testing/fuzzing"
	"github.com/crown/crown/runtime/gguf"
)

// vocabularies has one for each algorithm and pre-tokenizer, with WordPiece last.
func vocabularies() (all []gguf.Metadata) {
	for _, pre := range algorithms {
		all = append(all, small(pre, map[string]kind{"<x>": kindDefined}))
	}
	return append(all, wordPieces("a", "##a", "aa", "e", "##b", ",", "日"))
}

var sampleTexts = []string{"", " aaaa  a\n\n<x> <s></s>", "I'LL 1234 é e\u0301 日本,\r\n😀 İ[SEP]", "\xf0\x9f\xed\xa0\x80\x00<0x41>▁"}

// encodeChecked wants a number of tokens in proportion to the text, each of which the vocabulary has.
func encodeChecked(t *testing.T, tok *Tokenizer, text string, o Options) []int32 {
	ids := tok.Encode(text, o)
	if len(ids) > 4*len(text)+2 || slices.ContainsFunc(ids, func(id int32) bool { return id < 0 || int(id) >= tok.Len() }) {
		t.Fatalf("%q gives %v, of %d tokens", text, ids, tok.Len())
	}
	return ids
}

// Any text comes back from its tokens, and none of them is a control token.
func FuzzEncode(f *testing.F) {
	var all []*Tokenizer
	for _, meta := range vocabularies() {
		all = append(all, load(f, meta))
	}
	for _, text := range sampleTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for i, tok := range all {
			encodeChecked(t, tok, text, Options{BOS: true, Special: true})
			ids := encodeChecked(t, tok, text, Options{})
			if tok.algorithm == wordPiece {
				if slices.Contains(ids, tok.bos) || slices.Contains(ids, tok.eos) {
					t.Errorf("WordPiece: %q gives %v", text, ids)
				}
				continue
			}
			want := tok.normalize(text)
			if tok.pre == nil {
				want = strings.ReplaceAll(text, string(spaceMark), " ")
			}
			if back := tok.Decode(ids); back != want || slices.ContainsFunc(ids, func(id int32) bool { return tok.kinds[id] == kindControl }) {
				t.Errorf("%q: %q gives %v, which is %q", algorithms[i], text, ids, back)
			}
		}
	})
}

// compose agrees with package norm wherever that inserts nothing, also when a long run sends it the slow way.
func FuzzCompose(f *testing.F) {
	for _, text := range sampleTexts {
		f.Add(text)
	}
	f.Add("\u1100\u1161\u11a8 \u0958 a\u0315\u0300\u05ae\u0300b \u0b47\u0b3e \u0344 \u212b")
	run := strings.Repeat("ㅠ", 40) + " "
	f.Fuzz(func(t *testing.T, text string) {
		got, want := compose(run+text), run+norm.NFC.String(" " + text)[1:]
		if utf8.ValidString(text) && !strings.Contains(want, graphemeJoiner) && got != want {
			t.Errorf("%+q gives %+q, want %+q", text, got, want)
		}
	})
}

var (
	fuzzedKeys = strings.Fields(`model pre tokens token_type scores merges bos_token_id eos_token_id unknown_token_id eot_token_id
		eos_token_ids cls_token_id seperator_token_id add_bos_token add_eos_token add_space_prefix normalizer.lowercase normalizer.strip_accents
		normalizer.nfc ignore_merges use_merges prepend_scheme suppress_tokens add_bos_to_chat`)
	oddValues = []any{
		nil, true, false, uint32(0), uint32(2), uint32(5), uint32(300), int32(-1), int32(-2), uint32(math.MaxUint32), uint64(1 << 32),
		"llama", "gpt2", "gemma4", "bert", "qwen2", "first", "\n", []string{}, []string{""}, []int32{}, []int32{1}, []float32{0},
	}
)

// editList changes an element, often one of the last, which are not bytes.
func editList[T any](s *fuzzing.Script, meta gguf.Metadata, key string, value T) {
	if list, _ := meta[keyPrefix+key].([]T); len(list) > 0 {
		list = slices.Clone(list)
		list[len(list)-1-s.Next(fuzzing.Pick(s, min(12, len(list)), len(list)))] = value
		meta[keyPrefix+key] = list
	}
}

// A changed vocabulary is refused in one line, or else it encodes any text to tokens that it has.
func FuzzNew(f *testing.F) {
	all := vocabularies()
	for i := range all {
		f.Add([]byte{byte(i), byte(i), 0, 0, 1}, sampleTexts[i%len(sampleTexts)])
	}
	f.Fuzz(func(t *testing.T, edits []byte, text string) {
		s := fuzzing.Script(edits[:min(len(edits), 64)])
		meta := maps.Clone(fuzzing.Pick(&s, all...))
		for len(s) > 0 {
			part := text[s.Next(len(text)+1):]
			part = part[:min(s.Next(8), len(part))]
			switch s.Next(6) {
			case 0:
				editList(&s, meta, "tokens", part)
			case 1:
				editList(&s, meta, "merges", part)
			case 2:
				editList(&s, meta, "token_type", int32(s.Next(9)-1))
			case 3:
				editList(&s, meta, "scores", float32(fuzzing.Pick(&s, 1, -1, math.Inf(1), math.Inf(-1), math.NaN())))
			case 4:
				meta[keyPrefix+fuzzing.Pick(&s, "lstrip", "rstrip", "normalized")+"_token_ids"] = []int32{1, 2, int32(s.Next(256) + 20)}
			default:
				key := keyPrefix + fuzzing.Pick(&s, fuzzedKeys...)
				if meta[key] = fuzzing.Pick(&s, oddValues...); meta[key] == nil {
					delete(meta, key)
				}
			}
		}
		tok, err := New(meta)
		if fuzzing.OneLine(t, err); err != nil {
			return
		}
		for _, o := range []Options{{}, {BOS: true, Special: true}} {
			tok.Decode(encodeChecked(t, tok, text, o))
		}
		if id, start, end := tok.NextControl(text); !strings.HasPrefix(text[start:end], tok.Spelling(id)) {
			t.Errorf("token %d is found at %q", id, text[start:end])
		}
	})
}
