package tokenizer

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
)

// small returns a vocabulary of every byte, doubling runs of a letter, a space and a newline, and then extra.
// pre is a pre-tokenizer's name, "gemma4", or "" for SentencePiece.
func small(pre string, extra map[string]kind) gguf.Metadata {
	var tokens, merges []string
	var types []int32
	add := func(s string, k kind) { tokens, types = append(tokens, s), append(types, int32(k)) }
	add("<unk>", kindUnknown)
	add("<s>", kindControl)
	add("</s>", kindControl)
	model, runs := "gpt2", []string{"a", "Ġ", "Ċ"}
	if pre == "" || pre == "gemma4" {
		model, runs = cmp.Or(pre, "llama"), []string{"a", "▁", "\n"}
	}
	for b, r := range byteToRune {
		if model != "gpt2" {
			add(fmt.Sprintf("<0x%02X>", b), kindByte)
		} else {
			add(string(r), kindNormal)
		}
	}
	for _, s := range runs {
		for range 3 {
			merges, s = append(merges, s+" "+s), s+s
			add(s, kindNormal)
		}
	}
	for s, k := range extra {
		add(s, k)
	}
	return gguf.Metadata{
		keyPrefix + "model": model, keyPrefix + "pre": pre, keyPrefix + "tokens": tokens, keyPrefix + "token_type": types,
		keyPrefix + "merges": merges, keyPrefix + "scores": make([]float32, len(tokens)),
		keyPrefix + "bos_token_id": uint32(1), keyPrefix + "eos_token_id": uint32(2),
	}
}

var algorithms = []string{"", "gpt-2", "llama-bpe", "qwen2", "smollm", "qwen35", "gpt-4o", "tekken", "gemma4"}

func TestAnyBytesRoundTrip(t *testing.T) {
	texts := []string{"", " ", "😀"[:3], "a" + "😀"[:2] + " b", "😀"[1:], "\xed\xa0\x80", "\xc0\x80", "<s>", "<0x41>", " <x> <x>a"}
	atoms := []string{" ", "a", "\n", "12", "é", "😀", "\ufffd", "<x>"}
	for b := range 256 {
		texts = append(texts, string([]byte{byte(b)}))
	}
	r := rand.New(rand.NewPCG(7, 8))
	for range 300 {
		var s []byte
		for range 12 {
			if s = append(s, atoms[r.IntN(len(atoms))]...); r.IntN(2) == 0 {
				s[len(s)-1] = byte(r.IntN(256))
			}
		}
		texts = append(texts, string(s))
	}
	run := func(t *testing.T, meta gguf.Metadata) {
		tok := load(t, meta)
		for _, text := range texts {
			if back := tok.Decode(tok.Encode(text, Options{BOS: true})); back != text {
				t.Errorf("%q comes back as %q", text, back)
			}
		}
	}
	for _, pre := range algorithms {
		t.Run("small "+pre, func(t *testing.T) { run(t, small(pre, map[string]kind{"<x>": kindDefined})) })
	}
	for _, name := range []string{"gpt-2", "llama-spm"} {
		t.Run(name, func(t *testing.T) {
			_, meta := vocabulary(t, name)
			run(t, meta)
		})
	}
}

// No clock is read: work by the square of this length would outlast the test's timeout.
func TestLongRuns(t *testing.T) {
	const n = 200_000
	for _, pre := range algorithms {
		tok := load(t, small(pre, nil))
		for _, s := range []string{"a", " ", "\n"} {
			text := strings.Repeat(s, n) + "x"
			ids := tok.Encode(text, Options{})
			if len(ids) > n/8+8 || tok.Decode(ids) != text {
				t.Errorf("%q: a run of %q gives %d tokens, or does not come back", pre, s, len(ids))
			}
		}
	}

	// These make the patterns that tell case apart go back over what they took.
	tok := load(t, small("gpt-4o", nil))
	for _, s := range []string{"A", "中A", "\u0301"} {
		if text := strings.Repeat(s, n/len(s)); tok.Decode(tok.Encode(text, Options{})) != text {
			t.Errorf("a run of %q does not come back", s)
		}
	}

	var m merger
	priced := 0
	m.merge([]byte(strings.Repeat("a", n)), func(joined []byte, _ int) (float64, bool) {
		priced++
		return float64(len(joined)), len(joined) <= 64
	})
	if priced > 3*n {
		t.Errorf("%d pairs priced for %d letters", priced, n)
	}
}

func TestMergingNeverYieldsAControlToken(t *testing.T) {
	for _, pre := range algorithms {
		meta := small(pre, nil)
		tokens := meta[keyPrefix+"tokens"].([]string)
		id := int32(slices.Index(tokens, "aaaaaaaa"))
		meta[keyPrefix+"token_type"].([]int32)[id] = int32(kindControl)
		tok := load(t, meta)
		if ids := tok.Encode("aaaaaaaa", Options{}); tok.Decode(ids) != "aaaaaaaa" {
			t.Errorf("%q: plain text gives %v", pre, ids)
		}
		if ids := tok.Encode("aaaaaaaa", Options{Special: true}); !slices.Equal(ids, []int32{id}) {
			t.Errorf("%q: with Special, got %v, want [%d]", pre, ids, id)
		}
	}
}

func TestRepeatedString(t *testing.T) {
	for _, pre := range algorithms {
		tok := load(t, small(pre, map[string]kind{"aa": kindNormal}))
		first, second := int32(slices.Index(tok.tokens, "aa")), int32(tok.Len()-1)
		if got := tok.Decode([]int32{first, second}); got != "aaaa" || !slices.Contains(tok.Encode("aa", Options{}), first) {
			t.Errorf("%q: ids %d and %d decode to %q; aa encodes to %v", pre, first, second, got, tok.Encode("aa", Options{}))
		}
	}
}

func TestEnds(t *testing.T) {
	ends := func(meta gguf.Metadata) (spellings []string) {
		tok := load(t, meta)
		for id := int32(-1); int(id) <= tok.Len(); id++ {
			if tok.IsEnd(id) {
				spellings = append(spellings, tok.Spelling(id))
			}
		}
		slices.Sort(spellings)
		return spellings
	}
	declared := small("qwen2", nil)
	declared[keyPrefix+"eot_token_id"] = uint32(1)
	listed := small("qwen2", nil)
	listed[keyPrefix+"eos_token_ids"] = []int32{2, 0, 3 + 'a'}
	harmony := small("gpt-4o", map[string]kind{"<|return|>": kindControl, "<|call|>": kindControl, "<|end|>": kindControl})
	harmony[keyPrefix+"eot_token_id"] = uint32(slices.Index(harmony[keyPrefix+"tokens"].([]string), "<|end|>"))
	gemma := func(pre string, html kind, extra map[string]kind) gguf.Metadata {
		meta := small(pre, extra)
		meta[keyPrefix+"tokens"].([]string)[1], meta[keyPrefix+"eos_token_id"] = "<eos>", uint32(1)
		meta[keyPrefix+"token_type"].([]int32)[2] = int32(html)
		return meta
	}
	for want, meta := range map[string]gguf.Metadata{
		"<end_of_turn> <eos>": gemma("", kindDefined, map[string]kind{"<end_of_turn>": kindControl}),
		"<eos> <turn|> <|tool_response>": gemma("gemma4", kindNormal, map[string]kind{
			"<|turn>": kindControl, "<turn|>": kindControl, "<|tool_response>": kindDefined, "<tool_call|>": kindDefined,
		}),
		"</s> <s>":                 declared,
		"</s> <unk> a":             listed,
		"</s> <|end|> <|im_end|>":  small("qwen2", map[string]kind{"<|im_end|>": kindDefined, "<|end|>": kindControl, "</s>": kindNormal}),
		"</s> <|call|> <|return|>": harmony,
	} {
		if got := strings.Join(ends(meta), " "); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSuppressedTokens(t *testing.T) {
	meta := small("qwen2", nil)
	meta[keyPrefix+"suppress_tokens"] = []int32{7, 4, 7, -1, 9999}
	if got := load(t, meta).Suppressed(); !slices.Equal(got, []int32{4, 7}) {
		t.Errorf("got %v, want [4 7]", got)
	}
}

func TestAddsWhatTheModelAsksFor(t *testing.T) {
	meta := small("qwen2", nil)
	for i, key := range []string{"add_eos_token", "add_bos_token"} {
		meta[keyPrefix+key] = true
		if got, want := load(t, meta).Encode("", Options{BOS: true}), []int32{1, 2}[1-i:]; !slices.Equal(got, want) {
			t.Errorf("with %s: got %v, want %v", key, got, want)
		}
	}
}

func TestGemma4AlwaysGetsItsBOS(t *testing.T) {
	meta := small("gemma4", nil)
	meta[keyPrefix+"add_bos_token"] = false
	if got := load(t, meta).Encode("", Options{BOS: true}); !slices.Equal(got, []int32{1}) {
		t.Errorf("got %v", got)
	}
}

func TestAppendPieceDoesNotAllocate(t *testing.T) {
	for _, pre := range algorithms[:2] {
		tok, buf := load(t, small(pre, nil)), make([]byte, 0, 64)
		if n := testing.AllocsPerRun(2, func() {
			for id := -1; id <= tok.Len(); id++ {
				buf = tok.AppendPiece(buf[:0], int32(id))
			}
		}); n != 0 {
			t.Errorf("%q: %v allocations", pre, n)
		}
	}
}

func TestBadMetadata(t *testing.T) {
	n := len(small("", nil)[keyPrefix+"tokens"].([]string))
	for _, c := range []struct {
		pre, key string
		value    any // nil removes the key
		want     string
	}{
		{"", "model", nil, "no tokenizer"},
		{"", "model", "t5", `"t5" is not supported; supported: "llama"`},
		{"", "tokens", []string{}, "tokens is missing or empty"},
		{"", "tokens", []int32{1}, "not an array of strings"},
		{"", "scores", []float32{1}, "scores has 1 entries"},
		{"", "scores", slices.Repeat([]float32{float32(math.NaN())}, n), "not a number"},
		{"", "token_type", []int32{1}, "token_type has 1 entries"},
		{"", "token_type", slices.Repeat([]int32{257}, n), "unknown type 257"},
		{"", "token_type", slices.Repeat([]int32{6}, n), "calls token 0 a byte"},
		{"", "bos_token_id", uint32(n), "bos_token_id is"},
		{"", "eos_token_id", int64(-7), "eos_token_id is -7"},
		{"", "eot_token_id", uint64(1 << 32), "eot_token_id is"},
		{"", "eos_token_ids", []int32{2, 9999}, "eos_token_ids is 9999"},
		{"", "suppress_tokens", "7", "not an array of integers"},
		{"", "prepend_scheme", "last", `prepend_scheme is "last"`},
		{"", "rstrip_token_ids", []int32{9999}, "rstrip_token_ids is 9999"},
		{"", "remove_extra_whitespaces", true, "remove_extra_whitespaces is set"},
		{"", "precompiled_charsmap", []uint8{1}, "precompiled_charsmap is set"},
		{"", "unknown_token_id", "0", "not an integer"},
		{"", "add_bos_token", "yes", "not a boolean"},
		{"qwen2", "pre", "viking", `"viking" is not supported; supported: gpt-2`},
		{"qwen2", "pre", nil, "names no pre-tokenizer"},
		{"gemma4", "merges", nil, "merges is missing"},
		{"qwen2", "merges", nil, "merges is missing"},
		{"qwen2", "merges", []string{"a a", "abc"}, "entry 1"},
	} {
		meta := small(c.pre, nil)
		if meta[keyPrefix+c.key] = c.value; c.value == nil {
			delete(meta, keyPrefix+c.key)
		}
		if _, err := New(meta); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got error %v, want one with %q", c.key, err, c.want)
		}
	}
}

// BenchmarkNew loads a vocabulary of Llama 3's size.
func BenchmarkNew(b *testing.B) {
	meta := small("llama-bpe", nil)
	tokens, merges := make([]string, 128_256), make([]string, 280_147)
	for i := range tokens {
		tokens[i] = fmt.Sprintf("Ġ%x", i)
	}
	for i := range merges {
		merges[i] = fmt.Sprintf("Ġ%x %x", i/16, i%16)
	}
	meta[keyPrefix+"tokens"], meta[keyPrefix+"merges"] = tokens, merges
	meta[keyPrefix+"token_type"] = slices.Repeat([]int32{1}, len(tokens))
	b.ReportAllocs()
	for b.Loop() {
		load(b, meta)
	}
}

func BenchmarkLongRun(b *testing.B) {
	for _, pre := range algorithms {
		tok := load(b, small(pre, nil))
		for _, n := range []int{20_000, 200_000} {
			text := strings.Repeat("a", n) + strings.Repeat(" ", n) + "x" + strings.Repeat("\n", n)
			b.Run(fmt.Sprint(pre, "/", n), func(b *testing.B) {
				for b.Loop() {
					tok.Encode(text, Options{})
				}
			})
		}
	}
}
