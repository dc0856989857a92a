package recode

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/mix"
	"github.com/crown/crown/runtime/internal/weights/quantize"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func weights(n int) []float32 {
	random, xs := rand.New(rand.NewPCG(1, uint64(n))), make([]float32, n)
	for i := range xs {
		xs[i] = float32(random.NormFloat64())
	}
	return xs
}

func tensor(t *testing.T, name string, typ gguf.Type, dims ...int) gguf.Tensor {
	n := 1
	for _, d := range dims {
		n *= d
	}
	data, err := quantize.Append(nil, typ, weights(n))
	must(t, err)
	return gguf.Tensor{Name: name, Type: typ, Dims: dims, Data: data}
}

func save(t *testing.T, tensors ...gguf.Tensor) string {
	path := filepath.Join(t.TempDir(), "in.gguf")
	meta := gguf.Metadata{"general.architecture": "llama", "llama.block_count": uint32(8), "split.count": uint16(0)}
	must(t, atomicfile.Write(path, func(w io.Writer) error { return gguf.Write(w, meta, tensors, nil) }))
	return path
}

func newJob(t *testing.T, name string) Job {
	m, err := mix.Parse(name)
	must(t, err)
	return Job{Mix: m, Out: filepath.Join(t.TempDir(), "out.gguf"), Log: io.Discard}
}

func open(t *testing.T, path string) *gguf.File {
	f, err := gguf.Open(path)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func TestChunksAndThreadsChangeNoByte(t *testing.T) {
	inputs := []gguf.Tensor{
		tensor(t, "blk.0.ffn_up_exps.weight", gguf.F32, 768, 101, 5), // six chunks, which end inside rows
		tensor(t, "blk.0.ffn_gate.weight", gguf.F32, 96, 3),
		tensor(t, "blk.0.attn_q.weight", gguf.F32, 7, 3),
		tensor(t, "blk.0.ffn_gate_inp.weight", gguf.F16, 256, 300),
		tensor(t, "blk.0.ffn_norm.weight", gguf.F32, 256),
		tensor(t, "blk.0.attn_k.weight", gguf.Q5_K, 256, 2), // which needs no change, and so no flag
		tensor(t, "blk.0.attn_gate.weight", gguf.F32, 256, 0),
	}
	path := save(t, inputs...)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, threads := range []int{1, 5} {
		runtime.GOMAXPROCS(threads)
		job := newJob(t, "Q5_K_M")
		must(t, job.File(t.Context(), path))
		f := open(t, job.Out)
		for i, typ := range []gguf.Type{gguf.Q5_K, gguf.Q5_1, gguf.F16, gguf.F16, gguf.F32, gguf.Q5_K, gguf.Q5_K} {
			got, want := f.Tensors[i], tensor(t, inputs[i].Name, typ, inputs[i].Dims...)
			if got.Type != typ || !slices.Equal(got.Dims, want.Dims) || !bytes.Equal(got.Data, want.Data) {
				t.Errorf("%d threads: %s is %v %v, or its bytes differ", threads, got.Name, got.Type, got.Dims)
			}
		}
		if f.Meta["general.file_type"] != uint32(17) || f.Meta["split.count"] != nil || f.Meta["llama.block_count"] != uint32(8) {
			t.Errorf("the metadata is %v", f.Meta)
		}
	}
}

func TestEveryFormatDecodesAsInTheGGUFPackage(t *testing.T) {
	var tensors []gguf.Tensor
	random := rand.NewChaCha8([32]byte{})
	for _, f := range quant.All() {
		typ, _ := gguf.ParseType(f.Name)
		data := make([]byte, 19*f.Bytes) // more than a panel
		_, _ = random.Read(data)
		for i := range data {
			data[i] &^= 0x40 // so that no float or scale is infinite
		}
		tensors = append(tensors, gguf.Tensor{Name: f.Name, Type: typ, Dims: []int{f.Weights, 19}, Data: data})
	}
	cmd := exec.Command(testenv.Python(t, "gguf"), "../testdata/dequantize.py", save(t, tensors...))
	cmd.Stderr = t.Output()
	out, err := cmd.Output()
	must(t, err)
	for _, tensor := range tensors {
		got, want := make([]float32, 19*tensor.Dims[0]), make([]float32, 19*tensor.Dims[0])
		n, err := binary.Decode(out, binary.LittleEndian, want)
		must(t, err)
		out = out[n:]
		if decoderOf(tensor.Type)(got, tensor.Data); !slices.Equal(got, want) {
			t.Errorf("%v differs", tensor.Type)
		}
	}
}

func TestMemoryDoesNotGrowWithATensor(t *testing.T) {
	const size = 32 << 20
	path := save(t, gguf.Tensor{Name: "a.weight", Type: gguf.F32, Dims: []int{size / 8, 2}, Data: make([]byte, size)})
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(t, newJob(t, "F16").File(t.Context(), path))
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > size/8 {
		t.Errorf("%d bytes were allocated", used)
	}

	source, released := open(t, path).Tensors[0], 0
	release := func(part []byte) { released = cap(source.Data) - cap(part) + len(part) }
	must(t, stream(t.Context(), lagCheck{t, new(int), &released}, quantize.NewRing(), source, source.Type, release))
}

// A lagCheck wants the source's pages released up to what has been written.
type lagCheck struct {
	t                 *testing.T
	written, released *int
}

func (c lagCheck) Write(p []byte) (int, error) {
	if *c.released != *c.written {
		c.t.Fatalf("%d bytes are written and %d released", *c.written, *c.released)
	}
	*c.written += len(p)
	return len(p), nil
}

func TestAFailureLeavesTheOldFile(t *testing.T) {
	good, damaged := tensor(t, "a.weight", gguf.F32, 256, 2), tensor(t, "b.weight", gguf.F32, 256, 1500)
	binary.LittleEndian.PutUint32(damaged.Data[4*70_000:], math.Float32bits(float32(math.NaN())))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, c := range map[string]struct {
		ctx     context.Context
		tensors []gguf.Tensor
	}{
		"tensor b.weight: a weight is NaN": {t.Context(), []gguf.Tensor{good, damaged}},
		"is Q4_0 already":                  {t.Context(), []gguf.Tensor{good, tensor(t, "b.weight", gguf.Q4_0, 32, 2)}},
		"type I8, which cannot be read":    {t.Context(), []gguf.Tensor{{Name: "b.weight", Type: gguf.I8, Dims: []int{2, 2}, Data: make([]byte, 4)}}},
		"no model":                         {t.Context(), nil},
		"canceled":                         {cancelled, []gguf.Tensor{good}},
	} {
		job := newJob(t, "Q8_0")
		must(t, os.WriteFile(job.Out, []byte("old"), 0o666))
		err := job.File(c.ctx, save(t, c.tensors...))
		old, readErr := os.ReadFile(job.Out)
		left, listErr := os.ReadDir(filepath.Dir(job.Out))
		if must(t, errors.Join(readErr, listErr)); !strings.Contains(fmt.Sprint(err), want) || string(old) != "old" || len(left) != 1 {
			t.Errorf("got %v and the files %v, want %q", err, left, want)
		}
	}
}
