package turn

import (
	"crypto/rand"
	"errors"
	"strings"

	"github.com/crown/crown/runtime/internal/chat"
)

// render returns the prompt for a request whose messages have been adapted, and says where the reply starts.
func (tr *traits) render(r chat.Request, prefill *chat.Message) (chat.Prompt, start, error) {
	r.Messages, r.AddGenerationPrompt = tr.inParts(r.Messages), true
	p, err := tr.Prompt(r)
	if err != nil {
		return p, fresh, err
	}
	at, s := fresh, styles[tr.style]
	switch text := strings.TrimRight(p.Text(), blanks); {
	case strings.HasSuffix(text, s.begin):
		at = thinking
	case strings.HasSuffix(text, s.close):
		at = answering
	case tr.style == channel && strings.HasSuffix(text, gemmaTurnEnd):
		// Gemma 4's template ends the turn after a message with both text and calls, and then opens no other.
		p = p.AddMarkup(gemmaTurn)
	case tr.style == harmony && isOff(r.Kwargs["enable_thinking"]): // it has no switch, so the reasoning is made empty
		p, at = p.AddMarkup(s.begin+s.end), answering
	}
	if prefill == nil || prefill.Content == "" && (prefill.Reasoning == "" || !tr.thinks || at == answering) {
		return p, at, nil
	}

	if prefill.Content == "" { // the reasoning goes on
		if at == fresh {
			p = p.AddMarkup(s.begin + s.lead)
		}
		return p.Add(prefill.Reasoning), thinking, nil
	}
	if thought, ok := strings.CutPrefix(prefill.Content, s.open); ok && s.breaks == nil && at != answering { // spelled out by the client
		if at == fresh {
			p = p.AddMarkup(s.open)
		} else {
			thought = strings.TrimPrefix(thought, "\n")
		}
		thought, answer, closed := strings.Cut(thought, s.close)
		switch p = p.Add(thought); {
		case !closed:
			return p, thinking, nil
		case strings.Trim(answer, blanks) == "":
			at = answering
		default:
			at = midway
		}
		return p.AddMarkup(s.close).Add(answer), at, nil
	}
	if tr.style != tags { // these templates leave out the reasoning of a message that calls nothing
		if at == fresh && prefill.Reasoning != "" {
			p, at = p.AddMarkup(s.begin+s.lead), thinking
		}
		if at == thinking {
			p = p.Add(prefill.Reasoning).AddMarkup(s.end)
		}
		return p.AddMarkup(s.answer).Add(prefill.Content), midway, nil
	}

	// The template knows what goes between the generation prompt and the text. It is given a stand-in for that, which
	// can be found again however it trims. Some write the earlier messages otherwise once one follows; not those.
	standIn := chat.Message{Role: prefill.Role, Name: prefill.Name, Reasoning: prefill.Reasoning, Content: rand.Text()}
	r.Messages, r.AddGenerationPrompt = tr.inParts(append(r.Messages, standIn)), false
	whole, err := tr.Prompt(r)
	if ahead, found := whole.Before(standIn.Content); err == nil && found && len(ahead.Text()) > len(p.Text()) &&
		strings.HasPrefix(ahead.Text(), p.Text()) {
		p = ahead
	} else if at == thinking {
		p = p.Add(prefill.Reasoning).AddMarkup(s.end)
	}
	return p.Add(prefill.Content), midway, nil
}

// splitPrefill takes the message that the reply goes on from off the end.
func (r Request) splitPrefill() ([]chat.Message, *chat.Message, error) {
	if !r.Continue {
		return r.Messages, nil, nil
	}
	n := len(r.Messages) - 1
	switch last := &r.Messages[n]; {
	case last.Role != "assistant" || n == 0:
		return nil, nil, errors.New("only an assistant's message, with another before it, can be continued")
	case len(last.ToolCalls) > 0:
		return nil, nil, errors.New("a message with tool calls cannot be continued; send their results after it")
	default:
		return r.Messages[:n], last, nil
	}
}
