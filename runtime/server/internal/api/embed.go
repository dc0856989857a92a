package api

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
)

// Embedder bounds and ends requests for embeddings, as an engine does those for text. All of them take turns at the
// model, a pass each.
type Embedder struct {
	arch.Embedder

	embed         func(context.Context, [][]int32) ([][]float32, error)
	tokens        int // in a pass
	admitted      chan struct{}
	running, long chan struct{} // turns: for a pass of texts, and for one text that takes several
	read          atomic.Int64  // tokens

	life context.Context // its cause is the error of all requests from then on
	end  context.CancelCauseFunc
}

// NewEmbedder takes an engine's model and bounds.
func NewEmbedder(e *engine.Client) *Embedder {
	b := &Embedder{
		Embedder: arch.EmbedderOf(e.Meta), embed: e.Embed, tokens: e.Tokens(),
		admitted: make(chan struct{}, e.Parallel+e.Queue), running: make(chan struct{}, e.Parallel), long: make(chan struct{}, e.Parallel),
	}
	b.life, b.end = context.WithCancelCause(context.Background())
	return b
}

// Embed returns a vector for each text. The caller must have checked the texts, since any error of the model's but a
// [graph.PassError] passes for a failure of its device, and ends the embedder.
func (b *Embedder) Embed(ctx context.Context, texts [][]int32) ([][]float32, error) {
	if err := b.Err(); err != nil {
		return nil, err
	}
	select {
	case b.admitted <- struct{}{}:
		defer func() { <-b.admitted }()
	default:
		return nil, engine.ErrBusy
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(b.life, cancel)()
	vectors, err := b.run(ctx, texts)
	if err != nil && ctx.Err() == nil && !errors.As(err, new(graph.PassError)) {
		b.end(err)
	}
	if ended := b.Err(); ended != nil {
		return nil, ended
	}
	return vectors, err
}

func (b *Embedder) run(ctx context.Context, texts [][]int32) (vectors [][]float32, _ error) {
	for len(texts) > 0 {
		n, tokens, turns := 1, len(texts[0]), b.running
		for ; n < len(texts) && tokens+len(texts[n]) <= b.tokens; n++ {
			tokens += len(texts[n])
		}
		if tokens > b.tokens {
			turns = b.long
		}
		more, err := b.takeTurn(ctx, turns, texts[:n])
		if err != nil {
			return nil, err
		}
		b.read.Add(int64(tokens))
		vectors, texts = append(vectors, more...), texts[n:]
	}
	return vectors, nil
}

func (b *Embedder) takeTurn(ctx context.Context, turns chan struct{}, texts [][]int32) ([][]float32, error) {
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
		return b.embed(ctx, texts)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Shorten keeps the first n dimensions of an embedding, and gives them length 1 if the whole had.
func (b *Embedder) Shorten(vector []float32, n int) []float32 {
	kept := make([]float64, n)
	for i := range kept {
		kept[i] = float64(vector[i])
	}
	return b.Finish(kept)
}

// Stats counts a request as one choice.
func (b *Embedder) Stats() engine.Stats {
	running := len(b.running) + len(b.long)
	return engine.Stats{Running: running, Waiting: max(len(b.admitted)-running, 0), Prefilled: b.read.Load()}
}

// Err returns what has ended the embedder, such as a lost device, or nil.
func (b *Embedder) Err() error { return context.Cause(b.life) }

// Close fails all requests after the present pass.
func (b *Embedder) Close() { b.end(engine.ErrClosed) }
