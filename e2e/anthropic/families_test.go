package anthropic_test

import (
	"testing"

	sdk "github.com/anthropics/anthropic-sdk-go"

	"github.com/crown/crown/runtime/server/servertest"
)

func TestFamilies(t *testing.T) {
	servertest.EachFamily(t, func(t *testing.T, s *servertest.Server, f servertest.Family) {
		client, p, thought := clientOf(s), ask("Weather?"), ""
		if p.Tools, p.Thinking = weather, sdk.ThinkingConfigParamOfEnabled(1024); f.Thought != "" {
			thought = "thinking(Hm.) "
		}
		check := func(script, want string) *sdk.Message {
			t.Helper()
			s.SayMarked(f.Thought + script)
			m, err := client.Messages.New(t.Context(), p)
			must(t, err)
			if same(t, m, accumulate(t, client, p)); outline(t, m) != thought+want {
				t.Fatalf("got %s, want %s", outline(t, m), thought+want)
			}
			return m
		}
		const called = "tool_use(weather map[city:Oslo]) tool_use"
		p.ToolChoice = sdk.ToolChoiceParamOfTool("weather")
		check(f.Call, called)
		p.ToolChoice = sdk.ToolChoiceUnionParam{}
		m := check(f.Call, called)

		result := sdk.NewToolResultBlock(m.Content[len(m.Content)-1].ID, "rain", false)
		p.Messages = append(p.Messages, m.ToParam(), sdk.NewUserMessage(result))
		check(f.Answer+"It rains.", "text(It rains.) end_turn")
	})
}
