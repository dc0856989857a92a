package tune

import (
	"context"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/runtime"
)

// A passer times forward passes.
type passer struct {
	dispatch.Tuning
	model    *runtime.Model
	sequence *runtime.Sequence
	decoded  int // tokens since the sequence was given its depth
}

// decodeDepth is how many tokens a CPU decodes after, so that attention has its part in the pass.
const decodeDepth = 128

// pass times one. Only a prompt goes without logits for each of its tokens.
func (p *passer) pass(ctx context.Context, tokens int) (time.Duration, error) {
	feed := func(n int) error {
		input := runtime.Input{Sequence: p.sequence, Tokens: p.Tokens(n), AllLogits: n <= abi.MaxFew}
		return p.model.Feed(ctx, []runtime.Input{input}, func(int, int, []float32) {})
	}
	deep := tokens == 1 && p.Box.Device == "cpu" && p.model.Context() >= 2*decodeDepth
	if !deep || p.decoded%decodeDepth == 0 {
		p.sequence.Truncate(0)
		p.decoded = 0
	}
	if deep && p.decoded == 0 { // what the cache holds does not change its time, so one layer does
		p.Shorten(shortLayers)
		err := feed(decodeDepth)
		p.Shorten(0)
		if err != nil {
			return 0, err
		}
	}
	if deep {
		p.decoded++
	}
	start := time.Now()
	err := feed(tokens)
	return time.Since(start), err
}

// A budget has room for few of a slowPass, and the time to record a GPU's pass is lost even in a tenth of it.
const slowPass = 2 * time.Second

// fastPass is so short that a GPU can afford the phase's full size. At less, a large tile would lose for want of workgroups.
const fastPass = 100 * time.Millisecond

// whole times a phase's pass, whose size it settles. A GPU that is slow at a prompt's first layers is spared the rest, and the
// time is an estimate.
func (t *tuner) whole(ctx context.Context, p *phase) (time.Duration, error) {
	if p.class == abi.Many && t.GPULayers > 2*shortLayers && len(t.Tables()) == 1 {
		t.Shorten(2 * shortLayers)
		took, err := t.pass(ctx, p.tokens)
		t.Shorten(0)
		if took = took * time.Duration(t.GPULayers) / (2 * shortLayers); took > slowPass || err != nil {
			return took, err
		}
	}
	took, err := t.pass(ctx, p.tokens)
	if full := p.full; err == nil && t.GPULayers > 0 && full > p.tokens && took < slowPass { // The first pass was also recorded.
		if took, err = t.pass(ctx, p.tokens); err == nil && took < fastPass {
			p.tokens = full
			took, err = t.pass(ctx, full)
		}
	}
	p.full = 0
	return took, err
}

// passes times as many as fill a window. On a GPU one more comes first, since a change has it record them afresh.
func (t *tuner) passes(ctx context.Context, tokens int) (each time.Duration, err error) {
	if t.Box.Device != "cpu" {
		if each, err = t.pass(ctx, tokens); each > slowPass/10 {
			return each, err
		}
	}
	n, total := 0, time.Duration(0)
	for ; err == nil && total < window && n < 64; n++ {
		each, err = t.pass(ctx, tokens)
		total += each
	}
	return total / time.Duration(max(n, 1)), err
}
