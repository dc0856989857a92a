// Package perplexity measures how well a model predicts a text, and how far its predictions are from another's.
//
// The method is llama-perplexity's, so that the figures compare. The text is tokenized whole and cut into chunks of the
// context's length; a shorter rest is dropped. Each chunk is read from an empty cache, with BOS in place of its first
// token if the model wants one, and only the predictions made in its second half count.
package perplexity

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/tokenizer"
)

// LeastChunk is the shortest context in whose second half one token predicts another.
const LeastChunk = 3

// window is how many rows of logits are held for each model. The two take turns, so neither the text's length nor the
// chunk's adds to that.
const window = 64

// A Test is a model and a text.
type Test struct {
	Model   *runtime.Model
	Against *runtime.Model // nil for none; its context is at least Model's
	Text    string
	Chunks  int // the most to read; negative for all
	Log     io.Writer
}

// A Result has one sample in each mean for every token that was scored. Logarithms are natural.
type Result struct {
	Chunks          int
	Loss, OtherLoss Mean // the negative log of the probability that each model gave the text's token
	Divergence      Mean // KL(Against ‖ Model)
	SameTop         Mean // 1 where both have the same likeliest token
}

// Run reads the text, and logs the figure so far after each chunk.
func (t Test) Run(ctx context.Context) (r Result, err error) {
	vocabulary, length := t.Model.Tokenizer(), t.Model.Context()
	if length < LeastChunk {
		return r, fmt.Errorf("a context of %d tokens has none to score", length)
	}
	models := []*runtime.Model{t.Model}
	if t.Against != nil {
		if err := sameVocabulary(vocabulary, t.Against.Tokenizer()); err != nil {
			return r, err
		}
		models = append(models, t.Against)
	}
	tokens := vocabulary.Encode(strings.TrimSuffix(t.Text, "\n"), tokenizer.Options{BOS: true})
	r.Chunks = len(tokens) / length
	if r.Chunks == 0 {
		return r, fmt.Errorf("the text has %d tokens, and one chunk takes %d: use a longer text or a smaller -c", len(tokens), length)
	}
	if t.Chunks >= 0 {
		r.Chunks = min(r.Chunks, t.Chunks)
	}
	readers := make([]reader, len(models))
	for i, m := range models {
		s, err := m.NewSequence()
		if err != nil {
			return r, err
		}
		defer s.Close()
		readers[i] = reader{model: m, sequence: s}
	}
	for i := range r.Chunks {
		chunk := tokens[i*length:][:length]
		if bos, wanted := vocabulary.BOS(); wanted {
			chunk[0] = bos
		}
		if err := r.add(ctx, readers, chunk); err != nil {
			return r, err
		}
		fmt.Fprintf(t.Log, "[%d/%d] %.4f\n", i+1, r.Chunks, r.Loss.Exp())
	}
	return r, nil
}

func sameVocabulary(a, b *tokenizer.Tokenizer) error {
	const needed = "the models must have the same vocabulary"
	if a.Len() != b.Len() {
		return fmt.Errorf("%s, but one has %d tokens and the other %d", needed, a.Len(), b.Len())
	}
	var first, second []byte
	for id := range int32(a.Len()) {
		// Converters differ in what they call the unused ids at a vocabulary's end, which stand for no text.
		first, second = a.AppendPiece(first[:0], id), b.AppendPiece(second[:0], id)
		if len(first) > 0 && len(second) > 0 && !slices.Equal(first, second) {
			return fmt.Errorf("%s, but token %d is %q in one and %q in the other", needed, id, first, second)
		}
	}
	return nil
}

// A reader is one model's place in a chunk, and its latest logits.
type reader struct {
	model    *runtime.Model
	sequence *runtime.Sequence
	rows     [window][]float32
}

func (r *reader) feed(ctx context.Context, tokens []int32, logits func(_, token int, row []float32)) error {
	return r.model.Feed(ctx, []runtime.Input{{Sequence: r.sequence, Tokens: tokens, AllLogits: true}}, logits)
}

// keep leaves out the logits of rows that only pad the output matrix.
func (r *reader) keep(_, token int, row []float32) {
	r.rows[token] = append(r.rows[token][:0], row[:r.model.Tokenizer().Len()]...)
}

// add scores one chunk.
func (r *Result) add(ctx context.Context, readers []reader, chunk []int32) error {
	first, last := len(chunk)/2, len(chunk)-1
	for i := range readers {
		readers[i].sequence.Truncate(0)
		if err := readers[i].feed(ctx, chunk[:first], nil); err != nil {
			return err
		}
	}
	for at := first; at < last; at += window {
		tokens := chunk[at:min(at+window, last)]
		for i := range readers {
			if err := readers[i].feed(ctx, tokens, readers[i].keep); err != nil {
				return err
			}
		}
		var wg sync.WaitGroup
		var scores [window]score
		for i := range tokens {
			var other []float32
			if len(readers) > 1 {
				other = readers[1].rows[i]
			}
			wg.Go(func() { scores[i] = scoreOf(readers[0].rows[i], other, chunk[at+i+1]) })
		}
		wg.Wait()
		for _, s := range scores[:len(tokens)] { // in order, so that threads change no digit
			r.Loss.add(s.loss)
			r.OtherLoss.add(s.otherLoss)
			r.Divergence.add(s.divergence)
			r.SameTop.add(s.sameTop)
		}
	}
	return nil
}
