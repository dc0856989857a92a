package irtest

import (
	"math"

	"github.com/crown/crown/ir/kernels"
)

// seats is one more than there are runs, and that one must be left alone.
const seats = 3

// runs draws runs that are shorter and longer than a convolution, in seats of their own.
func (s *Source) runs() (a Args, tokens int) {
	var words []int
	count := s.Extent(seats-1, "run")
	for _, seat := range s.Perm(seats)[:count] {
		n := Pick(s, 1, 2, kernels.Taps+1)
		words, tokens = append(words, tokens, n, seat), tokens+n
	}
	return Args{"runs": Ints(words...), "run_count": count}, tokens
}

func drawConvolve(_ T, s *Source) Args {
	chunks, channels := s.chunks("channel")
	a, tokens := s.runs()
	stride, width := s.Stride(channels), s.Stride(channels)
	a["x"], a["out"] = Strided(s.Normal(tokens*channels, 1), channels, stride), PoisonRows(tokens, channels, stride)
	a["taps"] = Strided(s.Normal(kernels.Taps*channels, 1), channels, width)
	a["state"] = Strided(s.Normal(seats*(kernels.Taps-1)*channels, 1), channels, width)
	a["chunks"], a["stride"], a["width"] = chunks, stride, width
	return a
}

func drawDelta(_ T, s *Source) Args {
	chunks, heads, skipped := s.Extent(2), s.Extent(2, "head"), s.IntN(2)
	a, tokens := s.runs()
	dim, all := chunks*kernels.Chunk, skipped+heads
	keyStride, stride, gateStride, decays := s.Stride(heads*dim), s.Stride(all*dim), s.Stride(all), make([]float64, tokens*all)
	for i := range decays {
		decays[i] = s.Float64()
	}
	for _, name := range []string{"q", "k"} {
		a[name] = Strided(s.Normal(tokens*heads*dim, 1/math.Sqrt(float64(dim))), heads*dim, keyStride)
	}
	a["v"], a["out"] = Strided(s.Normal(tokens*all*dim, 1), all*dim, stride), PoisonRows(tokens, all*dim, stride)
	a["decay"], a["beta"] = Strided(decays, all, gateStride), Strided(s.Normal(tokens*all, 2), all, gateStride)
	a["state"], a["seat_size"] = Floats(s.Normal(seats*all*dim*dim, 1)...), all*dim*dim
	a["heads"], a["first_head"], a["chunks"] = heads, skipped, chunks
	a["key_stride"], a["stride"], a["gate_stride"] = keyStride, stride, gateStride
	return a
}
