//go:build unix

package runtime_test

import (
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/isa"
	"github.com/crown/crown/internal/testenv"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/synth"
)

// onWrite is a log that acts when it is written to.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestAModelThatShrinksWhileItLoadsIsNamed(t *testing.T) {
	for _, keep := range []func(int64) int64{func(n int64) int64 { return n / 2 }, func(n int64) int64 { return n - 1 }} {
		path := writeModel(t, synth.Tiny("llama"), "Q8_0")
		info, err := os.Stat(path)
		must(t, err)
		// The warning about the context comes between the header and the weights.
		cut := onWrite(func() { must(t, os.Truncate(path, keep(info.Size()))) })
		_, err = runtime.Open(t.Context(), path, runtime.Options{Tune: "off", Threads: 3, Context: 1 << 14, Log: cut})
		wantError(t, err, path+" shrank")
	}
}

// overrideMatMuls returns options under which the Q8_0 matmuls run from memory that the Go runtime knows nothing of.
func overrideMatMuls(t *testing.T) runtime.Options {
	o := runtime.Options{ISA: map[string]string{"amd64": "avx2", "arm64": "neon"}[goruntime.GOARCH], Override: t.TempDir()}
	if testenv.Tool(t, "go"); !slices.Contains(isa.Usable(), o.ISA) {
		t.Skip("this CPU has no assembly kernels")
	}
	for _, e := range catalogue.Entries(slices.DeleteFunc(quant.All(), func(f quant.Format) bool { return f.Name != "Q8_0" })) {
		if e.ISA.Name == o.ISA && e.Kernel == "MatMul" && e.Format == "Q8_0" {
			src, err := e.Emit(nil)
			must(t, err)
			must(t, os.WriteFile(filepath.Join(o.Override, e.Name()+".s"), []byte("#include \"textflag.h\"\n\n"+src.Code), 0o666))
		}
	}
	return o
}

func TestAnImageThatShrinksWhileItRunsIsNamed(t *testing.T) {
	home := t.TempDir()
	t.Setenv("CROWN_HOME", home)
	shape := synth.Tiny("qwen3")
	shape.Vocab = 130_000 // which makes the weights worth an image
	path, tokens := writeModel(t, shape, "Q8_0"), randomTokens(1, 1)
	want := allLogits(t, openModel(t, path, runtime.Options{}), tokens, 1)
	images, _ := filepath.Glob(filepath.Join(home, "images", "*.image"))
	if len(images) != 1 {
		t.Fatalf("the images are %v", images)
	}
	for name, options := range map[string]func(*testing.T) runtime.Options{
		"generated": func(*testing.T) runtime.Options { return runtime.Options{} }, "overridden": overrideMatMuls,
	} {
		t.Run(name, func(t *testing.T) {
			o := options(t)
			o.Threads = 3
			m := openModel(t, path, o)
			whole, err := os.Stat(images[0])
			must(t, err)
			must(t, os.Truncate(images[0], whole.Size()*3/4)) // inside the output's matrix, so the fault is in a matmul
			s := newSequence(t, m)
			for range 2 {
				err := m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens, AllLogits: true}}, func(int, int, []float32) {
					t.Error("a pass without weights gave logits")
				})
				wantError(t, err, images[0]+" shrank")
			}
			must(t, m.Close())
			must(t, sameBits(allLogits(t, openModel(t, path, runtime.Options{}), tokens, 1), want)) // which makes the image again
		})
	}
}
