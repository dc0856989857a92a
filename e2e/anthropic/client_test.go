package anthropic_test

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server"
	"github.com/crown/crown/runtime/server/servertest"
)

func TestOfficialClient(t *testing.T) {
	model := testenv.Model(t, runtime.DefaultModel)
	t.Setenv("CROWN_HOME", t.TempDir())
	s := servertest.Start(t, servertest.Config{Model: model, Server: server.Options{APIKeys: []string{key}, Parallel: 1, Queue: -1}})
	client := clientOf(s)
	both := func(t *testing.T, p sdk.MessageNewParams) *sdk.Message {
		t.Helper()
		m, err := client.Messages.New(t.Context(), p)
		must(t, err)
		if same(t, m, accumulate(t, client, p)); len(m.Content) == 0 {
			t.Fatalf("got %s", m.RawJSON())
		}
		if n := count(t, client, p); n != m.Usage.InputTokens+m.Usage.CacheReadInputTokens {
			t.Errorf("count_tokens gives %d, and the reply %s", n, m.Usage.RawJSON())
		}
		return m
	}
	const question = "What is the capital of France?"

	t.Run("chat", func(t *testing.T) {
		if m := both(t, ask(question)); !strings.Contains(m.Content[0].Text, "Paris") || m.StopReason != sdk.StopReasonEndTurn {
			t.Errorf("got %s", outline(t, m))
		}
	})
	t.Run("prefill", func(t *testing.T) {
		p := ask(question)
		p.MaxTokens, p.Messages = 1, append(p.Messages, sdk.NewAssistantMessage(sdk.NewTextBlock("The capital of Italy is")))
		if got := outline(t, both(t, p)); got != "text( Rome) max_tokens" {
			t.Errorf("got %s", got)
		}
	})
	t.Run("tool", func(t *testing.T) {
		p := ask("What is the weather in Paris?")
		strict := *weather[0].OfTool
		strict.Strict = sdk.Bool(true)
		p.Tools = []sdk.ToolUnionParam{{OfTool: &strict}}
		p.ToolChoice.OfTool = &sdk.ToolChoiceToolParam{Name: "weather", DisableParallelToolUse: sdk.Bool(true)}
		m := both(t, p)
		if got := outline(t, m); got != "tool_use(weather map[city:Paris]) tool_use" {
			t.Fatalf("got %s", got)
		}
		result := sdk.NewToolResultBlock(m.Content[0].ID, "It is 17 degrees in Paris.", false)
		p.Messages = append(p.Messages, m.ToParam(), sdk.NewUserMessage(result))
		p.MaxTokens, p.ToolChoice = 24, sdk.ToolChoiceUnionParam{OfNone: &sdk.ToolChoiceNoneParam{}}
		if m = both(t, p); !strings.Contains(m.Content[0].Text, "17") {
			t.Errorf("after the result, got %s", outline(t, m))
		}
	})
	t.Run("schema", func(t *testing.T) {
		p := ask(question + " Answer in JSON.")
		p.OutputConfig.Format.Schema = parse[map[string]any](t,
			`{"type":"object","properties":{"capital":{"type":"string"}},"required":["capital"],"additionalProperties":false}`)
		m := both(t, p)
		got := parse[map[string]string](t, m.Content[0].Text)
		if len(got) != 1 || got["capital"] != "Paris" || m.StopReason != sdk.StopReasonEndTurn {
			t.Errorf("got %s", outline(t, m))
		}
	})
	t.Run("errors", func(t *testing.T) {
		refused := func(p sdk.MessageNewParams, status int, kind string, options ...option.RequestOption) {
			t.Helper()
			_, err := client.Messages.New(t.Context(), p, options...)
			wantError(t, err, status, kind)
			wantError(t, client.Messages.NewStreaming(t.Context(), p, options...).Err(), status, kind)
		}
		p := ask(question)
		p.MaxTokens = 1
		refused(p, http.StatusBadRequest, "invalid_request_error", option.WithJSONDel("max_tokens"))
		refused(p, http.StatusUnauthorized, "authentication_error", option.WithAPIKey("wrong"))
		// Otherwise the client may still be writing when the server hangs up, and tell of that.
		refused(ask(strings.Repeat("a", maxBody)), http.StatusRequestEntityTooLarge, "request_too_large",
			option.WithHeader("Expect", "100-continue"))
		_, err := client.Messages.Batches.List(t.Context(), sdk.MessageBatchListParams{})
		wantError(t, err, http.StatusNotFound, "not_found_error")

		running, resume, first := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		s.BeforePass(sync.OnceValue(func() error {
			close(running)
			<-resume
			return nil
		}))
		go func() {
			_, err := client.Messages.New(t.Context(), p)
			first <- err
		}()
		select {
		case <-running:
			refused(p, http.StatusTooManyRequests, "rate_limit_error")
			close(resume)
			must(t, <-first)
		case err := <-first:
			close(resume)
			t.Fatalf("the first request did not wait: %v", err)
		}
	})
}
