package irtest

import (
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/crown/crown/internal/compiler/half"
)

// Source draws sizes and values from a seed.
type Source struct {
	*rand.Rand

	// Steps gives, for an axis, what its extent must be a multiple of. An axis that it lacks is ragged.
	Steps map[string]int

	// Largest asks for each size at its most, and for two steps of each axis at least, so that one trial enters every loop twice.
	Largest bool

	// Extreme asks for the codes of greatest magnitude, all alike, which are the first to overflow a narrow sum.
	Extreme bool

	// Subnormal asks for only those scales of weights that are subnormal as f16, which a device may flush to zero.
	Subnormal bool
}

// NewSource returns a source of ragged sizes and ordinary values.
func NewSource(seed int) *Source { return &Source{Rand: rand.New(rand.NewPCG(uint64(seed), 1))} }

// Pick returns one of the choices.
func Pick[T any](s *Source, choices ...T) T { return choices[s.IntN(len(choices))] }

// Stride draws a distance between rows of the given width, often with a gap.
func (s *Source) Stride(width int) int { return width + s.IntN(4) }

// Normal draws n float32 values with the given standard deviation.
func (s *Source) Normal(n int, deviation float64) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = float64(float32(s.NormFloat64() * deviation))
	}
	return values
}

// Halves draws a buffer of n normal f16 values.
func (s *Source) Halves(n int) []byte {
	var data []byte
	for _, v := range s.Normal(n, 1) {
		data = binary.LittleEndian.AppendUint16(data, half.FromFloat32(float32(v)))
	}
	return data
}

// Activations draws blocks of values, each block of its own magnitude. None lies near the midpoint of two codes, so
// float32 and float64 quantize them alike.
func (s *Source) Activations(blocks, size int) []float64 {
	var values []float64
	for range blocks {
		d, sign, top := math.Exp(s.NormFloat64())/127, Pick(s, -1., 1.), s.IntN(size)
		if !s.Extreme && s.IntN(8) == 0 {
			d = 0
		}
		for i := range size {
			code := float64(s.IntN(253)-126) + 0.8*(s.Float64()-0.5)
			if s.Extreme || i == top {
				code = sign * 127
			}
			values = append(values, float64(float32(d*code)))
		}
	}
	return values
}

// RoundUp returns the least multiple of step that is at least n.
func RoundUp(n, step int) int { return (n + step - 1) / step * step }

// Strided lays rows of the given width stride apart, with NaN in the gaps and no gap after the last.
func Strided(values []float64, width, stride int) []byte {
	rows := len(values) / width
	data := PoisonRows(rows, width, stride)
	for row := range rows {
		copy(data[4*row*stride:], Floats(values[row*width:][:width]...))
	}
	return data
}

// PoisonRows returns the least buffer that holds rows of 32-bit values.
func PoisonRows(rows, width, stride int) []byte { return Poison(4 * ((rows-1)*stride + width)) }
