package runtime

import (
	"errors"

	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/model"
)

func init() {
	engine.Borrow = func(m any) (engine.Model, error) { return m.(*Model).lend() }
}

// lend holds all the sequences, emptied, so that the borrower has every page.
func (m *Model) lend() (engine.Model, error) {
	var held []*Sequence
	giveBack := func() {
		for _, s := range held {
			s.Close()
		}
	}
	for len(held) < cap(m.idle) && m.pooling == model.NoPooling {
		s, err := m.NewSequence()
		if err != nil {
			if giveBack(); !errors.Is(err, errClosed) {
				err = errors.New("the model is in use: close its sequences first")
			}
			return engine.Model{}, err
		}
		held = append(held, s)
	}
	pass := func(b *graph.Batch, read func(engine.Results)) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.device == nil {
			return errClosed
		}
		err := m.device.Forward(b)
		if err == nil {
			read(m.device)
		}
		return err
	}
	copySeat := func(from, to int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.copySeat(from, to)
	}
	lent := engine.Model{
		Name: m.name, Alias: m.alias, Meta: m.meta, Tokenizer: m.tokenizer, Template: m.template, Vocab: m.vocab, Context: m.Context(),
		Layout: m.placement.Layout, Tokens: m.microBatch, Rows: m.placement.Selected, Pass: pass, CopySeat: copySeat, Return: giveBack,
	}
	if m.pooling != model.NoPooling {
		lent.Embed = m.embed
	}
	return lent, nil
}
