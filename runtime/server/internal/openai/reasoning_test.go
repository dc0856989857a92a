package openai_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/server/servertest"
	"github.com/crown/crown/runtime/tokenizer"
)

// say has the model write markers as their tokens, unless a ^ stands within one.
func say(s *servertest.Server, script string) {
	var tokens []int32
	for part := range strings.SplitSeq(script, "^") {
		tokens = append(tokens, s.Model.Tokenizer().Encode(part, tokenizer.Options{Special: true})...)
	}
	s.SayTokens(tokens)
}

// parts returns a chat's reply as reasoning|content|finish.
func parts(t *testing.T, s *servertest.Server, script, fields string) string {
	t.Helper()
	say(s, script)
	c := both(t, s, chatPath, hello+`, "temperature": 0`+fields).Choices[0]
	return c.Message.Reasoning + "|" + c.said() + "|" + c.Finish
}

// eachStyle runs a subtest for each pair of markers and each kind of token, and gives it a way to write them for ( and ).
func eachStyle(t *testing.T, test func(t *testing.T, s *servertest.Server, marked func(string) string)) {
	for _, markers := range [][]string{{"<think>", "</think>"}, {"[THINK]", "[/THINK]"}} {
		for kind, c := range map[string]servertest.Config{
			"control": {Controls: append(markers, "<|stray|>")}, "user-defined": {Controls: []string{"<|stray|>"}, Defined: markers},
		} {
			t.Run(markers[0]+" "+kind, func(t *testing.T) {
				spelled := markers[1][:1] + "^" + markers[1][1:]
				test(t, servertest.Start(t, c), strings.NewReplacer("(", markers[0], ")", markers[1], "}", spelled).Replace)
			})
		}
	}
}

func TestReasoningIsKnownByItsTokens(t *testing.T) {
	eachStyle(t, func(t *testing.T, s *servertest.Server, marked func(string) string) {
		equal(t, "a reply", parts(t, s, marked("(a)b"), ""), "a|b|stop")
		equal(t, "a spelled end", parts(t, s, marked("(a}b)c"), ""), marked("a)b|c|stop"))
		equal(t, "another control token", parts(t, s, "a<|stray|>b", ""), "|a<|stray|>b|stop")
		say(s, marked("(a)b"))
		equal(t, "a completion", both(t, s, textPath, `"prompt": "a"`).Choices[0].said(), marked("(a)b"))
	})
}

func TestStopStringsEndOnlyTheContent(t *testing.T) {
	eachStyle(t, func(t *testing.T, s *servertest.Server, marked func(string) string) {
		for _, c := range []struct{ script, stop, want string }{
			{"(A!B)C!D", "!", "A!B|C|stop"},
			{"(\nA\n)\n\nB\nC", "\n", "A|B|stop"},
			{"(A)B", "HINK", "A|B|stop"},
			{"(A)BC", "AB", "A|BC|stop"},
			{"(A)B", ")", "A||stop"},
			{"(A)B<|stray|>C", "<|stray|>", "A|B|stop"},
			{"(A<|stray|>B)C", "<|stray|>", "A||stop"},
			{"A\n<|stray|>B", "\n<|stray|>B", "|A|stop"},
		} {
			equal(t, c.script, parts(t, s, marked(c.script), fmt.Sprintf(`, "stop": %q`, marked(c.stop))), c.want)
		}
		say(s, marked("(A!B)C!DEF"))
		equal(t, "the tokens up to the stop", whole(t, s, chatPath, hello+`, "stop": "!"`).Usage.Completion, 7)
		say(s, "A<|stray|>B")
		equal(t, "a completion", both(t, s, textPath, `"prompt": "a", "stop": "<|stray|>"`).Choices[0].said(), "A")

		say(s, marked("(A!B)C!D"))
		r := s.Post(t, "/v1/messages", "{"+hello+`, "max_tokens": 99, "stop_sequences": ["!"]}`)
		for _, want := range []string{`"thinking":"A!B"`, `"text":"C"`, `"stop_sequence":"!"`} {
			equal(t, want+" in "+r.Body, strings.Contains(r.Body, want), true)
		}
	})
}

func TestReasoningBudget(t *testing.T) {
	eachStyle(t, func(t *testing.T, s *servertest.Server, marked func(string) string) {
		long := marked("(ABC" + strings.Repeat("Z", 20))
		for fields, want := range map[string]string{`, "thinking_budget_tokens": 2`: "AB|ZZ", `, "reasoning_budget_tokens": 0`: "|"} {
			if got := parts(t, s, long, fields); !strings.HasPrefix(got, want) || !strings.HasSuffix(got, "ZZ|stop") {
				t.Errorf("%s: got %q, want %q and the rest as content", fields, got, want)
			}
		}
		equal(t, "a budget that is enough", parts(t, s, marked("(AB)C"), `, "thinking_budget_tokens": 3`), "AB|C|stop")
		equal(t, "no budget", parts(t, s, marked("(AB)C"), `, "thinking_budget_tokens": -1`), "AB|C|stop")
		if got := parts(t, s, marked("(A😀"+strings.Repeat("Z", 20)), `, "thinking_budget_tokens": 2`); !strings.HasPrefix(got, "A😀|ZZ") {
			t.Errorf("a budget that ends within a character gives %q", got)
		}

		say(s, long)
		r := s.Post(t, "/v1/messages", "{"+hello+`, "max_tokens": 99, "thinking": {"type": "enabled", "budget_tokens": 2}}`)
		equal(t, r.Body, strings.Contains(r.Body, `"thinking":"AB"`) && strings.Contains(r.Body, `"text":"ZZ`), true)
	})
}

func TestReasoningBudgetUnderASchema(t *testing.T) {
	servertest.EachFamily(t, func(t *testing.T, s *servertest.Server, f servertest.Family) {
		opening, _, thinks := strings.Cut(f.Thought, "Hm.")
		if !thinks {
			return
		}
		got := parts(t, s, opening+strings.Repeat("Z", 99), `, "reasoning_effort": "low", "thinking_budget_tokens": 20, "max_tokens": 90,
			"response_format": {"type": "json_object", "schema": {"enum": [7]}}`)
		reasoning, rest, _ := strings.Cut(got, "|")
		if n := len(reasoning); n == 0 || n > 20 || strings.Join(strings.Fields(rest), "") != "7|stop" {
			t.Errorf("got %q", got)
		}
	})
}

func TestTemplateThatDropsTheConversation(t *testing.T) {
	const turns = `"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}, {"role": "user", "content": "c"}]`
	const inParts = `{% for m in messages %}{% for p in m.content %}{% if p.type == 'text' %}({{ p.text }}){% endif %}{% endfor %}{% endfor %}`
	for _, c := range []struct {
		template, messages string
		status             int
		want               string
	}{
		{"chatml", hello, http.StatusOK, "<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\n"},
		{"mistral-v7-tekken", hello, http.StatusBadRequest, "mistral-v7-tekken"},
		{"User: {{ prompt }} Assistant:", hello, http.StatusBadRequest, "leaves the messages out"},
		{"({{ messages[-1].content }})", hello, http.StatusOK, "(hello)"},
		{"({{ messages[-1].content }})", turns, http.StatusBadRequest, "leaves earlier turns out"},
		{inParts, turns, http.StatusOK, "(a)(b)(c)"},
	} {
		s := servertest.Start(t, servertest.Config{Template: c.template, Runtime: runtime.Options{Context: 256}})
		r := s.Post(t, "/apply-template", "{"+c.messages+"}")
		got := parse[struct {
			failure
			Prompt string
		}](t, r.Body)
		if r.Status != c.status || got.Prompt != c.want && !strings.Contains(got.Error.Message, c.want) {
			t.Errorf("%s: got %d %s, want %q", c.template, r.Status, r.Body, c.want)
		}
		equal(t, "a chat's status", s.Post(t, chatPath, `{"max_tokens": 1, `+c.messages+"}").Status, c.status)
	}
}
