package quant

import (
	"strings"

	"github.com/crown/crown/ir"
)

// All returns the built-in formats. Their names and layouts are GGUF's.
func All() []Format {
	return []Format{
		{Name: "F32", Weights: 32, Bytes: 128, Float: ir.F32},
		{Name: "F16", Weights: 32, Bytes: 64, Float: ir.F16},
		{Name: "BF16", Weights: 32, Bytes: 64, Float: ir.BF16},
		{
			Name: "Q8_0", Weights: 32, Bytes: 34, Zero: 128, D: HalfAt(0),
			Code: func(i int) Bits { return Bits{signedByte(2 + i)} },
		},
		{
			Name: "Q4_0", Weights: 32, Bytes: 18, Zero: 8, D: HalfAt(0),
			Code: func(i int) Bits { return Bits{striped(2, 16, 4, i)} },
		},
		{
			Name: "Q4_1", Weights: 32, Bytes: 20, D: HalfAt(0), DMin: HalfAt(2), AddsMin: true, Rare: true,
			Code: func(i int) Bits { return Bits{striped(4, 16, 4, i)} },
		},
		{
			Name: "Q5_0", Weights: 32, Bytes: 22, Zero: 16, D: HalfAt(0),
			Code: func(i int) Bits { return Bits{striped(6, 16, 4, i), striped(2, 1, 1, i)} },
		},
		{
			Name: "Q5_1", Weights: 32, Bytes: 24, D: HalfAt(0), DMin: HalfAt(2), AddsMin: true, Rare: true,
			Code: func(i int) Bits { return Bits{striped(8, 16, 4, i), striped(4, 1, 1, i)} },
		},
		{
			Name: "Q2_K", Weights: 256, Bytes: 84, D: HalfAt(80), DMin: HalfAt(82), Group: 16, Rare: true,
			Scale: func(g int) Bits { return Bits{{Byte: g, Width: 4}} },
			Min:   func(g int) Bits { return Bits{{Byte: g, Shift: 4, Width: 4}} },
			Code:  func(i int) Bits { return Bits{striped(16, 32, 2, i)} },
		},
		{
			Name: "Q3_K", Weights: 256, Bytes: 110, Zero: 4, D: HalfAt(108), Group: 16, ScaleZero: 32,
			Scale: func(g int) Bits { return Bits{striped(96, 8, 4, g), striped(104, 4, 2, g)} },
			Code:  func(i int) Bits { return Bits{striped(32, 32, 2, i), striped(0, 32, 1, i)} },
		},
		{
			Name: "Q4_K", Weights: 256, Bytes: 144, D: HalfAt(0), DMin: HalfAt(2),
			Scale: sixBits(4, 0), Min: sixBits(4, 1),
			Code: func(i int) Bits { return Bits{striped(16, 32, 4, i)} },
		},
		{
			Name: "Q5_K", Weights: 256, Bytes: 176, D: HalfAt(0), DMin: HalfAt(2),
			Scale: sixBits(4, 0), Min: sixBits(4, 1),
			Code: func(i int) Bits { return Bits{striped(48, 32, 4, i), striped(16, 32, 1, i)} },
		},
		{
			Name: "Q6_K", Weights: 256, Bytes: 210, Zero: 32, D: HalfAt(208), Group: 16, ScaleZero: 128,
			Scale: func(g int) Bits { return Bits{signedByte(192 + g)} },
			Code:  func(i int) Bits { return Bits{striped(0, 64, 4, i), striped(128, 32, 2, i)} },
		},
		{
			Name: "IQ4_NL", Weights: 32, Bytes: 18, Table: nonLinear(), Zero: 128, D: HalfAt(0), Rare: true,
			Code: func(i int) Bits { return Bits{striped(2, 16, 4, i)} },
		},
		{
			Name: "IQ4_XS", Weights: 256, Bytes: 136, Table: nonLinear(), Zero: 128, D: HalfAt(0), ScaleZero: 32,
			Scale: func(g int) Bits { return Bits{striped(4, 1, 4, g), striped(2, 1, 2, g)} },
			Code:  func(i int) Bits { return Bits{striped(8, 16, 4, i)} },
		},
		{
			Name: "MXFP4", Weights: 32, Bytes: 17, Zero: 16, D: PowerAt(0),
			Table: []int{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12},
			Code:  func(i int) Bits { return Bits{striped(1, 16, 4, i)} },
		},
		{
			Name: "IQ3_S", Weights: 256, Bytes: 110, Zero: 16, D: HalfAt(0), OddScales: true, Rare: true,
			Table: withSigns(1, 3, 5, 7, 9, 11, 13, 15),
			Scale: func(g int) Bits { return Bits{striped(106, 1, 4, g)} },
			Codebook: &Codebook{
				Grid:  iq3sGrid,
				Index: func(p int) Bits { return Bits{striped(2, 1, 8, p), striped(66, 1, 1, p)} },
				Sign:  func(i int) Bits { return Bits{striped(74, 1, 1, i)} },
			},
		},
		{
			Name: "IQ3_XXS", Weights: 256, Bytes: 98, Zero: 64, D: HalfAt(0), DShift: 2, OddScales: true, Rare: true,
			Table: withSigns(4, 12, 20, 28, 36, 44, 52, 62),
			Scale: func(g int) Bits { return bitsAt(8*(66+4*g)+28, 4) },
			Codebook: &Codebook{
				Grid:  iq3xxsGrid,
				Index: func(p int) Bits { return bitsAt(8*(2+p), 8) },
				Sign:  func(i int) Bits { return evenSigns(8*(66+i/32*4)+i%32/8*7, i) },
			},
		},
		{
			Name: "IQ2_S", Weights: 256, Bytes: 82, Zero: 64, D: HalfAt(0), DShift: 3, Group: 16, OddScales: true, Rare: true,
			Table: withSigns(8, 25, 43),
			Scale: func(g int) Bits { return Bits{striped(74, 1, 4, g)} },
			Codebook: &Codebook{
				Grid:  iq2sGrid,
				Index: func(p int) Bits { return Bits{striped(2, 1, 8, p), striped(66, 1, 2, p)} },
				Sign:  func(i int) Bits { return Bits{striped(34, 1, 1, i)} },
			},
		},
		{
			Name: "IQ2_XS", Weights: 256, Bytes: 74, Zero: 64, D: HalfAt(0), DShift: 3, Group: 16, OddScales: true, Rare: true,
			Table: withSigns(8, 25, 43),
			Scale: func(g int) Bits { return Bits{striped(66, 1, 4, g)} },
			Codebook: &Codebook{
				Grid:  iq2xsGrid,
				Index: func(p int) Bits { return bitsAt(8*(2+2*p), 9) },
				Sign:  func(i int) Bits { return evenSigns(8*(2+i/8*2)+9, i) },
			},
		},
		{
			Name: "IQ2_XXS", Weights: 256, Bytes: 66, Zero: 64, D: HalfAt(0), DShift: 3, OddScales: true, Rare: true,
			Table: withSigns(8, 25, 43),
			Scale: func(g int) Bits { return bitsAt(8*(6+8*g)+28, 4) },
			Codebook: &Codebook{
				Grid:  iq2xxsGrid,
				Index: func(p int) Bits { return bitsAt(8*(2+p/4*8+p%4), 8) },
				Sign:  func(i int) Bits { return evenSigns(8*(6+i/32*8)+i%32/8*7, i) },
			},
		},
	}
}

// nonLinear is the table of the 4-bit i-quants; see newGrid for its credit.
func nonLinear() []int {
	return []int{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
}

// Lookup finds a built-in format by its name, in any letter case.
func Lookup(name string) (Format, bool) {
	for _, f := range All() {
		if strings.EqualFold(f.Name, name) {
			return f, true
		}
	}
	return Format{}, false
}

func signedByte(at int) Piece { return Piece{Byte: at, Width: 8, Flip: 0x80} }

// striped is piece i of an array that fills the lowest bits of a run of bytes, then their next bits, and so on
// until it moves to the next run.
func striped(start, run, width, i int) Piece {
	stripe, stripes := i/run, 8/width
	return Piece{Byte: start + stripe/stripes*run + i%run, Shift: stripe % stripes * width, Width: width}
}

// sixBits reads the scales (which = 0) or mins (1) from the twelve bytes that hold eight of each. The first four
// of a kind have a byte each; the last four have a nibble, and the top bits of those bytes.
func sixBits(start, which int) func(g int) Bits {
	return func(g int) Bits {
		own := start + 4*which + g%4
		if g < 4 {
			return Bits{{Byte: own, Width: 6}}
		}
		return Bits{{Byte: start + 8 + g%4, Shift: 4 * which, Width: 4}, {Byte: own, Shift: 6, Width: 2}}
	}
}
