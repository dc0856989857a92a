package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/crown/crown/runtime/internal/draft"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/kv"
)

// scheduler is the state that only the engine's goroutine touches.
type scheduler struct {
	cache            *kv.Cache
	running, waiting []*job // each oldest first, and all that run are older than all that wait
	counts           Stats
	ends             []int32 // the tokens that end a reply

	batch   graph.Batch
	members []*job    // of the batch
	wanted  []wanted  // for each of its rows of logits
	row     []float32 // logits that are being changed
	chunk   []int32   // a choice's tokens and guesses
	guesses int       // in the batch
	costs   draft.Costs
}

// wanted is the logits after so many of a choice's tokens.
type wanted struct {
	*job
	length  int
	guessed bool // the last of those is
}

// courtesy is the most tokens of prompts in a pass that others' next tokens wait for. A matmul is near its best by then.
const courtesy = 128

// admit starts the waiting in order, while there are pages for all that the running have still to read and a token more.
func (e *Engine) admit() {
	for len(e.waiting) > 0 && len(e.running) < e.Parallel {
		j := e.waiting[0]
		if j.text == nil {
			j.start(e)
		}
		skipped, lacking := 0, 0
		if e.Seats == 0 { // copying a checkpoint is too dear for a choice that may have to go on waiting
			skipped = j.skip()
		}
		for _, other := range append(slices.Clip(e.running), j) {
			lacking += other.text.Lacks(min(len(other.tokens)+1, e.Context))
		}
		if lacking > e.cache.Available() {
			j.text.Release()
			return
		}
		if e.credit(j, skipped); j.began.IsZero() {
			j.began = time.Now()
		}
		e.running, e.waiting = append(e.running, j), slices.Delete(e.waiting, 0, 1)
	}
}

// credit counts tokens as cached, unless the choice is only going over its old ground.
func (e *Engine) credit(j *job, skipped int) {
	fresh := min(skipped, max(len(j.text.Tokens)-j.reached, 0))
	j.cached, e.counts.Cached, j.reached = j.cached+fresh, e.counts.Cached+int64(fresh), max(j.reached, len(j.text.Tokens))
}

// preempt sends the youngest back to wait. Its full pages stay cached for as long as they can, and it reads the rest again.
func (e *Engine) preempt() {
	last := len(e.running) - 1
	e.running[last].text.Release()
	e.waiting = slices.Insert(e.waiting, 0, e.running[last])
	e.running = slices.Delete(e.running, last, last+1)
	e.counts.Preemptions++
}

// plan fills the batch, oldest first. The cache holds a whole context, so the oldest never lacks a page.
func (e *Engine) plan() {
	b := &e.batch
	b.Reset()
	clear(e.members) // which would keep ended choices alive
	clear(e.wanted)
	e.members, e.wanted, e.guesses, b.Greedy = e.members[:0], e.wanted[:0], 0, true
	generating, until := 0, e.restoreUntil()
	for _, j := range e.running {
		j.restore(until)
		if e.credit(j, j.skip()); j.unread() == 1 {
			generating++
		}
	}
	tokens, rows := e.Tokens-generating, e.Rows-generating // that are left for prompts
	if generating > 0 {
		tokens = min(tokens, courtesy)
	}
	for i := 0; i < len(e.running); i++ { //nolint:intrange // preempting shortens the list
		j := e.running[i]
		from, n := len(j.text.Tokens), j.unread()
		if n > 1 {
			if n = j.text.Reach(min(n, tokens)); j.scoring() {
				n = min(n, rows)
			}
			if n == 0 || rows == 0 {
				continue
			}
		}
		for !j.text.MakeRoom(from + n) {
			if e.preempt(); i == len(e.running) {
				return
			}
		}
		e.chunk, j.sound = append(e.chunk[:0], j.tokens[from:from+n]...), from+n
		if generating == len(e.running) && j.unread() == 1 {
			e.chunk = append(e.chunk, e.guess(j, min(e.Tokens, e.Rows)-generating-e.guesses)...)
		}
		before := len(b.Selected)
		for length := from + 1; length <= from+len(e.chunk); length++ {
			if length >= len(j.tokens) || j.scoring() && length > len(j.scores) {
				b.Selected, e.wanted = append(b.Selected, int32(len(b.Tokens)+length-from-1)), append(e.wanted, wanted{j, length, length > len(j.tokens)})
				b.Greedy = b.Greedy && j.greedy()
			}
		}
		if j.unread() > 1 {
			tokens, rows = tokens-n, rows-max(len(b.Selected)-before, 1)
		}
		j.text.Append(b, e.chunk)
		e.members, e.counts.Read = append(e.members, j), e.counts.Read+int64(max(min(from+n, len(j.Prompt))-from, 0))
		j.reached = max(j.reached, from+n)
	}
}

// step plans a pass, runs it, and tells each choice what came of it.
func (e *Engine) step() error {
	if e.plan(); len(e.members) == 0 { // all are being restored
		return nil
	}
	start := time.Now()
	err := e.Pass(&e.batch, func(results Results) {
		if width := len(e.batch.Tokens); width == len(e.wanted) {
			e.costs.Note(width, e.guesses, time.Since(start))
		}
		for row, w := range e.wanted {
			e.read(w, results, row)
		}
	})
	if errors.As(err, new(graph.PassError)) {
		for _, j := range e.members { // what the pass has written is not published, so it goes with their texts
			e.retire(j)
			e.report()
			j.reply.cancel(err)
		}
		return nil
	} else if err != nil {
		return err
	}
	e.counts.Passes++
	for _, j := range e.members {
		if j.sound < len(j.text.Tokens) {
			j.text.Truncate(j.sound)
		}
		j.text.Publish()
		if j.text.Keep(false); j.last != nil { // a client that has its answer finds its place free
			e.retire(j)
			e.report()
			j.reply.tell(*j.last)
		}
	}
	return nil
}
