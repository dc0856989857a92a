package tokenizer

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
)

// tangled returns a vocabulary over three letters whose merges come in any order, as no trained one's do.
func tangled(r *rand.Rand, pre string) gguf.Metadata {
	meta := small(pre, nil)
	tokens, merges, parts := meta[keyPrefix+"tokens"].([]string), []string{}, []string{"a", "b", "c"}
	for range 30 {
		a, b := parts[r.IntN(len(parts))], parts[r.IntN(len(parts))]
		if len(a+b) <= 6 {
			parts, merges = append(parts, a+b), append(merges, a+" "+b)
		}
	}
	r.Shuffle(len(merges), func(i, j int) { merges[i], merges[j] = merges[j], merges[i] })
	tokens = append(tokens, parts...)
	scores := make([]float32, len(tokens))
	for i := range scores {
		scores[i] = float32(r.IntN(8))
	}
	meta[keyPrefix+"tokens"], meta[keyPrefix+"merges"], meta[keyPrefix+"scores"] = tokens, merges, scores
	delete(meta, keyPrefix+"token_type")
	return meta
}

func TestWindowsEqualMergingWhole(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	slide := func(tok *Tokenizer, word string, size int) (ids []int32, ok bool) {
		e := encoder{Tokenizer: tok, ctx: t.Context(), emit: func(batch []int32) error {
			ids = append(ids, batch...)
			return nil
		}}
		if ok = e.slide(word, false, size); ok {
			e.flush()
		}
		return ids, ok
	}
	outcomes := map[bool]int{}
	for i := range 600 {
		tok := load(t, tangled(r, []string{"", "gpt-2"}[i%2]))
		var word string
		for range 100 {
			word += []string{"a", "b", "c", "a", "b", "c", "aaaa", "é"}[r.IntN(8)]
		}
		want, _ := slide(tok, word, window)
		got, ok := slide(tok, word, 8+r.IntN(16))
		if outcomes[ok]++; ok && !slices.Equal(got, want) || !ok && got != nil {
			t.Fatalf("%q gives %v, want %v", word, got, want)
		}
	}
	if outcomes[true] < 50 || outcomes[false] < 50 {
		t.Errorf("windows sufficed %d times and failed %d times, so one way is hardly tested", outcomes[true], outcomes[false])
	}
}

// Each pair outranks the one before it, so the word's last letter decides how its first one joins.
func TestAWordsEndChangesItsStart(t *testing.T) {
	meta := small("gemma4", nil)
	tokens, merges, word := meta[keyPrefix+"tokens"].([]string), []string{}, ""
	const letters = window + 1
	for r := rune(0x4e00); r < 0x4e00+letters; r++ {
		tokens, word = append(tokens, string(r), string(r)+string(r+1)), word+string(r)
		merges = append(merges, string(r)+" "+string(r+1))
	}
	slices.Reverse(merges)
	meta[keyPrefix+"tokens"], meta[keyPrefix+"merges"] = tokens, merges
	delete(meta, keyPrefix+"token_type")
	tok := load(t, meta)
	for start, text := range map[string]string{"一": word, "一丁": word[:len(word)-3]} {
		if ids := tok.Encode(text, Options{}); tok.Spelling(ids[0]) != start || tok.Decode(ids) != text {
			t.Errorf("%d bytes start with %q, want %q", len(text), tok.Spelling(ids[0]), start)
		}
	}
}

func TestLongTextsTakeLittleMemory(t *testing.T) {
	const size = 1 << 18
	for _, meta := range vocabularies() {
		tok := load(t, meta)
		for _, unit := range []string{"a", "7", " ", ".a", "e\u0301", "\u0301\u0323", "한"} {
			text := strings.Repeat(unit, size/len(unit))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			check(t, tok.Stream(t.Context(), text, Options{Special: true}, func([]int32) error { return nil }))
			runtime.ReadMemStats(&after)
			if n := after.TotalAlloc - before.TotalAlloc; n > 16*size {
				t.Errorf("%s %v: %d bytes of %q allocate %d", tok.algorithm, meta[keyPrefix+"pre"], size, unit, n)
			}
		}
	}
}

// A fuse is a context that is cancelled once it has been asked a few times.
type fuse struct {
	context.Context
	asked int
}

func (f *fuse) Err() error {
	if f.asked++; f.asked > 3 {
		return context.Canceled
	}
	return nil
}

func TestEncodingStopsWhenCancelled(t *testing.T) {
	for _, meta := range vocabularies() {
		tok := load(t, meta)
		for _, unit := range []string{"a ", ",", "<s>,"} {
			emitted := 0
			err := tok.Stream(&fuse{Context: t.Context()}, strings.Repeat(unit, 100_000), Options{Special: true}, func(batch []int32) error {
				emitted += len(batch)
				return nil
			})
			if !errors.Is(err, context.Canceled) || emitted > 4*batchSize {
				t.Errorf("%s: a run of %q gives %d tokens and %v", tok.algorithm, unit, emitted, err)
			}
		}
	}
}
