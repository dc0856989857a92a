package turn

import (
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/tokenizer"
)

// Fill sets a request's prompt, and all that shapes and ends its reply. The turn's parser applies the stop strings,
// since only it knows the reasoning from the answer.
func (t *Turn) Fill(r *engine.Request) {
	r.Prompt, r.Constraint, r.Marks, r.Stop = t.Prompt, t.Constraint, t.Marks, nil
	if len(t.stops.texts) > 0 || t.budget.closing != nil {
		r.Follower = func() engine.Follower { return &follower{parser: t.NewParser(), budget: t.budget} }
	}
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

// A follower parses a choice inside the engine, exactly as its client's parser will later. So the reply ends at the
// token that completes a stop string, and the reasoning at the one that spends the budget, however slow the client is.
type follower struct {
	parser  *Parser
	budget  budget  // what is left
	pending []int32 // the rest of the budget's closing, once that has begun
}

func (f *follower) Follow(e engine.Event) (stop string) {
	if f.parser.inThought {
		f.budget.tokens--
	}
	if len(f.pending) > 0 && f.pending[0] == e.Token {
		f.pending = f.pending[1:]
	} else {
		f.pending = nil
	}
	f.parser.Take(e)
	return f.parser.stopper.matched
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
