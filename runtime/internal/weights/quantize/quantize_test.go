package quantize

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
)

const (
	columns = 256
	count   = 128 * columns
)

// draws are kinds of weights. The first is the plain Gaussian.
var draws = []struct {
	name string
	draw func(r *rand.Rand, i int) float64
}{
	{"gaussian", func(r *rand.Rand, _ int) float64 { return 0.02 * r.NormFloat64() }},
	{"uniform", func(r *rand.Rand, _ int) float64 { return 2*r.Float64() - 1 }},
	{"heavy tails", func(r *rand.Rand, _ int) float64 { return 0.05 * r.NormFloat64() * math.Exp(r.NormFloat64()) }},
	{"uneven groups", func(r *rand.Rand, i int) float64 { return r.NormFloat64() * float64(1+i/32%7) }},
	{"positive", func(r *rand.Rand, _ int) float64 { return 3 + r.NormFloat64() }},
	{"negative", func(r *rand.Rand, _ int) float64 { return -3 + r.NormFloat64() }},
	{"sparse", func(r *rand.Rand, _ int) float64 { return r.NormFloat64() * float64(r.IntN(8)/7) }},
}

func sample(kind int) []float32 {
	r := rand.New(rand.NewPCG(1, uint64(kind)))
	xs := make([]float32, count)
	for i := range xs {
		xs[i] = float32(draws[kind].draw(r, i))
	}
	return xs
}

// save writes each list of weights as one tensor of a file that llama-quantize accepts.
func save(t *testing.T, typ gguf.Type, weights ...[]float32) string {
	t.Helper()
	meta := gguf.Metadata{"general.architecture": "llama", "llama.attention.layer_norm_rms_epsilon": float32(1e-5)}
	for key, n := range map[string]int{
		"block_count": len(weights), "context_length": 8, "embedding_length": columns,
		"feed_forward_length": count / columns, "attention.head_count": 4, "vocab_size": 8,
	} {
		meta["llama."+key] = uint32(n)
	}
	var tensors []gguf.Tensor
	for i, xs := range weights {
		data, err := Append(nil, typ, xs)
		if err != nil {
			t.Fatal(err)
		}
		tensors = append(tensors, gguf.Tensor{
			Name: fmt.Sprintf("blk.%d.ffn_up.weight", i), Type: typ, Dims: []int{columns, len(xs) / columns}, Data: data,
		})
	}
	var file bytes.Buffer
	if err := gguf.Write(&file, meta, tensors, nil); err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "weights.gguf")
	if err := os.WriteFile(path, file.Bytes(), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// dequantize decodes every tensor of the files with the gguf package.
func dequantize(t *testing.T, paths ...string) []float32 {
	t.Helper()
	cmd := exec.Command(testenv.Python(t, "gguf"), append([]string{"testdata/dequantize.py"}, paths...)...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	xs := make([]float32, len(out)/4)
	if _, err := binary.Decode(out, binary.LittleEndian, xs); err != nil {
		t.Fatal(err)
	}
	return xs
}

// relativeError is the RMS of got - want over the RMS of want.
func relativeError(got, want []float32) float64 {
	var errs, squares float64
	for i, x := range want {
		e := float64(got[i]) - float64(x)
		errs, squares = errs+e*e, squares+float64(x)*float64(x)
	}
	return math.Sqrt(errs / squares)
}

func TestErrorIsWhatTheFormatGives(t *testing.T) {
	// Rounding to a step s leaves an RMS error of s/√12. Of 32 Gaussian weights, the largest magnitude is about
	// 2.4σ and the range 4.2σ; of 16, the largest is 2.15σ. A float with p significant bits has a step of at most
	// 2^(1-p) of the value, and of about 0.72 of that on average.
	steps := map[gguf.Type]float64{
		gguf.F32: 0, gguf.F16: 0.72 / 1024, gguf.BF16: 0.72 / 128,
		gguf.Q8_0: 2.4 / 127, gguf.Q4_0: 2.4 / 8, gguf.Q5_0: 2.4 / 16, gguf.Q4_1: 4.2 / 15,
		gguf.Q5_1: 4.2 / 31, gguf.Q4_K: 4.2 / 15, gguf.Q5_K: 4.2 / 31, gguf.Q6_K: 2.15 / 32,
	}
	// A constant is missed only by the rounding of the scales; under the least f16, it becomes 0.
	constants := []float32{0, 1, -1, 0.3, maxF16, -maxF16, 1e-25, -1e-42}
	gaussian := sample(0)
	weights := slices.Clone(gaussian)
	for _, c := range constants {
		weights = append(weights, slices.Repeat([]float32{c}, columns)...)
	}
	types := slices.Sorted(maps.Keys(encoders))
	var paths []string
	for _, typ := range types {
		paths = append(paths, save(t, typ, weights))
	}
	all := dequantize(t, paths...)
	for i, typ := range types {
		got := all[i*len(weights):][:len(weights)]
		if e, want := relativeError(got, gaussian), steps[typ]/math.Sqrt(12); e > 1.05*want {
			t.Errorf("%v: relative error %.3g, want at most %.3g", typ, e, want)
		}
		for j := count; j < len(weights); j++ {
			if x := weights[j]; !(abs(got[j]-x) <= abs(x)/256+1e-20) {
				t.Errorf("%v: a block of %g decodes to %g", typ, x, got[j])
				break
			}
		}
	}
}

func TestAgainstLlamaQuantize(t *testing.T) {
	tool := testenv.Tool(t, "llama-quantize")
	var weights [][]float32
	for kind := range draws {
		weights = append(weights, sample(kind))
	}
	source := save(t, gguf.F32, weights...)
	for _, typ := range slices.Sorted(maps.Keys(encoders)) {
		t.Run(typ.String(), func(t *testing.T) {
			theirs := filepath.Join(t.TempDir(), "theirs.gguf")
			if out, err := exec.Command(tool, "--pure", source, theirs, typ.String(), "1").CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			f, err := gguf.Open(theirs)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = f.Close() }()
			var decoded []float32
			if strings.HasSuffix(typ.String(), "_K") {
				decoded = dequantize(t, save(t, typ, weights...), theirs)
			}
			for i, xs := range weights {
				if f.Tensors[i].Type != typ {
					t.Fatalf("llama-quantize wrote %v", f.Tensors[i].Type)
				}
				if decoded == nil { // the format leaves no choice to the encoder
					if ours, _ := Append(nil, typ, xs); !bytes.Equal(ours, f.Tensors[i].Data) {
						t.Errorf("%s: the bytes differ from llama-quantize's", draws[i].name)
					}
					continue
				}
				ratio := relativeError(decoded[i*count:], xs) / relativeError(decoded[(len(weights)+i)*count:], xs)
				t.Logf("%s: %.3f times llama-quantize's RMS error", draws[i].name, ratio)
				if !(ratio <= 1.02) {
					t.Errorf("%s: want at most 1.02", draws[i].name)
				}
			}
		})
	}
}

func TestReusedBuffer(t *testing.T) {
	xs := sample(0)[:2*columns]
	for typ := range encoders {
		want, _ := Append(nil, typ, xs)
		dirty := bytes.Repeat([]byte{0xff}, 1+len(want))
		if got, err := Append(dirty[:1], typ, xs); err != nil || got[0] != 0xff || !bytes.Equal(got[1:], want) {
			t.Errorf("%v: a used buffer changes the result (error %v)", typ, err)
		}
	}
}

func TestBadInput(t *testing.T) {
	block := func(x float64) []float32 { return append(make([]float32, 255), float32(x)) }
	for _, c := range []struct {
		typ  gguf.Type
		src  []float32
		want string
	}{
		{gguf.IQ4_XS, block(0), "cannot encode IQ4_XS"},
		{gguf.Q4_K, make([]float32, 32), "blocks hold 256"},
		{gguf.Q8_0, block(math.NaN()), "a weight is NaN"},
		{gguf.F32, block(math.Inf(-1)), "a weight is -Inf"},
		{gguf.F16, block(70000), "70000 is too large for F16"},
		{gguf.Q6_K, block(-1e30), "too large for Q6_K"},
	} {
		if _, err := Append(nil, c.typ, c.src); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("error %v, want %q", err, c.want)
		}
	}
}

func TestNothingIsFused(t *testing.T) { testenv.CheckUnfused(t) }

func BenchmarkAppend(b *testing.B) {
	xs := sample(0)
	for _, typ := range slices.Sorted(maps.Keys(encoders)) {
		b.Run(typ.String(), func(b *testing.B) {
			b.SetBytes(4 * count)
			var dst []byte
			for b.Loop() {
				dst, _ = Append(dst[:0], typ, xs)
			}
		})
	}
}

func ExampleAppend() {
	weights := make([]float32, 32)
	weights[0], weights[1] = 127, -3.2
	block, err := Append(nil, gguf.Q8_0, weights)
	fmt.Println(len(block), int8(block[2]), int8(block[3]), err)
	// Output: 34 127 -3 <nil>
}
