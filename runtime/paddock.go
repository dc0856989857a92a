package runtime

import (
	"fmt"
	"slices"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch/track"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime/internal/arch"
)

func init() {
	track.PaddockOf = func(m any) track.Paddock { return m.(*Model).paddock() }
}

// paddock is what Crown's own tuner and benchmarks see of the model.
func (m *Model) paddock() track.Paddock {
	p := track.Paddock{
		Track: m.track(), Box: m.box, Where: m.where, Name: m.name, TuneFile: m.options.TuneFile,
		Crowned: &m.crowned, Pinned: m.pinned, Edited: m.placement.Overrides != nil,
		Threads: m.placement.Threads, BatchThreads: m.placement.BatchThreads, MicroBatch: m.placement.Tokens, Vocab: m.vocab,
		Embeds: m.pooling != arch.NoPooling, Traffic: m.traffic(),
	}
	if p.Track == nil {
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

func (m *Model) track() track.Track {
	if m.device == nil {
		return nil
	}
	return modelTrack{m.device, m}
}

// modelTrack adds the runtime's own knob to the device's.
type modelTrack struct {
	track.Track
	m *Model
}

func (t modelTrack) Knobs() []track.Knob {
	m, most := t.m, t.m.placement.Tokens
	if m.options.MicroBatch != 0 || most != settings.UsualMicroBatch || m.encoder || m.Context() < most {
		return t.Track.Knobs()
	}
	own := track.Knob{Name: "micro-batch", Class: abi.Many, Values: []int{most / 4, most / 2, most}, Default: most, Value: &m.microBatch, Box: m.box}
	return append(slices.Clip(t.Track.Knobs()), own)
}
