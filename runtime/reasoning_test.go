package runtime_test

import (
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// The template opens the reasoning, so whatever the random model says is within it.
func TestChatShowsReasoningBetweenTags(t *testing.T) {
	path := writeModel(t, synth.Tiny("llama"), "Q4_0", func(f *gguf.File) {
		f.Meta["tokenizer.chat_template"] = tinyTemplate + "<|turn>model\n<|channel>thought\n"
	})
	m, reply := openModel(t, path, runtime.Options{}), ""
	for piece, err := range m.Chat(t.Context(), []runtime.Message{{Role: "user", Content: "Hi"}}, runtime.Params{MaxTokens: 8}) {
		must(t, err)
		reply += piece
	}
	if !strings.HasPrefix(reply, "<think>\n") || !strings.HasSuffix(reply, "\n</think>") {
		t.Errorf("got %q", reply)
	}
}

// The template opens the reasoning, and the model never closes it.
func TestChatDoesNotStopInItsReasoning(t *testing.T) {
	m := openModel(t, lettersOnly(t, func(f *gguf.File) { f.Meta["tokenizer.chat_template"] = tinyTemplate + "[THINK]" }), runtime.Options{})
	want, err := collect(m.Chat(t.Context(), ask("Hi"), runtime.Params{MaxTokens: 8}))
	must(t, err)
	thought, opened := strings.CutPrefix(want, "<think>\n")
	if !opened {
		t.Fatalf("got %q, want reasoning", want)
	}
	got, err := collect(m.Chat(t.Context(), ask("Hi"), runtime.Params{MaxTokens: 8, Stop: []string{thought[1:3]}}))
	if got != want || err != nil {
		t.Errorf("with the stop %q got %q and %v, want %q", thought[1:3], got, err, want)
	}
}

func TestChatRefusesATemplateThatIsAnUnknownName(t *testing.T) {
	path := writeModel(t, synth.Tiny("llama"), "Q4_0", func(f *gguf.File) { f.Meta["tokenizer.chat_template"] = "vicuna" })
	_, err := collect(openModel(t, path, runtime.Options{}).Chat(t.Context(), ask("Hi"), runtime.Params{MaxTokens: 1}))
	if err == nil || !strings.Contains(err.Error(), `"vicuna"`) {
		t.Errorf("got %v, want an error that names the template", err)
	}
}
