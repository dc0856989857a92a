package irtest

import (
	"encoding/binary"
	"math"

	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/ir/quant"
)

// Format pairs a format's entry with plain code that reads the same blocks and shares nothing with it.
type Format struct {
	quant.Format
	halves []int // where a block keeps its f16 scales; with none, it starts with an exponent
	weight func(block []byte, i int) Weight
}

// Weight is a weight as two terms that a kernel may sum apart, so its error is relative to them, not to their sum.
type Weight struct{ Scaled, Offset float64 }

// Formats returns the built-in formats, then [ThreeBit].
func Formats() []Format {
	var all []Format
	for _, entry := range quant.All() {
		f, ok := plain[entry.Name]
		if !ok {
			f, ok = tabled(entry)
		}
		if !ok {
			panic("irtest has no plain reader of " + entry.Name)
		}
		f.Format = entry
		all = append(all, f)
	}
	return append(all, ThreeBit())
}

// ThreeBit returns a format that nothing else knows: 64 codes in one stream of bits, which cross the borders of
// bytes, then an f16 scale and a 4-bit scale for each group of 16.
func ThreeBit() Format {
	entry := quant.Format{
		Name: "ThreeBit", Weights: 64, Bytes: 28, Zero: 4, D: quant.HalfAt(24), Group: 16, ScaleZero: 8,
		Scale: func(g int) quant.Bits { return quant.Bits{{Byte: 26 + g/2, Shift: g % 2 * 4, Width: 4}} },
		Code: func(i int) quant.Bits {
			at, shift := 3*i/8, 3*i%8
			if shift <= 5 {
				return quant.Bits{{Byte: at, Shift: shift, Width: 3}}
			}
			return quant.Bits{{Byte: at, Shift: shift, Width: 8 - shift}, {Byte: at + 1, Width: shift - 5}}
		},
	}
	return Format{entry, []int{24}, func(block []byte, i int) Weight {
		code := int(binary.LittleEndian.Uint16(block[3*i/8:]) >> (3 * i % 8) & 7)
		scale := int(binary.LittleEndian.Uint16(block[26:]) >> (i / 16 * 4) & 15)
		return Weight{Scaled: f16(block[24:]) * float64((scale-8)*(code-4))}
	}}
}

// Dequantize reads blocks in the file's layout.
func (f Format) Dequantize(file []byte) []Weight {
	var weights []Weight
	for ; len(file) > 0; file = file[f.Bytes:] {
		for i := range f.Weights {
			weights = append(weights, f.weight(file, i))
		}
	}
	return weights
}

// Draw returns n blocks in the file's layout, with finite scales and any codes.
func (f Format) Draw(s *Source, n int) []byte {
	switch f.Name {
	case "F32":
		return Floats(s.Normal(n*f.Weights, 1)...)
	case "F16":
		return s.Halves(n * f.Weights)
	case "BF16":
		var file []byte
		for _, v := range s.Normal(n*f.Weights, 1) {
			file = binary.LittleEndian.AppendUint16(file, uint16(math.Float32bits(float32(v))>>16))
		}
		return file
	}
	file := make([]byte, n*f.Bytes)
	for k := range n {
		block, fill := file[k*f.Bytes:][:f.Bytes], Pick[byte](s, 0, 0x7f, 0x80, 0xff)
		for i := range block {
			if block[i] = fill; !s.Extreme {
				block[i] = byte(s.Uint32())
			}
		}
		if f.halves == nil {
			block[0] = byte(108 + s.IntN(22))
		}
		for _, at := range f.halves {
			scale, size := s.NormFloat64(), Pick(s, 1e-6, 0.01, 0.01, 1)
			if s.Subnormal {
				size = 1e-5
			}
			binary.LittleEndian.PutUint16(block[at:], half.FromFloat32(float32(scale*size)))
		}
	}
	return file
}

func f16(data []byte) float64 { return float64(half.ToFloat32(binary.LittleEndian.Uint16(data))) }

// nibble is code i of a run of bytes whose low halves come before their high halves.
func nibble(run []byte, i int) int {
	if i < len(run) {
		return int(run[i] & 15)
	}
	return int(run[i-len(run)] >> 4)
}

// crumb is code i of an array of 2-bit codes, of which 128 share each run of 32 bytes.
func crumb(codes []byte, i int) int { return int(codes[i/128*32+i%32] >> (i % 128 / 32 * 2) & 3) }

// withSixBitScales is a weight of group g in a block that starts as Q4_K's and Q5_K's do.
func withSixBitScales(b []byte, g, code int) Weight {
	packed := b[4:16]
	scale, low := packed[g]&63, packed[g+4]&63
	if g >= 4 {
		scale, low = packed[g+4]&15+packed[g-4]/64*16, packed[g+4]/16+packed[g]/64*16
	}
	return Weight{f16(b) * float64(scale) * float64(code), -f16(b[2:]) * float64(low)}
}

var plain = map[string]Format{
	"F32": {weight: func(b []byte, i int) Weight {
		return Weight{Scaled: float64(math.Float32frombits(binary.LittleEndian.Uint32(b[4*i:])))}
	}},
	"F16": {weight: func(b []byte, i int) Weight { return Weight{Scaled: f16(b[2*i:])} }},
	"BF16": {weight: func(b []byte, i int) Weight {
		return Weight{Scaled: float64(math.Float32frombits(uint32(b[2*i])<<16 | uint32(b[2*i+1])<<24))}
	}},
	"Q8_0": {halves: []int{0}, weight: func(b []byte, i int) Weight {
		return Weight{Scaled: f16(b) * float64(int8(b[2+i]))}
	}},
	"Q4_0": {halves: []int{0}, weight: func(b []byte, i int) Weight {
		return Weight{Scaled: f16(b) * float64(nibble(b[2:18], i)-8)}
	}},
	"Q4_1": {halves: []int{0, 2}, weight: func(b []byte, i int) Weight {
		return Weight{f16(b) * float64(nibble(b[4:20], i)), f16(b[2:])}
	}},
	"Q5_0": {halves: []int{0}, weight: func(b []byte, i int) Weight {
		fifth := int(binary.LittleEndian.Uint32(b[2:]) >> i & 1)
		return Weight{Scaled: f16(b) * float64(nibble(b[6:22], i)+16*fifth-16)}
	}},
	"Q4_K": {halves: []int{0, 2}, weight: func(b []byte, i int) Weight {
		return withSixBitScales(b, i/32, nibble(b[16+i/64*32:][:32], i%64))
	}},
	"Q5_K": {halves: []int{0, 2}, weight: func(b []byte, i int) Weight {
		return withSixBitScales(b, i/32, nibble(b[48+i/64*32:][:32], i%64)+16*int(b[16+i%32]>>(i/32)&1))
	}},
	"Q5_1": {halves: []int{0, 2}, weight: func(b []byte, i int) Weight {
		fifth := int(binary.LittleEndian.Uint32(b[4:]) >> i & 1)
		return Weight{f16(b) * float64(nibble(b[8:24], i)+16*fifth), f16(b[2:])}
	}},
	"Q2_K": {halves: []int{80, 82}, weight: func(b []byte, i int) Weight {
		return Weight{f16(b[80:]) * float64(b[i/16]%16) * float64(crumb(b[16:], i)), -f16(b[82:]) * float64(b[i/16]/16)}
	}},
	"Q3_K": {halves: []int{108}, weight: func(b []byte, i int) Weight {
		g, code := i/16, crumb(b[32:], i)
		if b[i%32]>>(i/32)&1 == 0 {
			code -= 4
		}
		scale := nibble(b[96:104], g) + 16*int(b[104+g%4]>>(g/4*2)&3)
		return Weight{Scaled: f16(b[108:]) * float64(scale-32) * float64(code)}
	}},
	"Q6_K": {halves: []int{208}, weight: func(b []byte, i int) Weight {
		part, j := i/128, i%128
		high := int(b[128+32*part+j%32] >> (j / 32 * 2) & 3)
		code := nibble(b[64*part:][:64], j) + 16*high
		return Weight{Scaled: f16(b[208:]) * float64(int8(b[192+i/16])) * float64(code-32)}
	}},
}
