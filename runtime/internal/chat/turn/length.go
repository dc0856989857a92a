package turn

import (
	"strings"

	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/internal/engine"
)

// CheckLength refuses a text that is far too long, at a small part of what tokenizing it would cost. The error is an
// [engine.TooLongError]. A text that fits the context always passes, and so may one that does not.
func (m *Maker) CheckLength(text string) error {
	if len(text) <= m.model.Context {
		return nil
	}
	return m.checkCount(m.model.Tokenizer.LeastTokens(text))
}

// checkMessages spares the template a conversation that cannot fit. A template may trim a text, and may take the
// reasoning out of an assistant's.
func (m *Maker) checkMessages(messages []chat.Message) error {
	least := 0
	for _, message := range messages {
		if message.Role != "assistant" {
			least += m.model.Tokenizer.LeastTokens(strings.TrimSpace(message.Content))
		}
	}
	return m.checkCount(least)
}

func (m *Maker) checkCount(leastTokens int) error {
	if leastTokens > m.model.Context {
		return engine.TooLongError{Prompt: leastTokens, Context: m.model.Context, AtLeast: true}
	}
	return nil
}
