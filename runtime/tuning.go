package runtime

import (
	"fmt"
	"slices"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime/internal/arch"
)

// Tuning is what Crown's own tuner and benchmarks see of the model. Its result may change in any release.
func (m *Model) Tuning() dispatch.Tuning {
	p := dispatch.Tuning{
		Executor: m.track(), Box: m.box, Where: m.where, Name: m.name, TuneFile: m.options.TuneFile,
		Crowned: &m.crowned, Pinned: m.pinned, Edited: m.placement.Overrides != nil,
		Threads: m.placement.Threads, BatchThreads: m.placement.BatchThreads, MicroBatch: m.placement.Tokens, Vocab: m.vocab,
		Embeds: m.pooling != arch.NoPooling, Traffic: m.traffic(),
	}
	if p.Executor == nil {
		return p
	}
	for _, k := range p.Knobs() {
		if threads := map[string]*int{"threads/one": &p.Threads, "threads/many": &p.BatchThreads}[k.Name]; threads != nil {
			*threads = *k.Value
		}
	}
	if p.Where == "" {
		p.Where = fmt.Sprintf("%s, %d threads", m.placement.ISAs[len(m.placement.ISAs)-1], p.Threads)
	}
	return p
}

func (m *Model) track() dispatch.Executor {
	if m.device == nil {
		return nil
	}
	return modelTrack{m.device, m}
}

// modelTrack adds the runtime's own knob to the device's.
type modelTrack struct {
	dispatch.Executor
	m *Model
}

func (t modelTrack) Knobs() []dispatch.Knob {
	m, most := t.m, t.m.placement.Tokens
	if m.options.MicroBatch != 0 || most != settings.UsualMicroBatch || m.encoder || m.Context() < most {
		return t.Executor.Knobs()
	}
	own := dispatch.Knob{Name: "micro-batch", Class: abi.Many, Values: []int{most / 4, most / 2, most}, Default: most, Value: &m.microBatch, Box: m.box}
	return append(slices.Clip(t.Executor.Knobs()), own)
}
