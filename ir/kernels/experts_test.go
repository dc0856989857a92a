package kernels_test

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir/kernels"
)

func TestRoute(t *testing.T) {
	trials(t, "Route", 40, func(t *testing.T, in, out irtest.Args) {
		checkRows(t, out.Floats("weights"), in.Int("used"), in.Int("pitch"), func(row, slot int) (_, _ float64) {
			logits, ranked := in.Floats("x")[row*in.Int("stride"):], make([]int, in.Int("experts"))
			for i := range ranked {
				ranked[i] = i
			}
			slices.SortStableFunc(ranked, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
			if got := out.Ints("choices")[row*in.Int("pitch")+slot]; got != ranked[slot] {
				t.Fatalf("slot %d has expert %d, want %d", slot, got, ranked[slot])
			}
			mass := 0.
			for _, e := range ranked[:in.Int("used")] {
				mass += math.Exp(logits[e] - logits[ranked[slot]])
			}
			return 1 / mass, 8 * ulp
		})
	})
}

// A choice indexes the weights next, so it must be an expert even when the logits are of no use.
func TestRouteStaysAmongTheExperts(t *testing.T) {
	k := irtest.IR(t, kernels.Route)
	for _, v := range []float64{math.Inf(-1), math.Inf(1), math.NaN(), -math.MaxFloat32} {
		x := irtest.Floats(slices.Repeat([]float64{v}, kernels.Chunk)...)
		got := irtest.Run(t, k, irtest.Args{
			"x": x, "choices": irtest.Poison(12), "weights": irtest.Poison(12), "rows": 1, "experts": 5, "stride": 0, "used": 3, "pitch": 3,
		}).Ints("choices")
		if slices.Min(got) < 0 || slices.Max(got) >= 5 {
			t.Errorf("logits of %g choose %v", v, got)
		}
	}
}

// ofPair is a pair's entry in an array with a row for each token.
func ofPair[T any](a irtest.Args, array []T, pair int) T {
	return array[pair/a.Int("used")*a.Int("pitch")+pair%a.Int("used")]
}

func TestAddExpertBias(t *testing.T) {
	trials(t, "AddExpertBias", 6, func(t *testing.T, in, out irtest.Args) {
		y, biases, width := in.Floats("y"), in.Floats("biases"), in.Int("chunks")*kernels.Chunk
		checkRows(t, out.Floats("y"), width, width, func(pair, i int) (_, _ float64) {
			return float64(float32(y[pair*width+i] + biases[ofPair(in, in.Ints("choices"), pair)*width+i])), 0
		})
	})
}

func TestCombineExperts(t *testing.T) {
	trials(t, "CombineExperts", 6, func(t *testing.T, in, out irtest.Args) {
		x, width, used := in.Floats("x"), in.Int("chunks")*kernels.Chunk, in.Int("used")
		checkRows(t, out.Floats("out"), width, width, func(row, i int) (sum, tolerance float64) {
			for pair := row * used; pair < (row+1)*used; pair++ {
				term := x[pair*width+i] * ofPair(in, in.Floats("weights"), pair) * in.Floats("scales")[ofPair(in, in.Ints("choices"), pair)]
				sum, tolerance = sum+term, tolerance+math.Abs(term)*float64(used+1)*ulp
			}
			return sum, tolerance
		})
	})
}

func TestGroupSortsThePairsByExpert(t *testing.T) {
	trials(t, "Group", 12, func(t *testing.T, in, out irtest.Args) {
		want, choices, firsts := []int(nil), in.Ints("choices"), in.Ints("firsts")
		for expert := range in.Int("experts") + 1 {
			if got := firsts[expert*kernels.PairRuns]; got != len(want) {
				t.Fatalf("expert %d starts at %d, want %d", expert, got, len(want))
			}
			for pair := range in.Int("tokens") * in.Int("used") {
				if ofPair(in, choices, pair) == expert {
					want = append(want, pair)
				}
			}
		}
		if got := out.Ints("order"); !slices.Equal(got, want) {
			t.Fatalf("the order is %v, want %v", got, want)
		}
	})
}

// Each pair's product must be what MatMul, which is checked against float64, makes of its token and its expert.
func TestMatMulExpertsIsMatMulForEach(t *testing.T) {
	formats := irtest.Formats()
	f := formats[slices.IndexFunc(formats, func(f irtest.Format) bool { return f.Name == "Q4_0" })]
	matMul := irtest.IR(t, kernels.MatMul(f.Format))
	for _, name := range []string{"MatMulExperts/Q4_0", "MatMulGrouped/Q4_0"} {
		trials(t, name, 5, func(t *testing.T, in, out irtest.Args) {
			rows, blocks := in.Int("rows"), in.Int("blocks")
			for pair := range in.Int("tokens") * in.Int("used") {
				file := in.Bytes("file")[ofPair(in, in.Ints("choices"), pair)*rows*blocks*f.Bytes:][:rows*blocks*f.Bytes]
				x := in.Floats("activations")[pair/in.Int("share")*blocks*f.Weights:][:blocks*f.Weights]
				if want := irtest.Run(t, matMul, f.MatMul(t, file, x, blocks, rows)).Bytes("out"); !bytes.HasPrefix(out.Bytes("out")[4*pair*in.Int("stride"):], want) {
					t.Fatalf("%s: pair %d differs", name, pair)
				}
			}
		})
	}
}
