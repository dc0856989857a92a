package synth

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime/gguf"
)

var le = binary.LittleEndian

// A generator is SplitMix64, which inlines into the loop that fills gigabytes.
type generator uint64

const goldenStep = 0x9e3779b97f4a7c15

func scramble(z generator) uint64 {
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return uint64(z ^ z>>31)
}

func (g *generator) next() uint64 {
	*g += goldenStep
	return scramble(*g)
}

func (g *generator) fill(b []byte) {
	state := *g
	for ; len(b) >= 8; b = b[8:] {
		state += goldenStep
		le.PutUint64(b, scramble(state))
	}
	*g = state
	for i := range b {
		b[i] = byte(g.next())
	}
}

// A scaling says how to give a block of random bytes sane f16 fields.
type scaling struct {
	at     int     // the offset of the scale d
	square float64 // the mean square of weight/d over random bytes
	offset float64 // for a format with a second f16 after d: the multiple of d that centres the weights
}

// A uniform choice among n neighbouring integers has variance (n*n-1)/12, and a signed code's mean of -1/2 adds 1/4 to
// its mean square. In Q4_K, weight/d is scale*code - 7.5*min with a 6-bit scale and min and a 4-bit code.
var scalings = map[gguf.Type]scaling{
	gguf.Q8_0: {square: 5461.5},
	gguf.Q4_0: {square: 21.5},
	gguf.Q5_0: {square: 85.5},
	gguf.Q4_1: {square: 21.25, offset: -7.5},
	gguf.Q4_K: {square: (341.25+31.5*31.5)*21.25 + 7.5*7.5*2*341.25, offset: 7.5},
	gguf.Q5_1: {square: 85.25, offset: -15.5},
	gguf.Q2_K: {square: (21.25+7.5*7.5)*1.25 + 1.5*1.5*2*21.25, offset: 1.5, at: 80},
	gguf.Q3_K: {square: 341.5 * 5.5, at: 108},
	gguf.Q5_K: {square: (341.25+31.5*31.5)*85.25 + 15.5*15.5*2*341.25, offset: 15.5},
	gguf.Q6_K: {square: 5461.5 * 341.5, at: 208},

	gguf.IQ4_NL:  {square: tableSquare(gguf.IQ4_NL)},
	gguf.IQ4_XS:  {square: 341.5 * tableSquare(gguf.IQ4_XS)},
	gguf.IQ3_S:   {square: oddSquare * tableSquare(gguf.IQ3_S)},
	gguf.IQ3_XXS: {square: oddSquare / 16 * tableSquare(gguf.IQ3_XXS)},
	gguf.IQ2_S:   {square: oddSquare / 64 * tableSquare(gguf.IQ2_S)},
	gguf.IQ2_XS:  {square: oddSquare / 64 * tableSquare(gguf.IQ2_XS)},
	gguf.IQ2_XXS: {square: oddSquare / 64 * tableSquare(gguf.IQ2_XXS)},
}

// oddSquare is the mean square of the odd numbers up to 31, which are a codebook format's scales.
const oddSquare = 341.0

// tableSquare is the mean square of the table's entries that random codes, or random points of a grid, come to.
func tableSquare(t gguf.Type) float64 {
	f, _ := quant.Lookup(t.String())
	entries := f.Table
	if f.Codebook != nil {
		entries = nil
		for point := range slices.Chunk([]byte(f.Codebook.Grid.Points), 2) {
			for i, width := 0, f.CodeBits()-1; i < f.Codebook.Grid.Size; i++ {
				entries = append(entries, f.Table[2*(le.Uint16(point)>>(i*width)&(1<<width-1))])
			}
		}
	}
	sum := 0
	for _, entry := range entries {
		sum += entry * entry
	}
	return float64(sum) / float64(len(entries))
}

// tamer returns a function that turns whole blocks of random bytes into weights with the given deviation.
// Only the float types can have a mean other than zero.
func tamer(t gguf.Type, mean, deviation float64) func(blocks []byte) {
	weights, size := t.Block()
	if weights == 1 {
		return floatTamer(t, mean, deviation)
	}
	if t == gguf.MXFP4 {
		return powerTamer(size, deviation/math.Sqrt(tableSquare(t)))
	}
	s := scalings[t]
	var d, second [256]uint16
	for i := range d {
		value := deviation / math.Sqrt(s.square) * float64(385+i) / 512 // within a quarter of the ideal
		if s.offset == 0 && i%2 == 1 {
			value = -value // cancels the mean of a signed code
		}
		d[i], second[i] = toHalf(value), toHalf(value*s.offset)
	}
	return func(blocks []byte) {
		if t == gguf.Q8_0 {
			dropMinus128(blocks)
		}
		for at := s.at; at < len(blocks); at += size {
			pick := blocks[at]
			le.PutUint16(blocks[at:], d[pick])
			if s.offset != 0 {
				le.PutUint16(blocks[at+2:], second[pick])
			}
		}
	}
}

// powerTamer is for blocks that start with an exponent. It mixes the two powers around the ideal scale so that their
// mean square is its square.
func powerTamer(size int, ideal float64) func(blocks []byte) {
	fraction, exponent := math.Frexp(ideal)
	upper := int(256 * (float64(4*fraction*fraction) - 1) / 3) // the conversion forbids fusing
	return func(blocks []byte) {
		for at := 0; at < len(blocks); at += size {
			pick := int(blocks[at])
			if blocks[at] = byte(127 + exponent); pick < upper {
				blocks[at]++
			}
		}
	}
}

// dropMinus128 removes the one code that no Q8_0 quantizer writes.
func dropMinus128(b []byte) {
	for i := bytes.IndexByte(b, 0x80); i >= 0; i = bytes.IndexByte(b, 0x80) {
		b[i], b = 0x81, b[i+1:]
	}
}

// floatTamer picks each weight from evenly spaced values that leave out the mean itself.
func floatTamer(t gguf.Type, mean, deviation float64) func(blocks []byte) {
	const levels = 4096
	var table [levels]uint32
	step := deviation * math.Sqrt(12) / levels
	for i := range table {
		value := mean + float64(step*(float64(i)-(levels-1)/2.0)) // the conversion forbids fusing
		switch table[i] = math.Float32bits(float32(value)); t {
		case gguf.F16:
			table[i] = uint32(toHalf(value))
		case gguf.BF16:
			table[i] = (table[i] + 0x8000) >> 16
		}
	}
	if t == gguf.F32 {
		return func(b []byte) {
			for ; len(b) >= 4; b = b[4:] {
				le.PutUint32(b, table[le.Uint16(b)%levels])
			}
		}
	}
	return func(b []byte) {
		for ; len(b) >= 2; b = b[2:] {
			le.PutUint16(b, uint16(table[le.Uint16(b)%levels]))
		}
	}
}

func toHalf(value float64) uint16 { return half.FromFloat32(float32(value)) }
