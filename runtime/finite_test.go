package runtime_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

const notFinite = "NaN or an infinity"

// setFirstWeight makes the first weight or scale of a row a NaN or infinite, in each expert's matrix.
func setFirstWeight(t *testing.T, tensor gguf.Tensor, row int, value float32) {
	t.Helper()
	weights, size := tensor.Type.Block()
	rowBytes, bits := tensor.Dims[0]/weights*size, math.Float32bits(value)
	half := uint16(bits>>16&0x8000 | 0x7c00 | bits>>13&0x3ff)
	for matrix := range slices.Chunk(tensor.Data, rowBytes*tensor.Dims[1]) {
		switch block := matrix[row*rowBytes:]; tensor.Type.String() {
		case "F32":
			binary.LittleEndian.PutUint32(block, bits)
		case "F16", "Q8_0":
			binary.LittleEndian.PutUint16(block, half)
		default:
			t.Fatalf("%s is %v", tensor.Name, tensor.Type)
		}
	}
}

func tensorNamed(t *testing.T, f *gguf.File, name string) gguf.Tensor {
	t.Helper()
	tensor, ok := f.Tensor(name)
	if !ok {
		t.Fatalf("there is no tensor %s", name)
	}
	return tensor
}

// lastLogits opens a model and reads tokens.
func lastLogits(t *testing.T, path string, o runtime.Options, tokens []int32) error {
	o.Tune = "off"
	m, err := runtime.Open(t.Context(), path, o)
	if err != nil {
		return err
	}
	defer func() { must(t, m.Close()) }()
	return m.Feed(t.Context(), []runtime.Input{{Sequence: newSequence(t, m), Tokens: tokens}}, func(int, int, []float32) {})
}

func TestOneWeightThatIsNotFiniteFailsThePass(t *testing.T) {
	t.Parallel()
	values, turn := []float32{float32(math.NaN()), float32(math.Inf(1)), float32(math.Inf(-1))}, 0
	for _, arch := range []string{"llama", "gpt2", "qwen35moe", "gemma4", "gpt-oss"} {
		shape := synth.Tiny(arch)
		sound, err := synth.Build(shape, "Q8_0", 1)
		must(t, err)
		seen := map[string]bool{}
		for _, tensor := range sound.Tensors {
			kind := strings.TrimLeft(strings.TrimPrefix(tensor.Name, "blk."), "0123456789")
			if len(tensor.Dims) < 2 || strings.Contains(kind, "embd") || seen[kind] && !testenv.Full() {
				continue
			}
			seen[kind], turn = true, turn+1
			value, codec := values[turn%len(values)], []string{"f16", "q8_0", "q4_0", "f16"}[turn%4]
			path := writeModel(t, shape, "Q8_0", func(f *gguf.File) { setFirstWeight(t, tensorNamed(t, f, tensor.Name), 0, value) })
			err := lastLogits(t, path, runtime.Options{KeyType: codec, ValueType: codec, Context: 64}, randomTokens(1, 5))
			if text := fmt.Sprint(err); !strings.Contains(text, notFinite) && !strings.Contains(text, tensor.Name) {
				t.Errorf("%s with %v in %s and a cache of %s: got the error %v", arch, value, tensor.Name, codec, err)
			}
		}
	}
}

// The spoiled sequence shares passes with a sound one, and leaves its pages and its state to the next.
func TestAValueThatIsNotFiniteReachesNoOtherSequence(t *testing.T) {
	t.Parallel()
	const spoiled = 7
	sound := slices.DeleteFunc(randomTokens(2, 40), func(token int32) bool { return token == spoiled })
	for i, arch := range []string{"llama", "qwen35moe", "gpt-oss", "mixtral"} {
		shape := synth.Tiny(arch)
		shape.Tied = false
		codec := []string{"f16", "q8_0", "q4_0"}[i%3]
		path := writeModel(t, shape, "Q8_0", func(f *gguf.File) {
			setFirstWeight(t, tensorNamed(t, f, "token_embd.weight"), spoiled, float32(math.NaN()))
		})
		m := openModel(t, path, runtime.Options{Sequences: 2, Context: 128, KeyType: codec, ValueType: codec})
		want := allLogits(t, m, sound, len(sound))

		bad, good := newSequence(t, m), newSequence(t, m)
		must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: bad, Tokens: slices.Repeat([]int32{spoiled}, 100)}, {Sequence: good, Tokens: sound[:9]}}, nil))
		wantError(t, m.Feed(t.Context(), []runtime.Input{{Sequence: bad, Tokens: sound[:1]}}, func(int, int, []float32) {}), notFinite, "token 101")
		var got [][]float32
		must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: good, Tokens: sound[9:], AllLogits: true}}, func(_, _ int, row []float32) {
			got = append(got, slices.Clone(row))
		}))
		if err := sameBits(got, want[9:]); err != nil {
			t.Errorf("%s, beside a spoiled sequence: %v", arch, err)
		}
		bad.Close()
		if err := sameBits(allLogits(t, m, sound, 1), want); err != nil {
			t.Errorf("%s, after a spoiled sequence: %v", arch, err)
		}
	}
}

func TestAValueTooLargeForTheCacheNamesTheWayOut(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"blk.0.attn_k.weight", "blk.0.attn_v.weight"} {
		path := writeModel(t, synth.Tiny("llama"), "F32", func(f *gguf.File) {
			for weight := range slices.Chunk(tensorNamed(t, f, name).Data, 4) {
				binary.LittleEndian.PutUint32(weight, math.Float32bits(1e5*math.Float32frombits(binary.LittleEndian.Uint32(weight))))
			}
		})
		wantError(t, lastLogits(t, path, runtime.Options{}, randomTokens(1, 5)), "too large for the KV cache", "-ctk q8_0 -ctv q8_0")
		must(t, lastLogits(t, path, runtime.Options{KeyType: "q8_0", ValueType: "q8_0"}, randomTokens(1, 5)))
	}
}

func TestAShortenedPassIsNotFailedByOldLogits(t *testing.T) {
	path := writeModel(t, synth.Tiny("llama"), "Q8_0", func(f *gguf.File) {
		setFirstWeight(t, tensorNamed(t, f, "blk.1.ffn_down.weight"), 0, float32(math.NaN()))
	})
	m, err := runtime.Open(t.Context(), path, runtime.Options{Tune: "off"})
	must(t, err)
	defer func() { must(t, m.Close()) }()
	input := []runtime.Input{{Sequence: newSequence(t, m), Tokens: []int32{1, 2, 3}}}
	for _, layers := range []int{0, 1, 0} {
		m.Tuning().Shorten(layers)
		if err := m.Feed(t.Context(), input, func(int, int, []float32) {}); (err == nil) != (layers > 0) {
			t.Errorf("stopping after %d layers: %v", layers, err)
		}
	}
}
