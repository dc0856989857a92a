package arch

import "github.com/crown/crown/ir/kernels"

func init() {
	register("phi3", family{
		forward: phi3,
		tiny: map[string]func(*Shape){"phi3": func(s *Shape) {
			s.Name = "tiny-phi" // llama.cpp wants Phi-3's own vocabulary of a model with that name
			s.Heads, s.KVHeads, s.HeadDim, s.Rotated, s.Window = 2, 1, 128, 96, 40
			s.Keys = map[string]any{"rope.scaling.original_context_length": 128, "rope.scaling.attn_factor": 1.2}
			s.Optional = []string{"rope_factors_long.weight", "rope_factors_short.weight"}
		}},
	})
}

// phi3 is [llama] with its matrices joined.
func phi3(l *loader) {
	l.joined = true
	llama(l, kernels.RopeHalves)
}
