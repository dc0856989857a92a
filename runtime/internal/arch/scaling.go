package arch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// scaling is config.json's rope_scaling, or the rope_parameters that replaced it.
type scaling struct {
	Type            string  `json:"rope_type"`
	OlderType       string  `json:"type"`
	Theta           float64 `json:"rope_theta"`
	RotaryShare     float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`

	// Llama 3's.
	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`

	// YaRN's.
	Attention float64 `json:"attention_factor"`
	MScale    float64 `json:"mscale"`
	MScaleAll float64 `json:"mscale_all_dim"`
	BetaFast  float64 `json:"beta_fast"`
	BetaSlow  float64 `json:"beta_slow"`
	Truncate  *bool   `json:"truncate"`

	// Gemma 3 has one set for each kind of layer.
	Global *scaling `json:"full_attention"`
	Local  *scaling `json:"sliding_attention"`
}

func (r scaling) kind() string { return cmp.Or(r.Type, r.OlderType, "default") }

// readRope writes the scaling of the layers that see the whole context, and leaves their base in c.Theta.
func (c *Config) readRope() error {
	if c.NewerRope != nil {
		newer := *cmp.Or(c.NewerRope.Global, c.NewerRope)
		c.Theta = cmp.Or(newer.Theta, c.Theta)
		if c.Rope == (scaling{}) {
			c.Rope = newer
		}
	}
	r := &c.Rope
	c.Theta = cmp.Or(r.Theta, c.Theta, 10000)
	r.OriginalContext = cmp.Or(c.OriginalContext, r.OriginalContext) // transformers lets the outer field win
	if c.Theta < 0 {
		return fmt.Errorf("rope_theta (%g) must be positive", c.Theta)
	}
	if share := cmp.Or(r.RotaryShare, c.RotaryShare, 1); share != 1 {
		return fmt.Errorf("partial_rotary_factor %g is not supported; only 1 is", share)
	}
	switch {
	case r.kind() == "default":
		return nil
	case r.kind() == "linear":
		if r.Factor < 1 {
			return errors.New("linear RoPE scaling needs a factor of 1 or more")
		}
	case r.kind() == "yarn":
		r.OriginalContext = cmp.Or(r.OriginalContext, float64(c.Context))
		r.Factor = cmp.Or(r.Factor, float64(c.Context)/r.OriginalContext)
		if r.Factor < 1 || r.OriginalContext < 1 || r.OriginalContext > math.MaxInt32 || !(r.boost() > 0) {
			return errors.New("yarn RoPE scaling needs a factor of 1 or more, and a positive original_max_position_embeddings and attention_factor")
		}
		// GGUF has keys for the betas, but llama.cpp does not read them for these architectures.
		if cmp.Or(r.BetaFast, 32) != 32 || cmp.Or(r.BetaSlow, 1) != 1 || r.Truncate != nil && !*r.Truncate {
			return errors.New("yarn RoPE scaling is supported only with the default beta_fast (32), beta_slow (1) and truncate (true)")
		}
		c.Set("rope.scaling.original_context_length", int(r.OriginalContext))
		if boost := float32(r.boost()); boost != 1 {
			c.Set("rope.scaling.attn_factor", boost)
		}
	case r.kind() != "llama3" || c.Arch != "llama": // llama.cpp reads its factors for no other
		return fmt.Errorf("the RoPE scaling type %q is not supported for %s; default, linear and yarn are, and llama3 for llama", r.kind(), c.Arch)
	case r.Factor <= 0 || r.OriginalContext <= 0 || r.LowFactor <= 0 || r.HighFactor <= r.LowFactor:
		return errors.New("llama3 RoPE scaling needs a positive factor and original_max_position_embeddings, " +
			"and 0 < low_freq_factor < high_freq_factor")
	default:
		c.Factors = r.divisors(c.Theta, c.HeadDim)
		c.include(true, RopeFactors)
		return nil
	}
	c.Set("rope.scaling.type", r.kind())
	c.Set("rope.scaling.factor", r.Factor)
	return nil
}

// boost is how much more YaRN scales Q and K by than its usual 1 + 0.1 ln factor.
func (r scaling) boost() float64 {
	scale := func(weight float64) float64 { return 1 + 0.1*weight*math.Log(r.Factor) }
	switch {
	case r.Attention != 0:
		return r.Attention / scale(1)
	case r.MScale != 0 && r.MScaleAll != 0:
		return scale(r.MScale) / scale(r.MScaleAll) / scale(1)
	}
	return 1
}

// divisors returns what Llama 3 divides each RoPE frequency by. One that makes few turns over the original context
// is slowed by the whole factor, one that makes many is kept, and those between are blended.
func (r scaling) divisors(theta float64, headDim int) []float32 {
	out := make([]float32, headDim/2)
	for i := range out {
		turns := r.OriginalContext / (2 * math.Pi * math.Pow(theta, float64(2*i)/float64(headDim)))
		kept := min(max((turns-r.LowFactor)/(r.HighFactor-r.LowFactor), 0), 1)
		out[i] = float32(1 / (kept + (1-kept)/r.Factor))
	}
	return out
}
