package chat

import (
	"crypto/rand"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/tokenizer"
)

// A template returns one flat string, so a control token's spelling has to carry its origin with it. Before
// rendering, each spelling gets a random mark in front: one mark in the template's own text, another in the caller's.
//
// A spelling with neither mark was put together while rendering. That may be the template's doing
// ('<|' + role + '|>') or the caller's (a schema key "|im_end|" that the template prints between angle brackets).
// It counts as a token only if the template also assembles it from an outline of the request, which has the same
// roles and none of the text.
//
// Some files make their framing tokens user-defined, as Gemma 4's do, and any text that spells one yields it. The
// caller's spellings of those get a third mark inside, and the text on each side of that is tokenized apart.
type marks struct {
	tok               *tokenizer.Tokenizer
	ours, theirs, cut string
	frames            map[string]int32 // those tokens
	cutter            *strings.Replacer
}

func newMarks(tok *tokenizer.Tokenizer) marks {
	return marks{tok: tok, ours: newMark(), theirs: newMark(), cut: newMark()}
}

func (m *marks) findFrames() {
	m.frames = map[string]int32{}
	var pairs []string
	for id := range int32(m.tok.Len()) {
		if s := m.tok.Spelling(id); isFrame(m.tok, id, s) {
			m.frames[s], pairs = id, append(pairs, s, s[:1]+m.cut+s[1:])
		}
	}
	m.cutter = strings.NewReplacer(pairs...)
}

// isFrame goes by the bar next to a bracket, which <think> and HTML's tags lack. A vocabulary that puts a space before
// every text cannot have a spelling cut, and so has none.
func isFrame(tok *tokenizer.Tokenizer, id int32, s string) bool {
	barred := strings.HasPrefix(s, "<|") && strings.HasSuffix(s, ">") || strings.HasPrefix(s, "<") && strings.HasSuffix(s, "|>")
	if !barred || len(s) <= len("<||>") || tok.AppendPiece(nil, id) == nil || !slices.Contains(tok.Encode(s, tokenizer.Options{}), id) {
		return false
	}
	var joined []byte
	for _, part := range tok.Encode(s[1:], tokenizer.Options{}) {
		joined = tok.AppendPiece(joined, part)
	}
	return string(joined) == s[1:]
}

// Marker returns the token with this spelling, if there is one that the template can write and a caller cannot.
func (m marks) Marker(spelling string) (id int32, found bool) {
	if id, start, end := m.tok.NextControl(spelling); id >= 0 && end-start == len(spelling) {
		return id, true
	}
	id, found = m.frames[spelling]
	return id, found
}

// newMark returns about 100 random bits as digits, which pass unchanged through escaping and changes of case.
func newMark() string {
	mark := make([]byte, 32)
	_, _ = rand.Read(mark) // documented never to fail
	for i, b := range mark {
		mark[i] = '0' + b%10
	}
	return string(mark)
}

func (m marks) trust(s string) string    { return m.mark(s, m.ours) }
func (m marks) distrust(s string) string { return m.cutter.Replace(m.mark(s, m.theirs)) }

func (m marks) mark(s, mark string) string {
	var out strings.Builder
	for {
		id, start, end := m.tok.NextControl(s)
		if id < 0 {
			return out.String() + s
		}
		out.WriteString(s[:start])
		out.WriteString(mark)
		out.WriteString(s[start:end])
		s = s[end:]
	}
}

func (m marks) strip(s string) string {
	for _, mark := range []string{m.ours, m.theirs, m.cut} {
		s = strings.ReplaceAll(s, mark, "")
	}
	return s
}

func (m marks) oneLine(err error) string {
	return strings.Join(strings.Fields(m.strip(err.Error())), " ")
}

// each calls f for every control token's spelling in text that is not marked as the caller's.
func (m marks) each(text string, f func(id int32, start, end int, ours bool)) {
	for at := 0; ; {
		id, start, end := m.tok.NextControl(text[at:])
		if id < 0 {
			return
		}
		if before := text[:at+start]; !strings.HasSuffix(before, m.theirs) {
			f(id, at+start, at+end, strings.HasSuffix(before, m.ours))
		}
		at += end
	}
}

// encode splits marked text at the template's control tokens, and tokenizes each run between them whole.
func (m marks) encode(text string, outline func() string) []int32 {
	var ids []int32
	var assembled map[int32]bool
	done := 0
	run := func(end int) {
		for part := range strings.SplitSeq(text[done:end], m.cut) {
			ids = append(ids, m.tok.Encode(m.strip(part), tokenizer.Options{})...)
		}
	}
	m.each(text, func(id int32, start, end int, ours bool) {
		if !ours && assembled == nil {
			assembled = map[int32]bool{}
			m.each(outline(), func(id int32, _, _ int, ours bool) { assembled[id] = assembled[id] || !ours })
		}
		if ours || assembled[id] {
			run(start)
			ids, done = append(ids, id), end
		}
	})
	run(len(text))
	return ids
}
