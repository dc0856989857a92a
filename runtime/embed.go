package runtime

import (
	"context"
	"errors"
	"fmt"

	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/tokenizer"
)

var errEmbeds = errors.New("the model makes embeddings, not text")

// Embed returns a vector for each text, pooled as the model's file says. It is for a model that makes embeddings, and
// such a model does nothing else. The model's default prompt, if it has one, goes before each text, and a text that is
// then longer than the context is an error. A vector has length 1, unless its length counts in the model's own measure
// of similarity.
func (m *Model) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	tokens, prompt := make([][]int32, len(texts)), arch.EmbedderOf(m.meta).Prompt
	for i, text := range texts {
		text = prompt + text
		if least := m.tokenizer.LeastTokens(text); least > m.Context() {
			return nil, m.tooLong(i, fmt.Sprint("at least ", least))
		}
		var err error
		if tokens[i], err = m.tokenizer.EncodeContext(ctx, text, tokenizer.Options{BOS: true}); err != nil {
			return nil, err
		}
	}
	return m.embed(ctx, tokens)
}

func (m *Model) tooLong(text int, tokens string) error {
	return fmt.Errorf("text %d has %s tokens, and the model takes 1 to %d: split it, or ask for a longer context", text+1, tokens, m.Context())
}

func (m *Model) embed(ctx context.Context, texts [][]int32) ([][]float32, error) {
	if m.pooling == arch.NoPooling {
		return nil, fmt.Errorf("%s makes text, not embeddings", m.alias)
	}
	for i, tokens := range texts {
		if len(tokens) == 0 {
			return nil, fmt.Errorf("text %d has no tokens", i+1)
		}
		if len(tokens) > m.Context() {
			return nil, m.tooLong(i, fmt.Sprint(len(tokens)))
		}
		if err := m.engine.CheckTokens(tokens...); err != nil {
			return nil, err
		}
	}
	vectors := make([][]float32, 0, len(texts))
	for len(vectors) < len(texts) {
		lane := m.laneFor(texts[len(vectors)])
		select {
		case lane.busy <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		more, err := m.embedSome(ctx, lane, texts[len(vectors):])
		<-lane.busy
		if err != nil {
			return nil, err
		}
		vectors = append(vectors, more...)
	}
	return vectors, nil
}

// embedSome takes as many texts as fit one pass, or else the first alone.
func (m *Model) embedSome(ctx context.Context, l lane, texts [][]int32) (vectors [][]float32, _ error) {
	var inputs []Input
	var sums [][]float64
	tokens, pages := 0, 0
	for i, text := range texts {
		tokens, pages = tokens+len(text), pages+graph.PagesFor(len(text))
		if i > 0 && (tokens > m.microBatch || pages > l.pages || i == l.states) {
			break
		}
		s := &Sequence{model: m, cache: m.engine.NewSequence(len(text))}
		defer s.Truncate(0)
		inputs, sums = append(inputs, Input{s, text, m.pooling != arch.Last}), append(sums, nil)
	}
	err := m.Feed(ctx, inputs, func(input, token int, row []float32) {
		if sums[input] == nil {
			sums[input] = make([]float64, len(row))
		}
		for i := 0; i < len(row) && (m.pooling != arch.First || token == 0); i++ {
			sums[input][i] += float64(row[i])
		}
	})
	embedder := arch.EmbedderOf(m.meta)
	for i, sum := range sums {
		if m.pooling == arch.Mean {
			for j := range sum {
				sum[j] /= float64(len(texts[i]))
			}
		}
		vectors = append(vectors, embedder.Finish(sum))
	}
	return vectors, err
}
