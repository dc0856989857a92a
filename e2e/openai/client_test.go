package openai_test

import (
	"errors"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

func question(text string) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: "smol", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(text)},
		Temperature: openai.Float(0), MaxCompletionTokens: openai.Int(40),
	}
}

// askClient asks twice, and returns the whole reply once the client's accumulator has made the same of a stream.
func askClient(t *testing.T, client openai.Client, p openai.ChatCompletionNewParams) openai.ChatCompletionChoice {
	t.Helper()
	r, err := client.Chat.Completions.New(t.Context(), p)
	must(t, err)
	p.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := client.Chat.Completions.NewStreaming(t.Context(), p)
	var joined openai.ChatCompletionAccumulator
	for stream.Next() {
		if !joined.AddChunk(stream.Current()) {
			t.Fatalf("the accumulator refuses %s", stream.Current().RawJSON())
		}
	}
	must(t, errors.Join(stream.Err(), stream.Close()))
	facts := func(r *openai.ChatCompletion) []any {
		c := r.Choices[0]
		all := []any{r.Model, r.Usage.PromptTokens, r.Usage.CompletionTokens, c.FinishReason, c.Message.Content}
		for _, call := range c.Message.ToolCalls {
			all = append(all, call.Type, call.Function.Name, call.Function.Arguments)
		}
		for _, token := range c.Logprobs.Content {
			all = append(all, token.Token, token.Logprob)
		}
		return all
	}
	equal(t, "the stream, accumulated", facts(&joined.ChatCompletion), facts(r))
	return r.Choices[0]
}

func TestOfficialClient(t *testing.T) {
	model := testenv.Model(t, runtime.DefaultModel)
	t.Setenv("CROWN_HOME", t.TempDir())
	const alias = "someone/smol"
	options := server.Options{Alias: alias, APIKeys: []string{key}, Parallel: 1, Queue: -1}
	s := servertest.Start(t, servertest.Config{Model: model, Server: options})
	client := openai.NewClient(option.WithBaseURL(s.URL+"/v1"), option.WithAPIKey(key), option.WithMaxRetries(0))
	const capital = "What is the capital of France?"

	t.Run("chat with logprobs", func(t *testing.T) {
		p := question(capital)
		p.MaxCompletionTokens, p.Logprobs, p.TopLogprobs = openai.Int(8), openai.Bool(true), openai.Int(20)
		c := askClient(t, client, p)
		var text []byte
		for _, token := range c.Logprobs.Content {
			for _, b := range token.Bytes {
				text = append(text, byte(b))
			}
			sum := 0.0
			for _, top := range token.TopLogprobs {
				sum += math.Exp(top.Logprob)
			}
			top := token.TopLogprobs
			if len(top) != 20 || top[0].Token != token.Token || top[0].Logprob != token.Logprob || sum < 0.5 || sum > 1.0001 {
				t.Errorf("the likeliest sum to %v in %s", sum, token.RawJSON())
			}
		}
		if c.Message.Content != string(text) || !strings.Contains(c.Message.Content, "Paris") {
			t.Errorf("got %q, and the bytes of %q", c.Message.Content, text)
		}
	})

	t.Run("tools", func(t *testing.T) {
		p := question("What is the weather in Paris?")
		p.Tools = parse[[]openai.ChatCompletionToolUnionParam](t, tools)
		p.ToolChoice = openai.ToolChoiceOptionFunctionToolChoice(openai.ChatCompletionNamedToolChoiceFunctionParam{Name: "weather"})
		p.ParallelToolCalls, p.Tools[0].OfFunction.Function.Strict = openai.Bool(false), openai.Bool(true)
		c := askClient(t, client, p)
		if c.FinishReason != "tool_calls" || len(c.Message.ToolCalls) != 1 || c.Message.ToolCalls[0].Function.Name != "weather" {
			t.Fatalf("got %s", c.RawJSON())
		}
		call := c.Message.ToolCalls[0]
		equal(t, "the arguments", parse[map[string]string](t, call.Function.Arguments), map[string]string{"city": "Paris"})

		p.Messages = append(p.Messages, c.Message.ToParam(), openai.ToolMessage("It is 23 degrees and sunny in Paris.", call.ID))
		p.ToolChoice = openai.ChatCompletionToolChoiceOptionUnionParam{OfAuto: openai.String("none")}
		if c = askClient(t, client, p); !strings.Contains(c.Message.Content, "23") {
			t.Errorf("the tool's result is not in %s", c.RawJSON())
		}
	})

	t.Run("schema", func(t *testing.T) {
		p := question(capital + " Answer in JSON.")
		p.ResponseFormat.OfJSONSchema = &openai.ResponseFormatJSONSchemaParam{JSONSchema: openai.ResponseFormatJSONSchemaJSONSchemaParam{
			Name: "answer", Strict: openai.Bool(true), Schema: parse[any](t, `{"type": "object",
				"properties": {"capital": {"type": "string"}}, "required": ["capital"], "additionalProperties": false}`),
		}}
		equal(t, "the reply", parse[map[string]string](t, askClient(t, client, p).Message.Content), map[string]string{"capital": "Paris"})
	})

	t.Run("completions with echo", func(t *testing.T) {
		const prompt = "The capital of France is Paris"
		r, err := client.Completions.New(t.Context(), openai.CompletionNewParams{
			Model: "smol", Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String(prompt)},
			Echo: openai.Bool(true), Logprobs: openai.Int(5), MaxTokens: openai.Int(0),
		})
		must(t, err)
		c := r.Choices[0]
		equal(t, "the text, and its tokens", []string{c.Text, strings.Join(c.Logprobs.Tokens, "")}, []string{prompt, prompt})
		equal(t, "the offsets", c.Logprobs.TextOffset, []int64{0, 3, 11, 14, 21, 24})
		// The client cannot read an array of maps that begins with null, as this one does at OpenAI too.
		top := parse[[]map[string]float64](t, c.Logprobs.JSON.TopLogprobs.Raw())
		if paris := c.Logprobs.TokenLogprobs[5]; paris < math.Log(0.1) || paris >= 0 || top[5][" Paris"] != paris {
			t.Errorf("got %s", c.Logprobs.RawJSON())
		}
	})

	t.Run("models", func(t *testing.T) {
		list, err := client.Models.List(t.Context())
		must(t, err)
		one, err := client.Models.Get(t.Context(), alias)
		must(t, err)
		equal(t, "the names", []any{len(list.Data), list.Data[0].ID, one.ID}, []any{1, alias, alias})
	})

	t.Run("errors", func(t *testing.T) {
		want := func(err error, status int, code, param string) {
			t.Helper()
			if e, ok := errors.AsType[*openai.Error](err); !ok || e.StatusCode != status || e.Code != code || e.Param != param || e.Message == "" {
				t.Errorf("got %#v, want the client's error with %d, %q and %q", err, status, code, param)
			}
		}
		p := question(capital)
		_, err := client.Chat.Completions.New(t.Context(), p, option.WithJSONSet("n", 0))
		want(err, http.StatusBadRequest, "", "n")
		_, err = client.Chat.Completions.New(t.Context(), p, option.WithAPIKey("wrong"))
		want(err, http.StatusUnauthorized, "invalid_api_key", "")
		_, err = client.Models.Get(t.Context(), "other")
		want(err, http.StatusNotFound, "model_not_found", "model")

		// One request holds the only place while the next arrives.
		running, gate, held := make(chan struct{}), make(chan struct{}), make(chan error)
		s.BeforePass(sync.OnceValue(func() error {
			close(running)
			<-gate
			return nil
		}))
		go func() {
			_, err := client.Chat.Completions.New(t.Context(), p, option.WithJSONSet("max_completion_tokens", 1))
			held <- err
		}()
		<-running
		want(client.Chat.Completions.NewStreaming(t.Context(), p).Err(), http.StatusTooManyRequests, "queue_full", "")
		close(gate)
		must(t, <-held)
	})
}
