package turn

import (
	"context"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/internal/engine"
)

// Plain is a turn with no tools, whose reply is one text. Reasoning stands between <think> and </think> there, in
// whatever way the model sets it apart.
type Plain struct {
	*Turn

	parser          *Parser
	inThought, said bool
	tail            string // the last bytes of the reasoning, too few to be its end marker
}

// NewPlain takes earlier replies in the form that it gives them. It refuses a prompt that is far over maxTokens.
func NewPlain(ctx context.Context, t *chat.Template, maxTokens int, messages []chat.Message, stop []string) (*Plain, error) {
	if err := chat.Check(messages); err != nil {
		return nil, err
	}
	tr := studyChat(t)
	_, controlled := t.Marker(thinkClose)
	messages = slices.Clone(messages)
	for i := range messages {
		m := &messages[i]
		if thought, ok := strings.CutPrefix(m.Content, thinkOpen); ok && (tr.style != tags || controlled) && m.Role == "assistant" {
			thought, answer, _ := strings.Cut(thought, thinkClose)
			m.Reasoning, m.Content = strings.Trim(thought, blanks), strings.TrimLeft(answer, "\n")
		}
	}
	messages, err := tr.adapt(messages, nil)
	if err != nil {
		return nil, err
	}
	prompt, at, err := tr.render(chat.Request{Messages: messages}, nil)
	if err != nil {
		return nil, err
	}
	if err := CheckLength(t.Tokenizer(), maxTokens, prompt.Text()); err != nil {
		return nil, err
	}
	turn := &Turn{Marks: tr.marks.ids(), form: form{start: at, style: tr.style, marks: tr.marks}, stops: tr.stopsOf(stop)}
	if turn.Prompt, err = prompt.Encode(ctx); err != nil {
		return nil, err
	}
	return &Plain{Turn: turn, parser: turn.NewParser()}, nil
}

// Take returns what an event lets be shown.
func (p *Plain) Take(e engine.Event) string {
	var out strings.Builder
	for _, d := range p.parser.Take(e) {
		thought := d.Kind == Reasoning
		switch {
		case thought && !p.inThought && p.said:
			out.WriteString("\n\n" + thinkOpen + "\n")
		case thought && !p.inThought:
			out.WriteString(thinkOpen + "\n")
		case !thought && p.inThought:
			out.WriteString(styles[tags].end)
		}
		if p.inThought != thought {
			d.Text, p.tail = strings.TrimLeft(d.Text, "\n"), ""
		}
		if thought {
			d.Text = p.escape(d.Text)
		}
		out.WriteString(d.Text)
		p.inThought, p.said = thought, true
	}
	if e.End != nil && p.inThought {
		out.WriteString("\n" + thinkClose)
	}
	return out.String()
}

// escape keeps more reasoning from spelling its end. Only the marker's last byte changes, so nothing is held back.
func (p *Plain) escape(text string) string {
	joined := strings.ReplaceAll(p.tail+text, thinkClose, `</think\>`)
	text = joined[len(p.tail):]
	p.tail = joined[max(len(joined)-len(thinkClose)+1, 0):]
	return text
}
