package turn

import (
	"maps"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/internal/chat"
	"github.com/crown/crown/runtime/internal/chat/grammar"
	"github.com/crown/crown/runtime/tokenizer"
)

// marks are a model's markers that are known by their tokens. To the parser and in a grammar each is a byte that UTF-8
// never has, so its spelling by ordinary tokens is only text. Any other marker is found by its spelling.
type marks struct {
	tokens    map[int32]string // what each stands for
	spellings []string         // by their bytes, from [grammar.FirstMark]
}

// add takes those of the markers that find has a token for. With asText, one stands for its spelling.
func (m *marks) add(find func(string) (int32, bool), asText bool, markers ...string) {
	for _, marker := range markers {
		switch id, found := find(marker); {
		case !found:
		case asText:
			m.tokens[id] = marker
		default: // no style and family together have more than the eight that there are
			m.tokens[id], m.spellings = markAt(len(m.spellings)), append(m.spellings, marker)
		}
	}
}

// tokenOf returns the one token that a model has for a marker: a control token, or one that any text that spells the
// marker yields, whatever stands next to it.
func tokenOf(t *chat.Template, marker string) (id int32, found bool) {
	if id, found = t.Marker(marker); found {
		return id, true
	}
	tok := t.Tokenizer()
	for _, id := range tok.Encode("<"+marker+">", tokenizer.Options{}) {
		if tok.Spelling(id) == marker {
			return id, true
		}
	}
	return 0, false
}

func markAt(i int) string { return string([]byte{grammar.FirstMark + byte(i)}) }

func (m marks) ids() []int32 { return slices.Sorted(maps.Keys(m.tokens)) }

// wire puts marks in place of their spellings. It is for our own markup, never for a caller's or a model's text.
func (m marks) wire(markup string) string {
	for i, spelling := range m.spellings {
		markup = strings.ReplaceAll(markup, spelling, markAt(i))
	}
	return markup
}

func (m marks) wires(markers ...string) (all []string) {
	for _, marker := range markers {
		all = append(all, m.wire(marker))
	}
	return all
}

// spell shows the marks that turned out to have no meaning where they stood, which may be in a JSON string.
func (m marks) spell(text string, inJSON bool) string {
	for i, spelling := range m.spellings {
		if mark := markAt(i); strings.Contains(text, mark) {
			if inJSON {
				spelling = grammar.Escape(spelling)
			}
			text = strings.ReplaceAll(text, mark, spelling)
		}
	}
	return text
}
