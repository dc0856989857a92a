package irtest

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/crown/crown/ir/quant"
)

var (
	nonLinear = [16]float64{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	e2m1      = [8]float64{0, 0.5, 1, 1.5, 2, 3, 4, 6}
)

// tabled returns the plain reader of a format with a table. Of the entry it takes only a codebook's points, which the
// tests of package quant compare with another implementation's.
func tabled(entry quant.Format) (Format, bool) {
	le := binary.LittleEndian
	point := func(index int) int { return int(le.Uint16([]byte(entry.Codebook.Grid.Points[2*index:][:2]))) }
	iq2 := func(index, i int) float64 { return [...]float64{8, 25, 43}[point(index)>>(i%8*2)&3] }
	iq3 := func(index, i int) int { return point(index) >> (i % 4 * 3) & 7 }
	read, ok := map[string]func(b []byte, i int) float64{
		"IQ4_NL": func(b []byte, i int) float64 { return f16(b) * nonLinear[nibble(b[2:18], i)] },
		"IQ4_XS": func(b []byte, i int) float64 {
			g := i / 32
			scale := nibbleInTurn(b[4:], g) + 16*int(le.Uint16(b[2:])>>(2*g)&3)
			return f16(b) * float64(scale-32) * nonLinear[nibble(b[8+16*g:][:16], i%32)]
		},
		"MXFP4": func(b []byte, i int) float64 {
			code := nibble(b[1:17], i)
			return math.Ldexp(e2m1[code%8], int(b[0])-127) * sign(byte(code), 3)
		},
		"IQ3_S": func(b []byte, i int) float64 {
			index := int(b[2+i/4]) + 256*int(b[66+i/32]>>(i/4%8)&1)
			return f16(b) * float64((1+2*nibbleInTurn(b[106:], i/32))*(1+2*iq3(index, i))) * sign(b[74+i/8], i)
		},
		"IQ3_XXS": func(b []byte, i int) float64 {
			word, magnitude := le.Uint32(b[66+i/32*4:]), [...]float64{4, 12, 20, 28, 36, 44, 52, 62}[iq3(int(b[2+i/4]), i)]
			return f16(b) * (0.5 + float64(word>>28)) / 2 * magnitude * sign(withParity(word>>(i/8%4*7)), i)
		},
		"IQ2_S": func(b []byte, i int) float64 {
			index := int(b[2+i/8]) + 256*int(b[66+i/32]>>(i/8%4*2)&3)
			return f16(b) * (0.5 + float64(nibbleInTurn(b[74:], i/16))) / 4 * iq2(index, i) * sign(b[34+i/8], i)
		},
		"IQ2_XS": func(b []byte, i int) float64 {
			word := uint32(le.Uint16(b[2+i/8*2:]))
			return f16(b) * (0.5 + float64(nibbleInTurn(b[66:], i/16))) / 4 * iq2(int(word%512), i) * sign(withParity(word/512), i)
		},
		"IQ2_XXS": func(b []byte, i int) float64 {
			group := b[2+i/32*8:]
			word := le.Uint32(group[4:])
			return f16(b) * (0.5 + float64(word>>28)) / 4 * iq2(int(group[i/8%4]), i) * sign(withParity(word>>(i/8%4*7)), i)
		},
	}[entry.Name]
	f := Format{weight: func(b []byte, i int) Weight { return Weight{Scaled: read(b, i)} }}
	if entry.Name != "MXFP4" {
		f.halves = []int{0}
	}
	return f, ok
}

// nibbleInTurn is code i of bytes that each hold two neighbours.
func nibbleInTurn(run []byte, i int) int { return int(run[i/2] >> (i % 2 * 4) & 15) }

// sign is that of weight i, from a byte that has a bit for each of eight.
func sign(signs byte, i int) float64 { return 1 - 2*float64(signs>>(i%8)&1) }

// withParity completes the low seven bits to a byte with an even number of ones.
func withParity(word uint32) byte { return byte(word%128) | byte(bits.OnesCount32(word%128)<<7) }
