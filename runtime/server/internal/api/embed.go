package api

import (
	"context"
	"sync/atomic"

	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/model"
)

// Embedder bounds and ends requests for embeddings, as an engine does those for text. The ones that run take turns at
// the model, a pass each.
type Embedder struct {
	model.Embedder

	embed             func(context.Context, [][]int32) ([][]float32, error)
	admitted, running chan struct{}
	read              atomic.Int64 // tokens

	life context.Context // its cause is the error of all requests from then on
	end  context.CancelCauseFunc
}

// NewEmbedder takes an engine's model and bounds.
func NewEmbedder(e *engine.Engine) *Embedder {
	b := &Embedder{
		Embedder: model.EmbedderOf(e.Meta), embed: e.Embed,
		admitted: make(chan struct{}, e.Parallel+e.Queue), running: make(chan struct{}, e.Parallel),
	}
	b.life, b.end = context.WithCancelCause(context.Background())
	return b
}

// Embed returns a vector for each text. The caller must have checked the texts, since any error of the model's passes
// for a failure of its device, and ends the embedder.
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
	if err != nil && ctx.Err() == nil {
		b.end(err)
	}
	if ended := b.Err(); ended != nil {
		return nil, ended
	}
	return vectors, err
}

func (b *Embedder) run(ctx context.Context, texts [][]int32) ([][]float32, error) {
	select {
	case b.running <- struct{}{}:
		defer func() { <-b.running }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	vectors, err := b.embed(ctx, texts)
	for _, text := range texts[:len(vectors)] {
		b.read.Add(int64(len(text)))
	}
	return vectors, err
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
	running := len(b.running)
	return engine.Stats{Running: running, Waiting: max(len(b.admitted)-running, 0), Read: b.read.Load()}
}

// Err returns what has ended the embedder, such as a lost device, or nil.
func (b *Embedder) Err() error { return context.Cause(b.life) }

// Close fails all requests after the present pass.
func (b *Embedder) Close() { b.end(engine.ErrClosed) }
