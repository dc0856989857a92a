package irtest

import (
	"maps"
	"math"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// GPUCases returns the descriptions that only a GPU runs, but for [AttendBatch].
func GPUCases() []Case {
	cases := []Case{{"Tally", kernels.Tally, drawGroup}, {"Group", kernels.Group, drawGroup}}
	for _, f := range Formats() {
		cases = append(cases, f.chosenCase("MatMulChosen", false), f.chosenCase("MatMulGrouped", true))
	}
	return cases
}

// drawRoute draws logits with ties, followed by greater values that must be ignored.
func drawRoute(_ T, s *Source) Args {
	rows, experts := s.Extent(3, "row"), Pick(s, 1, 8, 32, 70)
	used, whole := s.Extent(min(experts, 5)), RoundUp(experts, kernels.Chunk)
	x, stride, pitch := s.Normal(rows*whole, Pick(s, 0, 2., 50)), s.Stride(whole), s.Stride(used)
	for i := range x {
		if x[i] = math.Round(x[i]) + 0.5; i%whole >= experts {
			x[i] = Pick(s, 1e9, math.NaN())
		}
	}
	return Args{
		"x": Strided(x, whole, stride), "choices": PoisonRows(rows, used, pitch), "weights": PoisonRows(rows, used, pitch),
		"rows": rows, "experts": experts, "stride": stride, "used": used, "pitch": pitch,
	}
}

// choices draws each row's experts.
func (s *Source) choices(rows, experts int) Args {
	used := s.Extent(min(experts, 3))
	pitch := s.Stride(used)
	data := PoisonRows(rows, used, pitch)
	for row := range rows {
		copy(data[4*row*pitch:], Ints(s.Perm(experts)[:used]...))
	}
	return Args{"choices": data, "rows": rows, "pairs": rows * used, "experts": experts, "used": used, "pitch": pitch}
}

func drawSlots(_ T, s *Source) Args {
	const experts = 4
	chunks, width := s.chunks("column")
	a := s.choices(s.Extent(3, "row"), experts)
	a["chunks"], a["biases"], a["out"] = chunks, Floats(s.Normal(experts*width, 1)...), Poison(4*a.Int("rows")*width)
	a["x"], a["weights"] = Floats(s.Normal(a.Int("pairs")*width, 1)...), Strided(s.Normal(a.Int("pairs"), 1), a.Int("used"), a.Int("pitch"))
	a["y"], a["scales"] = a["x"], Floats(s.Normal(experts, 1)...)
	return a
}

// tallied adds to choices what Tally makes of them, and room for all that Group may.
func tallied(t T, a Args) Args {
	a["bunches"] = (a.Int("pairs") + a.Int("experts")*(kernels.Bunch-1)) / kernels.Bunch
	a["tallies"], a["places"], a["order"] = Poison(4*a.Int("experts")), Poison(4*a.Int("pairs")), Poison(4*kernels.Bunch*a.Int("bunches"))
	return Run(t, Build(t, kernels.Tally), a)
}

func drawGroup(t T, s *Source) Args { return tallied(t, s.choices(s.Extent(60), s.Extent(9))) }

// chosenCase keeps what the buffers were made from as "file" and "activations".
func (f Format) chosenCase(name string, grouped bool) Case {
	describe := func(b *ir.Builder) { kernels.MatMulChosen(b, f.Format, grouped) }
	return Case{name + "/" + f.Name, describe, func(t T, s *Source) Args {
		const experts = 2
		a, rows, blocks := s.choices(s.Extent(3), experts), s.Extent(20, "row"), s.Extent(max(1, 64/f.Weights))
		places, share := a.Int("pairs"), Pick(s, 1, a.Int("used"))
		if a["bunches"] = places; grouped {
			a = Run(t, Build(t, kernels.Group), tallied(t, a))
			places = a.Int("bunches") * kernels.Bunch
		}
		var file, matrices []byte
		for range experts {
			one := f.Draw(s, rows*blocks)
			file, matrices = append(file, one...), append(matrices, f.Repacked(t, one, blocks)...)
		}
		x, stride := s.Activations(a.Int("pairs")/share*blocks, f.Weights), s.Stride(rows)
		maps.Copy(a, Args{
			"file": file, "activations": Floats(x...), "w": matrices, "x": f.Panel(t, x, blocks), "out": PoisonRows(places, rows, stride),
			"rows": rows, "blocks": blocks, "stride": stride, "share": share,
		})
		return a
	}}
}
