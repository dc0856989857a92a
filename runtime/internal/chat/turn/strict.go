package turn

import (
	"bytes"
	"math"

	"github.com/crown/crown/runtime/internal/chat/grammar"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/engine/stream"
	"github.com/crown/crown/runtime/tokenizer"
)

// constrainCalls leaves the model free until it begins a call, and from there on holds it to the tools' schemas.
func (m *Maker) constrainCalls(d draft, f form) (func() engine.Constraint, error) {
	calls, err := f.calls(d.list, f.family.most, true)
	if err != nil {
		return nil, err
	}
	if f.style == harmony {
		return m.compile(strictHarmonyRule(f, calls))
	}
	start, err := m.compile(calls)
	return func() engine.Constraint {
		return &onCall{tok: m.model.Tokenizer, parser: f.NewParser(), calls: start()}
	}, err
}

// onCall hands over to the calls' grammar after the opening marker. In a family that has none, it does so at a brace
// that begins the answer.
type onCall struct {
	tok    *tokenizer.Tokenizer
	parser *Parser // knows where the reply has got to
	calls  engine.Constraint

	calling bool
	piece   []byte
}

// appendPiece appends a token as the parser takes it.
func (c *onCall) appendPiece(dst []byte, token int32) []byte {
	if mark := c.parser.marks.tokens[token]; mark != "" {
		return append(dst, mark...)
	}
	n := len(dst)
	dst = stream.AppendPiece(dst, c.tok, token)
	for i := n; i < len(dst); i++ {
		if grammar.IsMark(dst[i]) { // a stray byte, which the engine will replace
			dst[i] = '?'
		}
	}
	return dst
}

// begins reports whether a token begins a call, and whether the grammar can go on from there.
func (c *onCall) begins(token int32) (begins, fits bool) {
	p := c.parser
	begun := bytes.TrimSpace(bytes.TrimPrefix(bytes.TrimSpace(p.raw), []byte(p.family.lead)))
	if p.inThought || p.callOpen == "" && (p.seen[Content] || p.calls > 0 || len(begun) > 0 || p.start == midway) {
		return false, true
	}
	c.piece = c.appendPiece(append(c.piece[:0], p.rest...), token)
	if p.callOpen == "" {
		begins = bytes.HasPrefix(bytes.TrimSpace(c.piece), []byte("{"))
		return begins, !begins || c.calls.Allows(token)
	}
	_, beyond, begins := bytes.Cut(c.piece, []byte(p.callOpen))
	return begins, len(beyond) == 0
}

func (c *onCall) Allows(token int32) bool {
	if c.calling {
		return c.calls.Allows(token)
	}
	_, fits := c.begins(token)
	return fits
}

func (c *onCall) Mask(logits []float32) {
	if c.calling {
		c.calls.Mask(logits)
		return
	}
	for token := range logits {
		if !c.Allows(int32(token)) {
			logits[token] = float32(math.Inf(-1))
		}
	}
}

func (c *onCall) Accept(token int32) {
	if !c.calling {
		if c.calling, _ = c.begins(token); !c.calling || c.parser.callOpen != "" {
			c.parser.push(string(c.appendPiece(nil, token)))
			return
		}
	}
	c.calls.Accept(token)
}
