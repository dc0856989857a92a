package openai_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server/servertest"
	"github.com/crown/crown/runtime/tokenizer"
)

func TestPromptForms(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	ask := func(prompt string) reply {
		return both(t, s, textPath, `"seed": 1, "n": 2, "best_of": 2, "ignore_eos": true, "logprobs": 0, "prompt": `+prompt)
	}
	encode := func(text string) string {
		return ids(s.Model.Tokenizer().Encode(text, tokenizer.Options{BOS: true, Special: true}))
	}
	a, b := ask(`"one"`), ask(`"two</s>three"`)
	equal(t, "the default limit", a.Usage.Completion, 2*16)
	scores := func(choices ...choice) (all [][]*float64) {
		for _, c := range choices {
			all = append(all, c.Logprobs.Logprobs)
		}
		return all
	}
	equal(t, "token ids", scores(ask(encode("two</s>three")).Choices...), scores(b.Choices...))
	for _, prompts := range []string{`["one", "two</s>three"]`, "[ " + encode("one") + ", " + encode("two</s>three") + "]"} {
		r := ask(prompts)
		equal(t, prompts, scores(r.Choices...), scores(slices.Concat(a.Choices, b.Choices)...))
		equal(t, "the prompts' tokens", r.Usage.Prompt, a.Usage.Prompt+b.Usage.Prompt)
		for i, c := range r.Choices {
			equal(t, "an index", c.Index, i)
		}
	}
	r := whole(t, s, textPath, `"prompt": ["a", "a"], "ignore_eos": true, "temperature": 2, "top_k": 0, "min_p": 0`)
	if r.Choices[0].Text == r.Choices[1].Text {
		t.Errorf("with no seed, equal prompts both gave %q", r.Choices[0].Text)
	}
}

func TestEcho(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	const e1, e2 = `bytes:\xc3`, `bytes:\xa9`
	for _, c := range []struct {
		fields, text string
		tokens       []string
		offsets      []int
	}{
		{`"prompt": "AéB", "max_tokens": 0`, "AéB", []string{"<s>", " ", "A", e1, e2, "B"}, []int{0, 0, 0, 1, 1, 2}},
		{`"prompt": "A▁B<s>C", "max_tokens": 0`, "A▁B<s>C", []string{"<s>", " ", "A", " ", "B", "<s>", " ", "C"}, []int{0, 0, 0, 1, 2, 3, 6, 6}},
		{`"prompt": [1, 68, 198, 2], "max_tokens": 0`, "<s>A\uFFFD</s>", []string{"<s>", "A", e1, "</s>"}, []int{0, 3, 4, 5}},
		{`"prompt": [68], "max_tokens": 3, "logit_bias": {"69": 100}`, "ABBB", []string{"A", "B", "B", "B"}, []int{0, 1, 2, 3}},
	} {
		got := both(t, s, textPath, c.fields+`, "echo": true, "logprobs": 2`).Choices[0]
		equal(t, c.fields, []any{got.Text, got.Logprobs.Tokens, got.Logprobs.Offsets}, []any{c.text, c.tokens, c.offsets})
		for i, logprob := range got.Logprobs.Logprobs {
			if top := got.Logprobs.Top[i]; i == 0 && (logprob != nil || top != nil) || i > 0 && (top[c.tokens[i]] < *logprob || len(top) > 3) {
				t.Errorf("%s: token %d has %v and %v", c.fields, i, logprob, top)
			}
		}
	}
	s.SayTokens(byteTokens("éB"))
	equal(t, "echo alone", both(t, s, textPath, `"prompt": "A", "echo": true`).Choices[0].Text, "AéB")
	equal(t, "offsets without echo", both(t, s, textPath, `"prompt": "A", "logprobs": 0`).Choices[0].Logprobs.Offsets, []int{1, 1, 2})
}

// The choices after the first can take the prompt from the cache, and be ahead of the one that scores it.
func TestEchoToEveryChoice(t *testing.T) {
	s := servertest.Start(t, servertest.Config{Runtime: runtime.Options{MicroBatch: 16}})
	fields := `"prompt": "` + strings.Repeat("AB", 100) + `", "echo": true, "logprobs": 1, "max_tokens": 2, "temperature": 0`
	want := whole(t, s, textPath, fields).Choices[0]
	for i, got := range both(t, s, textPath, fields+`, "n": 3`).Choices {
		want.Index = i
		equal(t, "a choice", got, want)
	}
}

// likelihood reads a choice as lm-evaluation-harness does, for the tokens after the context's.
func likelihood(c choice, context int) (sum float64, greedy bool) {
	greedy = true
	for i := context; i < len(c.Logprobs.Logprobs)-1; i++ {
		sum += *c.Logprobs.Logprobs[i]
		greedy = greedy && *c.Logprobs.Logprobs[i] == slices.Max(slices.Collect(maps.Values(c.Logprobs.Top[i])))
	}
	return sum, greedy
}

func TestEvaluationHarness(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	tok := s.Model.Tokenizer()
	// The likeliest continuation, with its scores as they are when it is generated. Of a letter's two tokens, the one that
	// is drawn is the one whose ban changes the draw.
	context := tok.Encode("hello", tokenizer.Options{BOS: true})
	tokens, want := slices.Clone(context), 0.0
	for range 4 {
		next := func(banned int32) choice {
			const fields = `"temperature": 0, "max_tokens": 1, "logprobs": 0, "prompt": %s, "logit_bias": {"%d": -100}`
			return whole(t, s, textPath, fmt.Sprintf(fields, ids(tokens), banned)).Choices[0]
		}
		l := next(tok.EOS()).Logprobs
		for id := range int32(tok.Len()) {
			piece := tok.AppendPiece(nil, id)
			named := string(piece) == l.Tokens[0] || fmt.Sprintf(`bytes:\x%02x`, piece) == l.Tokens[0]
			if named && *next(id).Logprobs.Logprobs[0] != *l.Logprobs[0] {
				tokens = append(tokens, id)
				break
			}
		}
		want += *l.Logprobs[0]
	}
	unlikely := append(slices.Clone(tokens[:len(tokens)-1]), tokens[len(tokens)-1]^1)
	fields := fmt.Sprintf(`"prompt": [%s, %s], "temperature": 0, "max_tokens": 1, "logprobs": 1, "seed": 1234, "echo": true`,
		ids(tokens), ids(unlikely))
	for _, ending := range []string{"", `, "logit_bias": {"2": 100}`} { // the one new token may be the end
		r := both(t, s, textPath, fields+ending)
		sum, greedy := likelihood(r.Choices[0], len(context))
		equal(t, "the likeliest continuation"+ending, []any{sum, greedy}, []any{want, true})
		if sum, greedy := likelihood(r.Choices[1], len(context)); sum >= want || greedy {
			t.Errorf("another continuation has %v against %v, and greedy is %v", sum, want, greedy)
		}
	}
}
