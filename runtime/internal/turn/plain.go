package turn

import (
	"slices"
	"strings"

	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/internal/engine"
)

// Plain is a turn with no tools, whose reply is one text. Reasoning stands between <think> and </think> there, in
// whatever way the model sets it apart. One that has only a Prompt leaves the reply as it is.
type Plain struct {
	Prompt []int32

	parser          *Parser // nil if the model's own text is already in that form
	inThought, said bool
}

// NewPlain takes earlier replies in the form that it gives them.
func NewPlain(t *chat.Template, messages []chat.Message) (*Plain, error) {
	h, r := studyStyle(t), chat.Request{Messages: slices.Clone(messages)}
	foreign := h.style != tags || len(h.marks.tokens) > 0
	for i := range r.Messages {
		m := &r.Messages[i]
		if thought, ok := strings.CutPrefix(m.Content, thinkOpen); ok && foreign && m.Role == "assistant" {
			thought, answer, _ := strings.Cut(thought, thinkClose)
			m.Reasoning, m.Content = strings.Trim(thought, blanks), strings.TrimLeft(answer, "\n")
		}
	}
	prompt, at, err := h.render(r, nil)
	if err != nil {
		return nil, err
	}
	p := &Plain{Prompt: prompt.Tokens()}
	if foreign || at == thinking {
		p.parser = (&Turn{form: form{start: at, style: h.style, marks: h.marks}}).NewParser()
	}
	return p, nil
}

// Marks is for the [engine.Request].
func (p *Plain) Marks() []int32 {
	if p.parser == nil {
		return nil
	}
	return p.parser.marks.ids()
}

// Take returns what an event lets be shown.
func (p *Plain) Take(e engine.Event) string {
	if p.parser == nil {
		return e.Text
	}
	var out strings.Builder
	for _, d := range p.parser.Take(e) {
		switch thought := d.Kind == Reasoning; {
		case thought && !p.inThought && p.said:
			out.WriteString("\n\n" + thinkOpen + "\n")
		case thought && !p.inThought:
			out.WriteString(thinkOpen + "\n")
		case !thought && p.inThought:
			out.WriteString(styles[tags].end)
		}
		if p.inThought != (d.Kind == Reasoning) {
			d.Text = strings.TrimLeft(d.Text, "\n")
		}
		out.WriteString(d.Text)
		p.inThought, p.said = d.Kind == Reasoning, true
	}
	if e.End != nil && p.inThought {
		out.WriteString("\n" + thinkClose)
	}
	return out.String()
}
