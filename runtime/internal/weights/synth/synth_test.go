package synth

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/arch"
	"github.com/crown/crown/runtime/internal/weights/mix"
)

func save(t *testing.T, s Shape, mix string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.gguf")
	if err := atomicfile.Write(path, func(w io.Writer) error { return Write(w, s, mix, 1) }); err != nil {
		t.Fatal(err)
	}
	return path
}

func build(t testing.TB, s Shape, mix string, seed uint64) *gguf.File {
	t.Helper()
	f, err := Build(s, mix, seed)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

func tensorsOf(t *testing.T, s Shape) []gguf.Tensor {
	t.Helper()
	f, err := Describe(s, "F32")
	if err != nil {
		t.Fatal(err)
	}
	return f.Tensors
}

func run(t *testing.T, name string, args ...string) []byte {
	t.Helper()
	var log bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &log)
	}
	return out
}

func TestBuildEqualsWriteAndFollowsTheSeed(t *testing.T) {
	for _, name := range mix.Names() {
		f, other := build(t, Tiny("llama"), name, 1), build(t, Tiny("llama"), name, 2)
		var built, written bytes.Buffer
		if gguf.Write(&built, f.Meta, f.Tensors, nil) != nil || Write(&written, Tiny("llama"), name, 1) != nil ||
			!bytes.Equal(built.Bytes(), written.Bytes()) {
			t.Errorf("%s: Build and Write differ", name)
		}
		gate, _ := f.Tensor("blk.0.ffn_gate.weight")
		up, _ := f.Tensor("blk.0.ffn_up.weight")
		otherUp, _ := other.Tensor("blk.0.ffn_up.weight")
		if bytes.Equal(up.Data, gate.Data) || bytes.Equal(up.Data, otherUp.Data) {
			t.Errorf("%s: weights repeat between tensors or seeds", name)
		}
	}
}

func TestShapesHaveThePublishedSizes(t *testing.T) {
	for name, want := range map[string]int{"llama-3.2-1b": 1_235_814_400, "llama-3.1-8b": 8_030_261_248, "Qwen3-0.6B": 596_049_920,
		"smollm2-135m": 134_515_008, "qwen2.5-0.5b": 494_032_768, "gpt2": 124_439_808} {
		s, err := Lookup(name)
		if err != nil {
			t.Fatal(err)
		}
		got := 0
		for _, tensor := range tensorsOf(t, s) {
			if size, _ := sizes(tensor); tensor.Name != arch.RopeFactors {
				got += size / 4
			}
		}
		if got != want {
			t.Errorf("%s has %d weights, want %d", name, got, want)
		}
	}
}

func TestErrors(t *testing.T) {
	_, unknown := Lookup("x")
	mamba := Tiny("llama")
	mamba.Arch = "mamba"
	for want, err := range map[string]error{
		"llama-3.2-1b":         unknown,
		`architecture "mamba"`: Write(io.Discard, mamba, "F16", 0),
		"Q4_K_M":               Write(io.Discard, Tiny("llama"), "Q9", 0),
		"block_count":          Write(io.Discard, Shape{Arch: "llama"}, "F16", 0),
	} {
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMoments(t *testing.T) {
	python := testenv.Python(t, "gguf")
	s := Tiny("gpt2")
	s.FFN = 8192 // makes the K-quants' scales subnormal
	s.Layers = 1
	args := []string{"testdata/moments.py"}
	for _, name := range mix.Names() {
		args = append(args, save(t, s, name))
	}
	var files []map[string][2]float64
	if err := json.Unmarshal(run(t, python, args...), &files); err != nil {
		t.Fatal(err)
	}
	for i, name := range mix.Names() {
		for _, tensor := range tensorsOf(t, s) {
			mean, deviation, slack := 0.0, 1/math.Sqrt(float64(tensor.Dims[0])), 0.05
			if len(tensor.Dims) == 1 { // of 256 values or more, whose mean has an error of 1/16
				deviation, slack = 0.05, 0.25
			}
			if strings.HasSuffix(tensor.Name, "_norm.weight") {
				mean, deviation = 1, 0.1
			}
			if got := files[i][tensor.Name]; math.Abs(got[0]-mean) > slack*deviation || math.Abs(got[1]-deviation) > slack*deviation {
				t.Errorf("%s %s: mean and deviation are %v, want %v and %v", name, tensor.Name, got, mean, deviation)
			}
		}
	}
}

func TestTypesAreLlamaQuantizes(t *testing.T) {
	quantize := testenv.Tool(t, "llama-quantize")
	deep := Tiny("llama")
	deep.Layers, deep.Width, deep.FFN, deep.Heads, deep.KVHeads, deep.HeadDim = 18, 96, 256, 2, 1, 16
	for _, s := range []Shape{deep, Tiny("gpt2")} {
		source := save(t, s, "F32")
		for _, name := range mix.Names() {
			if !testenv.Full() && name != "Q4_K_M" && name != "Q4_0" {
				continue
			}
			run(t, quantize, source, source+name, name, "1")
			theirs, err := gguf.Open(source + name)
			if err != nil {
				t.Fatal(err)
			}
			ours := build(t, s, name, 1)
			for _, tensor := range ours.Tensors {
				if want, ok := theirs.Tensor(tensor.Name); !ok || want.Type != tensor.Type {
					t.Errorf("%s: %s is %v, want %v", ours.Path, tensor.Name, tensor.Type, want.Type)
				}
			}
			if got, want := ours.Meta["general.file_type"], theirs.Meta["general.file_type"]; got != want {
				t.Errorf("%s: file type %v, want %v", ours.Path, got, want)
			}
			_ = theirs.Close()
		}
	}
}

func TestRunsInLlamaCpp(t *testing.T) {
	debug := testenv.Tool(t, "llama-debug")
	for i, arch := range []string{"llama", "qwen2", "qwen3", "gpt2"} {
		mixes := []string{"Q4_K_M", "Q4_1", "Q8_0", "F16"}[i : i+1]
		if testenv.Full() {
			mixes = mix.Names()
		}
		for _, name := range mixes {
			dir := t.TempDir()
			run(t, debug, "-m", save(t, Tiny(arch), name), "-t", "1", "-p", "a bad Café", "--save-logits", "--logits-output-dir", dir)
			data, err := os.ReadFile(filepath.Join(dir, "llamacpp-model.bin"))
			if err != nil || len(data) != 4*301 {
				t.Fatalf("%s %s: %d bytes of logits, %v", arch, name, len(data), err)
			}
			sum := 0.0
			for field := range slices.Chunk(data, 4) {
				sum += math.Pow(float64(math.Float32frombits(le.Uint32(field))), 2)
			}
			if rms := math.Sqrt(sum / 301); !(rms > 0.7 && rms < 1.4) {
				t.Errorf("%s %s: the logits' root mean square is %v, want about 1", arch, name, rms)
			}
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	shape, _ := Lookup("llama-3.2-1b")
	for b.Loop() {
		build(b, shape, "Q4_0", 1)
	}
}

func ExampleBuild() {
	model, err := Build(Tiny("qwen3"), "q4_k_m", 1)
	if err != nil {
		panic(err)
	}
	embedding, _ := model.Tensor("token_embd.weight")
	fmt.Println(model.Path, embedding.Type, embedding.Dims)
	// Output: tiny-qwen3:Q4_K_M Q6_K [256 301]
}
