package kernels_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir/kernels"
)

// checkAll wants NaN where the truth has it.
func checkAll(t *testing.T, what string, got, want []float64, tolerance float64) {
	t.Helper()
	for i, w := range want {
		if math.IsNaN(w) != math.IsNaN(got[i]) || math.Abs(got[i]-w) > tolerance {
			t.Fatalf("value %d of %s is %g, want %g", i, what, got[i], w)
		}
	}
}

func TestConvolve(t *testing.T) {
	trials(t, "Convolve", 12, func(t *testing.T, in, out irtest.Args) {
		x, taps, state, want := in.Floats("x"), in.Floats("taps"), in.Floats("state"), in.Floats("out")
		stride, width := in.Int("stride"), in.Int("width")
		for run := range slices.Chunk(in.Ints("runs"), kernels.SpanWords) {
			for c := range in.Int("chunks") * kernels.Chunk {
				kept := state[run[2]*3*width+c:]
				inputs := []float64{kept[0], kept[width], kept[2*width]}
				for token := run[0]; token < run[0]+run[1]; token++ {
					inputs = append(inputs, x[token*stride+c])
					sum := 0.
					for i, v := range inputs {
						sum += v * taps[i*width+c]
					}
					want[token*stride+c], inputs = sum*logistic(sum), inputs[1:]
				}
				kept[0], kept[width], kept[2*width] = inputs[0], inputs[1], inputs[2]
			}
		}
		checkAll(t, "out", out.Floats("out"), want, 64*ulp)
		checkAll(t, "the state", out.Floats("state"), state, 0)
	})
}

// The paper's form: S' = decay (I - β k kᵀ) S + β k vᵀ.
func TestDelta(t *testing.T) {
	trials(t, "Delta", 8, func(t *testing.T, in, out irtest.Args) {
		q, k, v, state, want := in.Floats("q"), in.Floats("k"), in.Floats("v"), in.Floats("state"), in.Floats("out")
		dim := in.Int("chunks") * kernels.Chunk
		for run := range slices.Chunk(in.Ints("runs"), kernels.SpanWords) {
			for step := range run[1] * in.Int("heads") {
				token, keyHead := run[0]+step/in.Int("heads"), step%in.Int("heads")
				head := in.Int("first_head") + keyHead
				key, gate, value := token*in.Int("key_stride")+keyHead*dim, token*in.Int("gate_stride")+head, token*in.Int("stride")+head*dim
				decay, beta := in.Floats("decay")[gate], logistic(in.Floats("beta")[gate])
				s := state[run[2]*in.Int("state_size")+head*dim*dim:][:dim*dim]
				old, cell := slices.Clone(s), func(i, j int) int { return (j/32*dim+i)*32 + j%32 }
				for j := range dim {
					want[value+j] = 0
					for i := range dim {
						kept := old[cell(i, j)]
						for m := range dim {
							kept -= beta * k[key+i] * k[key+m] * old[cell(m, j)]
						}
						s[cell(i, j)] = decay*kept + beta*k[key+i]*v[value+j]
						want[value+j] += s[cell(i, j)] * q[key+i]
					}
				}
			}
		}
		checkAll(t, "out", out.Floats("out"), want, 64*ulp)
		checkAll(t, "the state", out.Floats("state"), state, 64*ulp)
	})
}

func TestConvolveBatchIsConvolve(t *testing.T) {
	trials(t, "ConvolveBatch", 12, func(t *testing.T, in, out irtest.Args) {
		want := irtest.Run(t, irtest.IR(t, kernels.Convolve), in)
		checkAll(t, "out", out.Floats("out"), want.Floats("out"), 0)
		checkAll(t, "the state", out.Floats("state"), want.Floats("state"), 0)
	})
}

func TestDeltaBatchIsDeltaForEachGroupOfHeads(t *testing.T) {
	const dim = 64
	trials(t, "DeltaBatch/64", 6, func(t *testing.T, in, out irtest.Args) {
		want, heads, keyHeads := maps.Clone(in), in.Int("heads"), in.Int("key_heads")
		for first := 0; first < heads; first += keyHeads {
			maps.Copy(want, irtest.Args{
				"heads": min(keyHeads, heads-first), "first_head": first, "chunks": dim / kernels.Chunk,
				"key_stride": keyHeads * dim, "stride": heads * dim, "state_size": heads * dim * dim,
			})
			delete(want, "key_heads")
			want = irtest.Run(t, irtest.IR(t, kernels.Delta), want)
		}
		checkAll(t, "out", out.Floats("out"), want.Floats("out"), 0)
		checkAll(t, "the state", out.Floats("state"), want.Floats("state"), 0)
	})
}
