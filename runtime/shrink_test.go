//go:build unix

package runtime_test

import (
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/weights/synth"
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

func TestAModelThatIsOverwrittenWhileItLoadsIsNamed(t *testing.T) {
	path := writeModel(t, synth.Tiny("llama"), "Q8_0")
	must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	overwrite := onWrite(func() { addNoise(t, path, 0.9) })
	_, err := runtime.Open(t.Context(), path, runtime.Options{Tune: "off", Context: 1 << 14, Log: overwrite})
	wantError(t, err, path+" was written to")
}

func TestPreparedWeightsThatAreOverwrittenWhileTheyRunFailThePass(t *testing.T) {
	path, tokens := largeModel(t), randomTokens(1, 1)
	want, _ := logitsAndLog(t, path, tokens, runtime.Options{})
	m := openModel(t, path, runtime.Options{})
	logitsAndLog(t, path, tokens, runtime.Options{}) // another load sets the file's time, which is no damage
	must(t, sameBits(allLogits(t, m, tokens, 1), want))

	addNoise(t, preparedFile(t), 0.9)
	s := newSequence(t, m)
	for range 2 {
		err := m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens}}, func(int, int, []float32) {
			t.Error("a pass over damaged weights gave logits")
		})
		wantError(t, err, "were damaged while they were in use", "start again")
	}
}

// overrideMatMuls returns options under which the Q8_0 matmuls run from memory that the Go runtime knows nothing of.
func overrideMatMuls(t *testing.T) runtime.Options {
	o := runtime.Options{ISA: map[string]string{"amd64": "avx2", "arm64": "neon"}[goruntime.GOARCH], Override: t.TempDir()}
	if testenv.Tool(t, "go"); !slices.Contains(isa.Usable(), o.ISA) {
		t.Skip("this CPU has no assembly kernels")
	}
	for _, e := range catalogue.Entries(slices.DeleteFunc(quant.All(), func(f quant.Format) bool { return f.Name != "Q8_0" })) {
		if e.ISA.Name == o.ISA && e.Kernel.Name == "MatMul" && e.Kernel.Format == "Q8_0" {
			src, err := e.Emit(nil)
			must(t, err)
			must(t, os.WriteFile(filepath.Join(o.Override, e.Name()+".s"), []byte("#include \"textflag.h\"\n\n"+src.Code), 0o666))
		}
	}
	return o
}

func TestPreparedWeightsThatShrinkWhileTheyRunAreNamed(t *testing.T) {
	path, tokens := largeModel(t), randomTokens(1, 1)
	want := allLogits(t, openModel(t, path, runtime.Options{}), tokens, 1)
	prepared := preparedFile(t)
	for name, options := range map[string]func(*testing.T) runtime.Options{
		"generated": func(*testing.T) runtime.Options { return runtime.Options{} }, "overridden": overrideMatMuls,
	} {
		t.Run(name, func(t *testing.T) {
			o := options(t)
			o.Threads = 3
			m := openModel(t, path, o)
			whole, err := os.Stat(prepared)
			must(t, err)
			must(t, os.Chmod(prepared, 0o666))
			must(t, os.Truncate(prepared, whole.Size()*3/4)) // inside the output's matrix, so the fault is in a matmul
			s := newSequence(t, m)
			for range 2 {
				err := m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens, AllLogits: true}}, func(int, int, []float32) {
					t.Error("a pass without weights gave logits")
				})
				wantError(t, err, prepared+" shrank")
			}
			must(t, m.Close())
			must(t, sameBits(allLogits(t, openModel(t, path, runtime.Options{}), tokens, 1), want)) // which rebuilds them
		})
	}
}
