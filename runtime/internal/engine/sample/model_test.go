package sample

import (
	"math"
	"strings"
	"testing"

	"github.com/crown/crown/runtime/gguf"
)

func TestModelDefaults(t *testing.T) {
	for name, c := range map[string]struct {
		values  map[string]any
		change  func(*Params)
		refused string
	}{
		"none": {},
		"all": {
			values: map[string]any{
				"temp": float32(0.6), "top_k": int32(20), "top_p": float32(0.8), "min_p": uint32(0),
				"penalty_last_n": int32(-1), "penalty_repeat": float32(1.05),
			},
			change: func(p *Params) {
				*p = Params{Temperature: 0.6, TopK: 20, TopP: 0.8, RepeatLastN: -1, RepeatPenalty: 1.05}
			},
		},
		"samplers that are off": {values: map[string]any{
			"mirostat": int32(0), "mirostat_tau": float32(5), "xtc_probability": float32(0.5), "xtc_threshold": float32(1),
			"sequence": "penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature",
		}},
		"fewer samplers": {values: map[string]any{"sequence": "top_k;temp"}, change: func(p *Params) { p.TopP, p.MinP = 1, 0 }},
		"another order":  {values: map[string]any{"sequence": "temperature;top_p"}, refused: "sequence"},
		"XTC":            {values: map[string]any{"xtc_probability": float32(0.5)}, refused: "xtc_probability"},
		"out of range":   {values: map[string]any{"top_p": float32(95)}, refused: "top_p"},
		"not a number":   {values: map[string]any{"temp": float32(math.NaN())}, refused: "temp"},
		"Mirostat": {
			values: map[string]any{"mirostat": int32(2), "top_k": int32(7)}, change: func(p *Params) { p.TopK = 7 }, refused: "mirostat",
		},
	} {
		meta, want := gguf.Metadata{}, Defaults()
		for key, value := range c.values {
			meta["general.sampling."+key] = value
		}
		if c.change != nil {
			c.change(&want)
		}
		got, err := ModelDefaults(meta)
		if got != want || (err != nil) != (c.refused != "") || err != nil && !strings.Contains(err.Error(), "general.sampling."+c.refused) {
			t.Errorf("%s: got %+v, %v; want %+v and a refusal of %q", name, got, err, want, c.refused)
		}
	}
}
