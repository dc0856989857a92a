package kernels_test

import (
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/kernels"
)

func eachFormat(t *testing.T, test func(t *testing.T, f irtest.Format)) {
	for _, f := range irtest.Formats() {
		t.Run(f.Name, func(t *testing.T) { test(t, f) })
	}
}

// coarsened rounds each block of x to 127 steps either side of zero.
func coarsened(x []float64, size int) (rounded []float64) {
	for block := range slices.Chunk(x, size) {
		d := max(slices.Max(block), -slices.Min(block), math.SmallestNonzeroFloat32) / 127
		for _, v := range block {
			rounded = append(rounded, math.Round(v/d)*d)
		}
	}
	return rounded
}

func TestMatMul(t *testing.T) {
	eachFormat(t, func(t *testing.T, f irtest.Format) {
		trials(t, "MatMul/"+f.Name, max(irtest.Trials(f.Name, testenv.Full(), 9, 9), 3), func(t *testing.T, in, out irtest.Args) {
			w, x, width := f.Dequantize(in.Bytes("file")), in.Floats("activations"), in.Int("blocks")*f.Weights
			if f.Float == 0 {
				x = coarsened(x, f.Weights)
			}
			checkRows(t, out.Floats("out"), in.Int("rows"), in.Int("stride"), func(token, row int) (sum, tolerance float64) {
				for i, v := range x[token*width:][:width] {
					w := w[row*width+i]
					sum += (w.Scaled + w.Offset) * v
					tolerance += (math.Abs(w.Scaled) + math.Abs(w.Offset)) * math.Abs(v) * 8 * ulp
				}
				return sum, tolerance
			})
		})
	})
}

func TestMatMulOfATokenIgnoresItsBatch(t *testing.T) {
	const rows, tokens, blocks = 5, 3, 2
	eachFormat(t, func(t *testing.T, f irtest.Format) {
		s, k := irtest.NewSource(1), irtest.IR(t, kernels.MatMul(f.Format))
		file, x := f.Draw(s, rows*blocks), s.Normal(tokens*blocks*f.Weights, 1)
		var alone []int
		for token := range slices.Chunk(x, blocks*f.Weights) {
			alone = append(alone, irtest.Run(t, k, f.MatMul(t, file, token, blocks, rows)).Ints("out")...)
		}
		if together := irtest.Run(t, k, f.MatMul(t, file, x, blocks, rows)).Ints("out"); !slices.Equal(together, alone) {
			t.Errorf("together the bits are %x, one by one %x", together, alone)
		}
	})
}

// The interpreter fails if a code leaves ±127, or if a sum that MatMul assumes is not the one that Quantize wrote.
func TestQuantizeAtAnyMagnitude(t *testing.T) {
	eachFormat(t, func(t *testing.T, f irtest.Format) {
		s, k := irtest.NewSource(2), irtest.IR(t, kernels.MatMul(f.Format))
		file := f.Draw(s, 1)
		for _, deviation := range []float64{0, 1e-44, 1e-30, 1e-20, 1e-10, 1, 1e10, 1e25} {
			x := s.Normal(f.Weights, deviation)
			step := max(slices.Max(x), -slices.Min(x), 1e-20) / 127
			checkRows(t, irtest.Run(t, k, f.MatMul(t, file, x, 1, 1)).Floats("out"), 1, 1, func(_, _ int) (sum, tolerance float64) {
				for i, w := range f.Dequantize(file) {
					sum += (w.Scaled + w.Offset) * x[i]
					tolerance += (math.Abs(w.Scaled) + math.Abs(w.Offset)) * step / 2
				}
				return sum, tolerance
			})
		}
	})
}

func TestQuantizeSkipsTheGapsBetweenRows(t *testing.T) {
	eachFormat(t, func(t *testing.T, f irtest.Format) {
		trials(t, kernels.Quantize(f.Format).String(), 4, func(t *testing.T, in, out irtest.Args) {
			dense := slices.DeleteFunc(in.Floats("x"), math.IsNaN)
			if !slices.Equal(out.Bytes("panel"), f.Panel(t, dense, in.Int("blocks"))) {
				t.Errorf("a stride of %d changes the panel", in.Int("stride"))
			}
		})
	})
}

func TestEmbed(t *testing.T) {
	eachFormat(t, func(t *testing.T, f irtest.Format) {
		trials(t, "Embed/"+f.Name, 6, func(t *testing.T, in, out irtest.Args) {
			w, ids, width := f.Dequantize(in.Bytes("file")), in.Ints("ids"), in.Int("blocks")*f.Weights
			checkRows(t, out.Floats("out"), width, in.Int("stride"), func(token, i int) (_, _ float64) {
				w := w[ids[token]*width+i]
				return w.Scaled + w.Offset, (math.Abs(w.Scaled) + math.Abs(w.Offset)) * ulp
			})
		})
	})
}

func TestUnpackingChangesNoBit(t *testing.T) {
	for _, f := range irtest.Formats() {
		for seed := 0; seed < 3 && f.Float == 0; seed++ {
			run := func(k *kernels.Kernel) []byte {
				return irtest.Run(t, irtest.IR(t, k), irtest.Draw(t, k, irtest.NewSource(seed))).Bytes("out")
			}
			if string(run(kernels.MatMul(f.Format))) != string(run(kernels.MatMulUnpacked(f.Format))) {
				t.Errorf("%s, seed %d: the products differ", f.Name, seed)
			}
		}
	}
}
