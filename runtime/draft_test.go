package runtime_test

import (
	"slices"
	"testing"
	"time"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/sample"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
	"github.com/crown/crown/runtime/tokenizer"
)

// replyTokens holds each pass up, so that draft tokens pay on any box.
func replyTokens(t *testing.T, m *runtime.Model, prompt string, p sample.Params, delay time.Duration) (tokens []int32, end engine.End) {
	t.Helper()
	pass := m.Engine().Pass
	defer func() { m.Engine().Pass = pass }()
	m.Engine().Pass = func(b *graph.Batch, read func(engine.Results)) error {
		time.Sleep(delay)
		return pass(b, read)
	}
	request := engine.Request{Prompt: m.Tokenizer().Encode(prompt, tokenizer.Options{BOS: true}), Sampling: p, MaxTokens: 60, IgnoreEnd: true}
	reply, err := m.Engine().NewClient().Submit(t.Context(), request)
	must(t, err)
	for e, err := range reply.Events() {
		if must(t, err); e.End != nil {
			end = *e.End
		}
		tokens = append(tokens, e.Token)
	}
	return tokens, end
}

func TestEveryDrafterGivesThePlainReply(t *testing.T) {
	sampled := sample.Defaults()
	sampled.Seed, sampled.Temperature = 5, 0.3
	check := func(t *testing.T, path, draft, prompt string) {
		plain := openModel(t, path, runtime.Options{DraftMax: -1, Context: 512, MicroBatch: 20})
		speculating := openModel(t, path, runtime.Options{DraftModel: draft, Context: 512, MicroBatch: 20})
		accepted := 0
		for _, p := range []sample.Params{{}, sampled} {
			want, none := replyTokens(t, plain, prompt, p, 0)
			got, end := replyTokens(t, speculating, prompt, p, 5*time.Millisecond)
			if accepted += end.Accepted; !slices.Equal(got, want) || none.Drafted > 0 {
				t.Errorf("at temperature %v got %v, want %v", p.Temperature, got, want)
			}
		}
		if accepted == 0 {
			t.Error("no draft token was right")
		}
	}
	for _, arch := range []string{"llama", "gemma3", "qwen35"} {
		path := writeModel(t, synth.Tiny(arch), "F16")
		t.Run(arch, func(t *testing.T) { check(t, path, writeModel(t, synth.Tiny(arch), "BF16"), passage[:60]) })
	}
	t.Run("lookup", func(t *testing.T) {
		check(t, trained(t, smolLM, "Q8_0"), "", "one two three four, one two three four, one two three four, one")
	})
}

func TestAWrongDraftModelIsRefused(t *testing.T) {
	for draft, want := range map[string]string{"random:tiny-bert": "makes embeddings", "random:gpt2:Q4_0": "another vocabulary", "none.gguf": "the draft model"} {
		_, err := runtime.Open(t.Context(), "random:tiny-llama", runtime.Options{DraftModel: draft})
		wantError(t, err, want)
	}
}
