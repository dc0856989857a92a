package turn

import (
	"context"

	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/tokenizer"
)

// Prepare sets a job's prompt, and all that shapes and ends its reply, whose events then have their deltas. The turn's
// parser takes over the job's stop strings, since only it knows the reasoning from the answer. Errors are as for [Maker.Make].
func (m *Maker) Prepare(ctx context.Context, job *engine.Request, r Request) error {
	r.Stop = job.Stop
	t, err := m.Make(ctx, r)
	if err != nil {
		return err
	}
	job.Prompt, job.Constraint, job.Marks, job.Stop = t.Prompt, t.Constraint, t.Marks, nil
	job.Follower = func() engine.Follower { return &follower{parser: t.NewParser(), budget: t.budget} }
	return nil
}

// A budget bounds a reply's reasoning.
type budget struct {
	tokens  int
	closing []int32 // ends the reasoning once they are spent; nil for no bound
}

func newBudget(tokens *int, tok *tokenizer.Tokenizer, f form) budget {
	if tokens == nil {
		return budget{}
	}
	closing := styles[f.style].end
	if f.family == nil { // a call would need another header
		closing += styles[f.style].answer
	}
	return budget{tokens: *tokens, closing: tok.Encode(closing, tokenizer.Options{Special: true})}
}

// A follower parses a choice inside the engine. So the reply ends at the token that completes a stop string,
// and the reasoning at the one that spends the budget, however slow the client is.
type follower struct {
	parser  *Parser
	budget  budget  // what is left
	pending []int32 // the rest of the budget's closing, once that has begun
}

func (f *follower) Follow(e engine.Event) (deltas []Delta, stop string) {
	if f.parser.inThought {
		f.budget.tokens--
	}
	if len(f.pending) > 0 && f.pending[0] == e.Token {
		f.pending = f.pending[1:]
	} else {
		f.pending = nil
	}
	deltas = f.parser.Take(e)
	return deltas, f.parser.stopper.matched
}

func (f *follower) Forced() int32 {
	if len(f.pending) == 0 && f.parser.inThought && f.budget.tokens <= 0 {
		f.pending = f.budget.closing
	}
	if len(f.pending) == 0 {
		return engine.NoToken
	}
	return f.pending[0]
}
