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
	}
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
