package runtime_test

import (
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch/override"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime"
)

// The collector scans stacks and frees mappings, and knows nothing of code that was not linked.
func TestOverridesGiveTheSameBitsWhileTheCollectorRuns(t *testing.T) {
	set := map[string]string{"amd64": "avx2", "arm64": "neon"}[goruntime.GOARCH]
	if testenv.Tool(t, "go"); !slices.Contains(isa.Usable(), set) {
		t.Skip("this CPU has no assembly kernels")
	}
	t.Setenv("CROWN_HOME", t.TempDir())
	const model = "random:tiny-llama:Q8_0"
	dir := t.TempDir()
	formats := slices.DeleteFunc(quant.All(), func(f quant.Format) bool { return f.Name != "Q8_0" })
	entries := slices.DeleteFunc(catalogue.Entries(formats), func(e catalogue.Entry) bool { return e.ISA.Name != set })
	searched, _ := catalogue.Named("matmul_q8_0_" + set + "_16x1p4") // which is compiled for its pin
	entries = append(entries, searched)
	for _, e := range entries {
		src, err := e.Emit(nil)
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, e.Name()+".s"), []byte(override.Dump(e.ISA, src)), 0o666))
	}
	var log strings.Builder
	o, tokens := runtime.Options{ISA: set, Threads: 2}, randomTokens(1, 40)
	want := allLogits(t, openModel(t, model, o), tokens, 40)
	o.Override, o.Pin, o.Log = dir, "MatMul/Q8_0/one="+searched.Name(), &log
	m := openModel(t, model, o)
	for _, kernel := range []string{"rmsnorm", "attend", searched.Name()} {
		if !strings.Contains(log.String(), "override "+filepath.Join(dir, kernel)) || strings.Contains(log.String(), "(edited") {
			t.Errorf("want %s taken, and no edit, in %s", kernel, &log)
		}
	}

	done := make(chan struct{})
	defer close(done)
	go func() {
		for {
			select {
			case <-done:
				return
			default:
				goruntime.GC()
			}
		}
	}()
	for _, step := range []int{1, 7, 40} {
		must(t, sameBits(allLogits(t, m, tokens, step), want))
	}
}
