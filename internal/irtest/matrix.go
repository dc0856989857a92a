package irtest

import (
	"sync"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// repackers has a kernel for each format's name. Building one takes longer than a trial.
var repackers sync.Map

// Repacked returns a matrix of whole panels, from rows in the file's layout.
func (f Format) Repacked(t T, file []byte, blocks int) []byte {
	t.Helper()
	k, ok := repackers.Load(f.Name)
	if !ok {
		k = Build(t, func(b *ir.Builder) { kernels.Repack(b, f.Format) })
		repackers.Store(f.Name, k)
	}
	return Run(t, k.(*ir.Kernel), f.repackArgs(file, blocks)).Bytes("w")
}

func (f Format) repackArgs(file []byte, blocks int) Args {
	rows := len(file) / f.Bytes / blocks
	size := RoundUp(rows, quant.PanelRows) * blocks * f.PackedBytes()
	return Args{"file": file, "w": make([]byte, size), "rows": rows, "blocks": blocks}
}

// Panel returns the activations x, which have one row for each token, in the form that f multiplies.
func (f Format) Panel(t T, x []float64, blocks int) []byte {
	t.Helper()
	k := Build(t, func(b *ir.Builder) { kernels.Quantize(b, f.Activation()) })
	return Run(t, k, f.quantizeArgs(x, blocks, blocks*f.Weights)).Bytes("panel")
}

func (f Format) quantizeArgs(x []float64, blocks, stride int) Args {
	tokens := len(x) / f.Weights / blocks
	return Args{
		"x": Strided(x, blocks*f.Weights, stride), "panel": Poison(tokens * blocks * f.Activation().Bytes()),
		"tokens": tokens, "blocks": blocks, "stride": stride, "panel_tokens": tokens,
	}
}

// MatMul returns the arguments of a product, with what they were made from as "file" and "activations".
func (f Format) MatMul(t T, file []byte, x []float64, blocks, stride int) Args {
	t.Helper()
	rows, tokens := len(file)/f.Bytes/blocks, len(x)/f.Weights/blocks
	return Args{
		"file": file, "activations": Floats(x...),
		"w": f.Repacked(t, file, blocks), "x": f.Panel(t, x, blocks), "out": PoisonRows(tokens, rows, stride),
		"rows": rows, "tokens": tokens, "blocks": blocks, "stride": stride,
	}
}

func (f Format) unpackArgs(packed []byte, rows, blocks int) Args {
	size := RoundUp(rows, quant.PanelRows) * blocks * f.Unpacked().PackedBytes()
	return Args{"packed": packed, "w": make([]byte, size), "rows": rows, "blocks": blocks}
}

// UnpackedCases returns the descriptions that stage a format's weights on a CPU. Floats have none.
func (f Format) UnpackedCases() []Case {
	if f.Float != 0 {
		return nil
	}
	product, unpack := f.Cases()[0], func(b *ir.Builder) { kernels.Unpack(b, f.Format) }
	return []Case{
		{"Unpack/" + f.Name, unpack, func(t T, s *Source) Args {
			a := product.Draw(t, s)
			return f.unpackArgs(a.Bytes("w"), a.Int("rows"), a.Int("blocks"))
		}},
		{"MatMulUnpacked/" + f.Name, func(b *ir.Builder) { kernels.MatMul(b, f.Unpacked()) }, func(t T, s *Source) Args {
			a := product.Draw(t, s)
			a["w"] = Run(t, Build(t, unpack), f.unpackArgs(a.Bytes("w"), a.Int("rows"), a.Int("blocks"))).Bytes("w")
			return a
		}},
	}
}

// Embed returns the arguments of a lookup, with what the matrix was made from as "file".
func (f Format) Embed(t T, file []byte, ids []int, blocks, stride int) Args {
	t.Helper()
	return Args{
		"file": file, "w": f.Repacked(t, file, blocks), "ids": Ints(ids...), "out": PoisonRows(len(ids), blocks*f.Weights, stride),
		"tokens": len(ids), "blocks": blocks, "stride": stride,
	}
}

// Cases returns the descriptions that depend on the format.
func (f Format) Cases() []Case {
	blocks := func(s *Source) int { return s.Extent(max(2, 96/f.Weights), "block") }
	return []Case{
		{"MatMul/" + f.Name, func(b *ir.Builder) { kernels.MatMul(b, f.Format) }, func(t T, s *Source) Args {
			rows, tokens, blocks := s.Extent(35, "row"), s.Extent(4, "token"), blocks(s)
			return f.MatMul(t, f.Draw(s, rows*blocks), s.Activations(tokens*blocks, f.Weights), blocks, s.Stride(rows))
		}},
		{"Quantize/" + f.Name, func(b *ir.Builder) { kernels.Quantize(b, f.Activation()) }, func(_ T, s *Source) Args {
			tokens, blocks := s.Extent(3, "token"), blocks(s)
			return f.quantizeArgs(s.Activations(tokens*blocks, f.Weights), blocks, s.Stride(blocks*f.Weights))
		}},
		{"Repack/" + f.Name, func(b *ir.Builder) { kernels.Repack(b, f.Format) }, func(_ T, s *Source) Args {
			rows, blocks := s.Extent(19, "row"), blocks(s)
			return f.repackArgs(f.Draw(s, rows*blocks), blocks)
		}},
		{"Embed/" + f.Name, func(b *ir.Builder) { kernels.Embed(b, f.Format) }, func(t T, s *Source) Args {
			rows, blocks, ids := s.Extent(35), blocks(s), make([]int, s.Extent(4, "token"))
			for i := range ids {
				ids[i] = Pick(s, rows-1, s.IntN(rows))
			}
			return f.Embed(t, f.Draw(s, rows*blocks), ids, blocks, s.Stride(blocks*f.Weights))
		}},
	}
}
