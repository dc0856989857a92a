package irtest

import (
	"math"
	"slices"
	"strings"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// Case is a description, and a way to draw arguments for it. No buffer is longer than the call needs.
type Case struct {
	Name     string // the description's, then "/" and the format if it takes one
	Describe func(*ir.Builder)
	Draw     func(T, *Source) Args
}

// Cases returns every description, in every format.
func Cases() []Case {
	cases := []Case{
		{"RMSNorm", kernels.RMSNorm, drawNorm},
		{"LayerNorm", kernels.LayerNorm, drawNorm},
		{"Add", kernels.Add, drawUpdate},
		{"SwiGLU", kernels.SwiGLU, drawUpdate},
		{"GeGLU", kernels.GeGLU, drawUpdate},
		{"ClampedGLU", kernels.ClampedGLU, drawUpdate},
		{"BiasGELU", kernels.BiasGELU, drawUpdate},
		{"BiasErfGELU", kernels.BiasErfGELU, drawUpdate},
		{"Gate", kernels.Gate, drawUpdate},
		{"GateRows", kernels.GateRows, drawUpdate},
		{"Decay", kernels.Decay, drawDecay},
		{"Scale", kernels.Scale, drawUpdate},
		{"SoftCap", kernels.SoftCap, drawUpdate},
		{"Slice", kernels.Slice, drawSlice},
		{"Route", kernels.Route, drawRoute},
		{"AddChosen", kernels.AddChosen, drawSlots},
		{"Blend", kernels.Blend, drawSlots},
		{"Convolve", kernels.Convolve, drawConvolve},
		{"Delta", kernels.Delta, drawDelta},
		{"Argmax", kernels.Argmax, drawArgmax},
		{"Angles", kernels.Angles, drawAngles},
		{"RopeAdjacent", kernels.RopeAdjacent, drawRope(0)},
		{"RopeHalves", kernels.RopeHalves, drawRope(0, 3, 32)},
		{"Merge", kernels.Merge, drawMerge},
		{"Gather", kernels.Gather, drawGather},
	}
	for _, c := range kernels.Codecs() {
		cases = append(cases, codecCases(c)...)
	}
	for _, f := range Formats() {
		cases = append(cases, f.Cases()...)
	}
	return cases
}

// Find returns the case of a kernel and its format, activation form or shape of heads.
func Find(kernel, format string) (Case, bool) {
	if h, ok := kernels.ParseHeads(format); ok && kernel == "AttendBatch" {
		return AttendBatch(h), true
	}
	for _, f := range Formats() {
		if format == f.Activation().Name() {
			format = f.Name
		}
	}
	for _, c := range append(CPUCases(), GPUCases()...) {
		if c.Name == strings.TrimSuffix(kernel+"/"+format, "/") {
			return c, true
		}
	}
	return Case{}, false
}

// Kernel is the name of the case's description.
func (c Case) Kernel() string {
	name, _, _ := strings.Cut(c.Name, "/")
	return name
}

// chunks draws the width of a row, in chunks and in values.
func (s *Source) chunks(axes ...string) (chunks, width int) {
	met := func(axis string) bool { return axis != "chunk" && kernels.Chunk%max(s.Steps[axis], 1) == 0 } // by any width
	chunks = s.Extent(3, slices.DeleteFunc(axes, met)...)
	return chunks, chunks * kernels.Chunk
}

func drawNorm(_ T, s *Source) Args {
	chunks, width := s.chunks("chunk", "column")
	rows, xStride, outStride := s.Extent(3, "row"), s.Stride(width), s.Stride(width)
	x := s.Normal(rows*width, Pick(s, 0, 1e-3, 1, 1e4))
	return Args{
		"x": Strided(x, width, xStride), "gain": Floats(s.Normal(width, 1)...), "out": PoisonRows(rows, width, outStride),
		"rows": rows, "chunks": chunks, "x_stride": xStride, "out_stride": outStride, "eps": Pick(s, 1e-5, 1e-6),
	}
}

func drawUpdate(_ T, s *Source) Args {
	chunks, width := s.chunks("column")
	rows, xStride, yStride := s.Extent(3, "row"), Pick(s, 0, s.Stride(width)), s.Stride(width)
	return Args{
		"x":    Strided(s.Normal(rows*width, 1), width, xStride),
		"y":    Strided(s.Normal(rows*width, Pick(s, 0.1, 1, 5, 100)), width, yStride),
		"rows": rows, "chunks": chunks, "x_stride": xStride, "y_stride": yStride, "scalar": Pick(s, 1.5, 30),
	}
}

// drawDecay draws rates that are negative, as a model's are.
func drawDecay(t T, s *Source) Args {
	a := drawUpdate(t, s)
	for x := a.Bytes("x"); len(x) > 0; x = x[4:] {
		x[3] |= 0x80
	}
	return a
}

func drawSlice(_ T, s *Source) Args {
	chunks, width := s.chunks("column")
	rows, first := s.Extent(3, "row"), s.IntN(40)
	stride := s.Stride(first + width)
	x := Strided(s.Normal(rows*(first+width), 1), first+width, stride)
	return Args{"x": x, "out": Poison(4 * rows * width), "rows": rows, "chunks": chunks, "x_stride": stride, "first": first}
}

func drawGather(_ T, s *Source) Args {
	chunks, width := s.chunks("column")
	rows := s.Extent(3, "row")
	ids := s.Perm(rows + 2)[:rows]
	return Args{"x": Floats(s.Normal((rows+2)*width, 1)...), "ids": Ints(ids...), "out": Poison(4 * rows * width), "rows": rows, "chunks": chunks}
}

// drawArgmax draws rows with ties, often all negative, and followed by greater values that must be ignored.
func drawArgmax(_ T, s *Source) Args {
	chunks, whole := s.chunks("chunk")
	rows, width, stride := s.Extent(3, "row"), kernels.Chunk*(chunks-1)+s.Extent(kernels.Chunk), s.Stride(whole)
	x, shift := s.Normal(rows*whole, Pick(s, 0, 1., 100)), Pick(s, 0.5, -1000.5)
	for i := range x {
		if x[i] = math.Round(x[i]) + shift; i%whole >= width {
			x[i] = Pick(s, 1e9, math.NaN())
		}
	}
	return Args{"x": Strided(x, whole, stride), "out": Poison(4 * rows), "rows": rows, "width": width, "stride": stride}
}

// Angles returns the arguments for the angles of the given positions.
func Angles(positions []int, frequencies []float64) Args {
	return Args{
		"positions": Ints(positions...), "frequencies": Floats(frequencies...), "angles": Poison(8 * len(positions) * len(frequencies)),
		"tokens": len(positions), "chunks": len(frequencies) / kernels.Chunk, "gain": 1., "heat": 0., "period": 1.,
	}
}

func drawAngles(_ T, s *Source) Args {
	_, dim := s.chunks("channel")
	positions := make([]int, s.Extent(4, "token"))
	for i := range positions {
		positions[i] = s.IntN(Pick(s, 1, 100, 1<<17))
	}
	a := Angles(positions, s.Normal(dim, 1))
	a["gain"], a["heat"], a["period"] = Pick(s, 1, 1.3), Pick(s, 0, 0.1), Pick(s, 16., 4096)
	return a
}

// Rope returns the arguments for rotating x, which is [token, head, channel]. Only [kernels.RopeHalves] takes a gap.
func Rope(x []float64, angles []byte, heads, dim, gap int) Args {
	return Args{
		"x": Strided(x, dim, dim+gap), "angles": angles, "out": Poison(4 * len(x)),
		"tokens": len(x) / heads / dim, "heads": heads, "chunks": dim / kernels.Chunk, "pitch": dim + gap,
	}
}

func drawRope(gaps ...int) func(T, *Source) Args {
	return func(_ T, s *Source) Args {
		_, dim := s.chunks("channel")
		tokens, heads := s.Extent(3, "token"), s.Extent(3, "head")
		return Rope(s.Normal(tokens*heads*dim, 1), Floats(s.Normal(2*tokens*dim, 1)...), heads, dim, Pick(s, gaps...))
	}
}
