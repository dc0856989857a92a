package runtime

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/kv"
	"github.com/crown/crown/runtime/internal/model"
	"github.com/crown/crown/runtime/tokenizer"
)

var errEmbeds = errors.New("the model makes embeddings, not text")

// Embed returns a vector of length 1 for each text, pooled as the model's file says. It is for a model that makes
// embeddings, and such a model does nothing else. A text that is longer than the context is an error.
func (m *Model) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	tokens := make([][]int32, len(texts))
	for i, text := range texts {
		tokens[i] = m.tokenizer.Encode(text, tokenizer.Options{BOS: true})
	}
	return m.embed(ctx, tokens)
}

func (m *Model) embed(ctx context.Context, texts [][]int32) ([][]float32, error) {
	if m.pooling == model.NoPooling {
		return nil, fmt.Errorf("%s makes text, not embeddings", m.alias)
	}
	for i, tokens := range texts {
		if len(tokens) == 0 || len(tokens) > m.Context() {
			return nil, fmt.Errorf("text %d has %d tokens, and the model takes 1 to %d", i+1, len(tokens), m.Context())
		}
		if err := m.checkTokens(tokens); err != nil {
			return nil, err
		}
	}
	vectors := make([][]float32, 0, len(texts))
	for len(vectors) < len(texts) {
		select {
		case m.embedding <- struct{}{}:
		case <-m.closed:
			return nil, errClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		more, err := m.embedSome(ctx, texts[len(vectors):])
		if <-m.embedding; err != nil {
			return nil, err
		}
		vectors = append(vectors, more...)
	}
	return vectors, nil
}

// embedSome takes as many texts as fit one pass, or else the first alone.
func (m *Model) embedSome(ctx context.Context, texts [][]int32) (vectors [][]float32, _ error) {
	var inputs []Input
	var sums [][]float64
	tokens, pages, l := 0, 0, m.placement.Layout
	pool := kv.NewPool(l, m.copySeat)
	for i, text := range texts {
		tokens, pages = tokens+len(text), pages+graph.PagesFor(len(text))
		if i > 0 && (tokens > m.microBatch || pages > l.Pages || i == l.Seats) {
			break
		}
		s := &Sequence{model: m, cache: pool.NewSequence(len(text))}
		inputs, sums = append(inputs, Input{s, text, m.pooling != model.Last}), append(sums, nil)
	}
	err := m.Feed(ctx, inputs, func(input, token int, row []float32) {
		if sums[input] == nil {
			sums[input] = make([]float64, len(row))
		}
		for i := 0; i < len(row) && (m.pooling != model.First || token == 0); i++ {
			sums[input][i] += float64(row[i])
		}
	})
	for _, sum := range sums {
		vectors = append(vectors, unit(sum))
	}
	return vectors, err
}

func unit(v []float64) []float32 {
	squares := 0.0
	for _, x := range v {
		squares += float64(x * x) // the conversion forbids fusing
	}
	scaled, length := make([]float32, len(v)), max(math.Sqrt(squares), 1e-30)
	for i, x := range v {
		scaled[i] = float32(x / length)
	}
	return scaled
}
