package kernels

import (
	"math"

	"github.com/crown/crown/ir"
)

// A value that is not finite must reach the logits of its own sequence, where [Argmax] finds it, and no others. Sums and
// products hand it on by themselves. A clamp, a comparison or a rounding would swallow it, so a description that has one
// hands it on with these.

// NotFinite is what [Argmax] writes for a row that has a NaN or an infinity.
const NotFinite = -1

// Unbounded is what [Shortlist] writes for a value that is not finite.
const Unbounded = highest

// These stand for the infinities, but can be subtracted from each other.
const (
	highest = math.MaxFloat32 / 2
	lowest  = -highest
)

// taint is v, or a NaN if one of its sources is not finite.
func taint(b *ir.Builder, v ir.Value, sources ...ir.Value) ir.Value {
	for _, source := range sources {
		v = source.IfFinite(v, b.Float(math.NaN()))
	}
	return v
}

// magnitude is |x| as an integer. Those keep the floats' order, with infinity and then the NaNs above all others.
func magnitude(x ir.Value) ir.Value { return x.Abs().Cast() }

// ranked is x, or [highest] if that is not finite, so that it comes first among a row's values.
func ranked(b *ir.Builder, x ir.Value) ir.Value { return x.IfFinite(x, b.Float(highest)) }

// weight is e^(score - peak), or exactly 0 where that is too small to matter. A score that is not finite gives a NaN.
func weight(b *ir.Builder, score, peak ir.Value) ir.Value {
	gap := score.Sub(peak)
	return taint(b, gap.IfLess(-50, b.Float(0), gap.Exp()), gap)
}
