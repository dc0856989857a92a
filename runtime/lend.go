package runtime

import (
	"errors"

	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/engine"
	"github.com/crown/crown/runtime/internal/graph"
)

func init() {
	engine.Borrow = func(m any) (engine.Model, error) { return m.(*Model).lend() }
}

// lend holds all the sequences, emptied, so that the borrower has every page.
func (m *Model) lend() (engine.Model, error) {
	var held []*Sequence
	lent := m.forEngine(m.placement.Layout)
	lent.Return = func() {
		m.disk.Flush()
		m.disk.LogTo(nil)
		for _, s := range held {
			s.Close()
		}
	}
	if m.pooling != arch.NoPooling {
		lent.Embed = m.embed
		return lent, nil
	}
	for range cap(m.idle) {
		s, err := m.NewSequence()
		if err != nil {
			if lent.Return(); !errors.Is(err, errClosed) {
				err = errors.New("the model is in use: close its sequences first")
			}
			return engine.Model{}, err
		}
		held = append(held, s)
	}
	return lent, nil
}

// forEngine is the model with some of its cache.
func (m *Model) forEngine(l graph.Layout) engine.Model {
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
	copyState := func(from, to int32) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.copyState(from, to)
	}
	return engine.Model{
		Name: m.name, Alias: m.alias, Meta: m.meta, Tokenizer: m.tokenizer, Template: m.template, Vocab: m.vocab, Context: m.Context(),
		Layout: l, Tokens: m.microBatch, Rows: m.placement.Selected, Pass: pass, CopyState: copyState,
		Drafter: m.drafter(), MaxDraft: m.options.DraftMax, Traffic: m.traffic(), Disk: m.disk,
	}
}
