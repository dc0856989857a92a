package engine

import (
	"time"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/engine/draft"
)

// A pass that has no prompt to read is bound by memory, so it can take some guessed tokens for little more. Their rows of
// logits are then read in order, for as long as each guess is the token that the row before has given.

// guess returns the tokens that are to follow a generating choice's last in the batch, up to room of them.
func (e *Engine) guess(j *job, room int) []int32 {
	if e.Drafter == nil || j.generated == 0 || !e.costs.Known() {
		return nil
	}
	if j.pacer == nil {
		j.pacer = &draft.Pacer{Drafter: e.Drafter(), Now: time.Now}
	}
	most := min(e.MaxDraft, room, e.Context-len(j.tokens))
	if j.MaxTokens != Unlimited {
		most = min(most, j.MaxTokens-j.generated-1)
	}
	// A checkpoint is made where a pass ends on a page's edge. And no guess may take a page that another choice needs.
	if e.States > 0 || e.cache.Available() < 3*len(e.running) {
		most = min(most, -len(j.tokens)&(kernels.Page-1))
	}
	width := len(e.running) + e.guesses
	guesses := j.pacer.Draft(j.tokens, most, func(n int, odds float64) time.Duration {
		more := float64(e.costs.Of(width+n) - e.costs.Of(width))
		if e.Recurrent { // which after a wrong guess reads the right ones again, with no guesses
			more *= 2 - odds
		}
		return e.costs.Of(width)/time.Duration(len(e.running)) + time.Duration(more)
	})
	if len(guesses) == 0 || !j.text.MakeRoom(len(j.tokens)+len(guesses)) {
		return nil
	}
	if e.Recurrent {
		j.text.Mark()
	}
	e.guesses, j.drafted, e.counts.Drafted = e.guesses+len(guesses), j.drafted+len(guesses), e.counts.Drafted+int64(len(guesses))
	return guesses
}

// bears reports whether a row of logits is for the choice's present text, and counts the guess that has made it so.
func (e *Engine) bears(w wanted) bool {
	j := w.job
	if w.length != len(j.tokens) || j.last != nil || j.text.Tokens[w.length-1] != j.tokens[w.length-1] {
		return false
	}
	if w.guessed {
		j.accepted++
		e.counts.Accepted++
	}
	j.sound = w.length
	return true
}
