package runtime_test

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/weights/synth"
	"github.com/crown/crown/runtime/server/servertest"
	"github.com/crown/crown/runtime/tokenizer"
)

// An answer is a reply's events, joined.
type answer struct {
	text, reasoning string
	calls           []runtime.ToolCall
	logprobs        []runtime.Logprobs
	runtime.End
}

func generate(t *testing.T, m *runtime.Model, r runtime.Request) (a answer) {
	t.Helper()
	for e, err := range m.Generate(t.Context(), r) {
		switch {
		case err != nil || a.Reason != "":
			t.Errorf("got %+v and %v after %+v", e, err, a)
		case e.Call != nil:
			a.calls = append(a.calls, *e.Call)
		case e.Logprobs != nil:
			a.logprobs = append(a.logprobs, *e.Logprobs)
		case e.End != nil:
			a.End = *e.End
		default:
			a.text, a.reasoning = a.text+e.Text, a.reasoning+e.Reasoning
		}
	}
	return a
}

func sampledRequest(i int) runtime.Request {
	return runtime.Request{Prompt: passage[7*i:][:20], TopLogprobs: 2, Params: runtime.Params{Temperature: 1, Seed: uint64(i), MaxTokens: 30}}
}

func TestConcurrentCallsSharePassesAndEqualTheirLoneRuns(t *testing.T) {
	const calls = 4
	path, o := chatModel(t), runtime.Options{DraftMax: -1}
	lone, shared := openModel(t, path, o), openModel(t, path, o)
	e, widest := shared.Engine(), 0
	pass := e.Pass
	e.Pass = func(b *graph.Batch, read func(engine.Results)) error {
		for s := e.Stats(); widest == 0 && s.Running+s.Waiting < calls; s = e.Stats() { // the first pass waits for all
			time.Sleep(time.Millisecond)
		}
		widest = max(widest, len(b.Runs))
		return pass(b, read)
	}
	var group sync.WaitGroup
	for i := range calls {
		want := generate(t, lone, sampledRequest(i))
		group.Go(func() {
			if got := generate(t, shared, sampledRequest(i)); !reflect.DeepEqual(got, want) || got.text == "" {
				t.Errorf("call %d: got %+v, want %+v", i, got, want)
			}
		})
	}
	group.Wait()
	if widest != calls {
		t.Errorf("the widest pass had %d replies, want %d", widest, calls)
	}
}

// The replies want more pages and states than the sequence leaves them.
func TestASequenceAndRepliesShareTheCache(t *testing.T) {
	for _, arch := range []string{"llama", "gemma3", "qwen35"} {
		path, o := writeModel(t, synth.Tiny(arch), "Q8_0"), runtime.Options{Sequences: 2, Context: 96, MicroBatch: 8}
		lone, shared, tokens := openModel(t, path, o), openModel(t, path, o), randomTokens(1, 96)
		wantRows := allLogits(t, lone, tokens, len(tokens))
		var wants []answer
		for i := range 12 {
			wants = append(wants, generate(t, lone, sampledRequest(i)))
		}
		var group sync.WaitGroup
		for i, want := range wants {
			group.Go(func() {
				got := generate(t, shared, sampledRequest(i))
				if got.text != want.text || !reflect.DeepEqual(got.logprobs, want.logprobs) {
					t.Errorf("%s, call %d: got %q, want %q", arch, i, got.text, want.text)
				}
			})
		}
		for range 3 {
			must(t, sameBits(allLogits(t, shared, tokens, 5), wantRows))
		}
		group.Wait()
	}
}

func TestAReplyWaitsForASequenceToClose(t *testing.T) {
	m := openModel(t, chatModel(t), runtime.Options{})
	want, held, got := generate(t, m, sampledRequest(0)), newSequence(t, m), make(chan answer)
	go func() { got <- generate(t, m, sampledRequest(0)) }()
	for m.Engine().Stats().Waiting == 0 {
		time.Sleep(time.Millisecond)
	}
	held.Close()
	if a := <-got; a.text != want.text {
		t.Errorf("got %q, want %q", a.text, want.text)
	}
}

func TestGenerateGivesTheModelsLogprobs(t *testing.T) {
	m := openModel(t, lettersOnly(t), runtime.Options{})
	got := generate(t, m, runtime.Request{Prompt: "a cab", TopLogprobs: 3, Params: runtime.Params{Temperature: 1, MaxTokens: 5}})
	tokens := m.Tokenizer().Encode("a cab", tokenizer.Options{BOS: true})
	if want := (runtime.End{Reason: runtime.StopMaxTokens, PromptTokens: len(tokens), GeneratedTokens: 5}); got.End != want || len(got.logprobs) != 5 {
		t.Fatalf("got %+v, want 5 tokens and %+v", got, want)
	}
	for _, l := range got.logprobs {
		row, sum := allLogits(t, m, tokens, len(tokens))[len(tokens)-1], 0.0
		for _, x := range row {
			sum += math.Exp(float64(x))
		}
		want := float64(row[l.Token]) - math.Log(sum)
		if math.Abs(float64(l.Logprob)-want) > 1e-5 || len(l.Top) != 3 || row[l.Top[0].Token] != slices.Max(row) {
			t.Errorf("got %+v, want %v", l, want)
		}
		tokens = append(tokens, l.Token)
	}
}

var light = runtime.Tool{
	Name: "light", Parameters: json.RawMessage(`{"properties": {"on": {"type": "boolean"}}, "required": ["on"], "additionalProperties": false}`),
}

func TestGenerateHoldsARandomModelToASchema(t *testing.T) {
	m := openModel(t, chatModel(t), runtime.Options{Context: 1024})
	valid := func(text string) bool {
		return slices.Contains([]string{`{"on":true}`, `{"on":false}`}, strings.Join(strings.Fields(text), ""))
	}
	schema := json.RawMessage(`{"type": "object", ` + string(light.Parameters[1:]))
	if got := generate(t, m, runtime.Request{Messages: ask("Hi"), Schema: schema}); !valid(got.text) || got.Reason != runtime.StopEnd {
		t.Errorf("with a schema got %+v", got)
	}
	got := generate(t, m, runtime.Request{Messages: ask("Hi"), Tools: []runtime.Tool{light}, MustCall: true, Params: runtime.Params{MaxTokens: 200}})
	if len(got.calls) == 0 || got.calls[0].Name != "light" || !valid(string(got.calls[0].Arguments)) {
		t.Errorf("with a forced call got %+v", got)
	}
}

func TestGenerateTellsReasoningTextAndCallsApart(t *testing.T) {
	s := servertest.Start(t, servertest.Config{})
	const call = `<tool_call>{"name": "light", "arguments": {"on": true}}</tool_call>`
	r := runtime.Request{Messages: ask("It is dark."), Tools: []runtime.Tool{light}}
	s.Say("<think>Hm.</think>One moment." + call)
	first := generate(t, s.Model, r)
	if first.reasoning != "Hm." || first.text != "One moment." || first.Reason != runtime.StopToolCalls || len(first.calls) != 1 ||
		first.calls[0].Name != "light" || string(first.calls[0].Arguments) != `{"on": true}` {
		t.Fatalf("got %+v", first)
	}

	result := strings.Repeat("\x01", 100) // a token for each byte
	r.Messages = append(r.Messages, runtime.Message{Role: "assistant", Calls: first.calls},
		runtime.Message{Role: "tool", CallID: first.calls[0].ID, Content: result})
	r.Stop = []string{"!"}
	s.Say("Done! More")
	got := generate(t, s.Model, r)
	if got.text != "Done" || got.Reason != runtime.StopString || got.Stop != "!" || got.CachedTokens == 0 || got.PromptTokens < first.PromptTokens+140 {
		t.Errorf("after the result got %+v", got)
	}

	r.MaxTokens = first.GeneratedTokens - 18 // within the arguments
	s.Say("<think>Hm.</think>One moment." + call)
	if got := generate(t, s.Model, r); len(got.calls) > 0 || got.Reason != runtime.StopMaxTokens {
		t.Errorf("of a call that was cut short got %+v", got)
	}

	s.Close()
	s.Say("Still here")
	if got := generate(t, s.Model, runtime.Request{Prompt: "a"}); got.text != "Still here" {
		t.Errorf("after the server has closed got %+v", got)
	}
}

func TestGenerateRefusesABadRequest(t *testing.T) {
	m := openModel(t, chatModel(t), runtime.Options{})
	for want, r := range map[string]runtime.Request{
		"both Messages and a Prompt": {Messages: ask("a"), Prompt: "b"},
		"conversation is empty":      {Messages: []runtime.Message{}},
		"need the chat template":     {Prompt: "a", Tools: []runtime.Tool{light}},
		"are not JSON":               {Messages: ask("a"), Tools: []runtime.Tool{{Name: "f", Parameters: json.RawMessage("{")}}},
		"there are no tools":         {Messages: ask("a"), MustCall: true},
		"uniqueItems":                {Prompt: "a", Schema: json.RawMessage(`{"type": "array", "uniqueItems": true}`)},
		"negative":                   {Prompt: "a", TopLogprobs: -1},
	} {
		var last error
		for _, err := range m.Generate(t.Context(), r) {
			last = err
		}
		wantError(t, last, want)
	}
}
