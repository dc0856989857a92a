package tune

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/ir"
)

func describeScale(b *ir.Builder) {
	x, y, n, factor := b.Input("x").Array(ir.F32), b.Output("y").Array(ir.F32), b.Size("n"), b.Scalar("factor")
	b.For("i", n, func(i ir.Value) { y.Set(i, x.At(i).Mul(factor)) })
}

// scaler is a variant of describeScale that rounds n up to its step, as generated code does.
func scaler(name string, step int) abi.Variant {
	return abi.Variant{Name: name, Kernel: "Scale", ISA: "portable", Steps: map[string]int{"i": step}, Run: func(a *abi.Args) {
		n := (int(a.Params[0]) + step - 1) / step * step
		x, y := unsafe.Slice((*float32)(a.Buffers[0]), n), unsafe.Slice((*float32)(a.Buffers[1]), n)
		for i := range n {
			y[i] = x[i] * math.Float32frombits(uint32(a.Params[1]))
		}
	}}
}

// altered is a scaler with more to it.
func altered(name string, run func(a *abi.Args, scale func(*abi.Args))) abi.Variant {
	v, scale := scaler(name, 1), scaler(name, 1).Run
	v.Run = func(a *abi.Args) { run(a, scale) }
	return v
}

// slowScaler is so slow that no noise can make it win.
var slowScaler = altered("slow", func(a *abi.Args, scale func(*abi.Args)) { time.Sleep(5 * time.Millisecond); scale(a) })

func TestOnlyARightVariantRacesAndASlowOneLoses(t *testing.T) {
	never := altered("never", func(*abi.Args, func(*abi.Args)) { t.Error("a variant ran that must not") })
	unknown, stale, ragged := never, never, never
	unknown.ISA, ragged.Name, ragged.Steps = "avx1024", "ragged", map[string]int{"i": 3}
	stale.Hash = contract.Stamp("code", irtest.Build(t, func(b *ir.Builder) { describeScale(b); b.Size("more") }))
	fast := scaler("fast", 2)
	fast.Hash = contract.Stamp("code", irtest.Build(t, describeScale))
	variants := []abi.Variant{
		slowScaler, unknown, stale, ragged, fast,
		altered("half", func(a *abi.Args, scale func(*abi.Args)) { a.Params[0] /= 2; scale(a) }),
		altered("over", func(a *abi.Args, scale func(*abi.Args)) { scale(a); *(*byte)(unsafe.Add(a.Buffers[1], 16)) = 0 }),
		altered("crash", func(a *abi.Args, _ func(*abi.Args)) { *(*byte)(a.Buffers[7]) = 0 }),
	}
	x, y := []float32{1, 2, 3, 4}, []float32{9, 9, 6, 8} // the half that one variant skips is right already
	var log strings.Builder
	w, err := Variants(t.Context(), describeScale, variants, Options{Log: &log}, x, y, 4, 2)
	must(t, err)
	wantText(t, &log, "refused: ragged: it takes axis i in steps of 3", "refused: half: byte 8 of y", "refused: over: it writes outside y",
		"refused: crash: it crashes", "µs  fast wins\n", "µs  slow\n")
	if w.Name() != "fast" || y[0] != 9 {
		t.Errorf("%s won, and y is %v", w.Name(), y)
	}
}

func TestAWinnerChecksEachCall(t *testing.T) {
	x, y := []float32{1, 2, 3, 4}, make([]float32, 4)
	w, err := Variants(t.Context(), describeScale, []abi.Variant{scaler("four", 4), slowScaler}, Options{}, x, y, 4, 2)
	must(t, err)
	must(t, w.Run(x, y, 4, 10))
	must(t, w.Run(x, y[:3], 3, 0.5)) // which the winner would overrun
	wantText(t, w.Run(x, y[:3], 4, 1), "buffer y has 12 bytes, and these sizes need 16")
	wantText(t, w.Run(x, y, 5, 1), "buffer x has 16 bytes")
	must(t, w.Run(x[:0], y[:0], 0, 1))
	wantText(t, w.Run(x, x, 4, 1), "overlap")
	if want := []float32{0.5, 1, 1.5, 40}; w.Name() != "four" || !slices.Equal(y, want) {
		t.Errorf("%s won and y is %v, want %v", w.Name(), y, want)
	}
}

func TestAVariantForOneSizeServesNoOther(t *testing.T) {
	x, y, exact := []float32{1, 2, 3, 4}, make([]float32, 4), scaler("exact", 1)
	exact.Sizes, exact.Run = map[string]int{"n": 4}, func(a *abi.Args) { a.Params[0] = 4; scaler("", 1).Run(a) }
	w, err := Variants(t.Context(), describeScale, []abi.Variant{exact, slowScaler}, Options{}, x, y, 4, 2)
	must(t, err)
	must(t, w.Run(x, y, 3, 10))
	if w.Name() != "exact" || !slices.Equal(y, []float32{10, 20, 30, 0}) {
		t.Errorf("%s won, and y is %v", w.Name(), y)
	}
}

func TestAWinnerRunsOtherSizesAtOnce(t *testing.T) {
	x := slices.Repeat([]float32{3}, 32)
	w, err := Variants(t.Context(), describeScale, []abi.Variant{scaler("four", 4)}, Options{}, x, make([]float32, 4), 4, 2)
	must(t, err)
	wantText(t, w.Run(x, make([]float32, 5), 5, 1), "no variant suits these sizes", "steps of 4, and the extent is 5")
	var group sync.WaitGroup
	for n := 4; n <= len(x); n += 4 {
		group.Go(func() {
			for range 50 {
				y := make([]float32, n)
				if err := w.Run(x, y, n, n); err != nil || y[n-1] != float32(3*n) {
					t.Errorf("%d: got %v, %v", n, y, err)
				}
			}
		})
	}
	group.Wait()
}

func TestVariantsRefusesBadInput(t *testing.T) {
	x, y, good := make([]float32, 4), make([]float32, 4), scaler("good", 1)
	other, unknown, stale, empty := good, good, good, good
	other.Kernel, unknown.ISA, stale.Hash, empty.Run = "Other", "avx1024", "code/0", nil
	for want, c := range map[string]struct {
		variants []abi.Variant
		args     []any
	}{
		"no variants to race":         {nil, []any{x, y, 4, 1}},
		"run `go generate`":           {[]abi.Variant{stale}, []any{x, y, 4, 1}},
		"no variant is for this CPU":  {[]abi.Variant{unknown}, []any{x, y, 4, 1}},
		"of different kernels":        {[]abi.Variant{good, other}, []any{x, y, 4, 1}},
		"the last being good: it cra": {[]abi.Variant{empty}, []any{x, y, 4, 1}},
		"the last being wide: it tak": {[]abi.Variant{scaler("wide", 8)}, []any{x, y, 4, 1}},
		"takes 4 arguments":           {[]abi.Variant{good}, []any{x, 4, 1}},
		"buffer y has 0 bytes":        {[]abi.Variant{good}, []any{x, []float32(nil), 4, 1}},
	} {
		w, err := Variants(t.Context(), describeScale, c.variants, Options{}, c.args...)
		if wantText(t, err, want); w != nil {
			t.Errorf("%s: there is a winner", want)
		}
	}
	for want, describe := range map[string]func(*ir.Builder){
		"no description":    nil,
		"variants_test.go:": func(b *ir.Builder) { b.Int(1).Add(0.5) },
	} {
		_, err := Variants(t.Context(), describe, []abi.Variant{good}, Options{})
		wantText(t, err, want)
	}
}

func TestVariantsStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	v := altered("cancels", func(a *abi.Args, scale func(*abi.Args)) { cancel(); scale(a) })
	_, err := Variants(ctx, describeScale, []abi.Variant{v}, Options{}, []float32{1}, []float32{0}, 1, 1)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
