package runtime_test

import (
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/synth"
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
