package tune

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/examples/gallery"
	"github.com/crown/crown/examples/gallery/kernels"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/device"
	"github.com/crown/crown/tune/sidecar"
)

func floats(n int) []float32 {
	r, all := rand.New(rand.NewPCG(1, uint64(n))), make([]float32, n)
	for i := range all {
		all[i] = r.Float32()
	}
	return all
}

// fresh is a generated kernel as a new process has it, with some more variants.
func fresh(k *launch.Kernel, more ...abi.Variant) *launch.Kernel {
	return launch.New(k.Signature, k.Variants(), more)
}

// serving is the variant that gets small calls.
func serving(t *testing.T, k *launch.Kernel) abi.Variant {
	t.Helper()
	ranked, err := k.Ranked()
	must(t, err)
	return ranked[len(ranked)-1]
}

func needCompiler(t *testing.T) {
	t.Helper()
	if native.Available() != nil || serving(t, fresh(kernels.GemmKernel)).ISA == "portable" {
		t.Skip("this CPU loads no machine code")
	}
}

// decided raises the budget until the race is decided, so that a slow box fails no test.
func decided(t *testing.T, o Options, tune func(Options) (Result, error)) (Result, string) {
	t.Helper()
	for o.Budget = 500 * time.Millisecond; ; o.Budget *= 3 {
		var log strings.Builder
		o.Log = &log
		r, err := tune(o)
		must(t, err)
		if !r.Undecided {
			return r, log.String()
		}
	}
}

func tuneGemm(t *testing.T, k *launch.Kernel, m int) func(Options) (Result, error) {
	const n, depth = 45, 23
	return func(o Options) (Result, error) {
		return Kernel(t.Context(), k, gallery.Gemm, o, floats(m*depth), floats(depth*n), make([]float32, m*n), m, n, depth)
	}
}

// slowed is a kernel whose built-in variants are so slow that no noise can make one win.
func slowed(k *launch.Kernel) *launch.Kernel {
	variants := k.Variants()
	for i, v := range variants {
		variants[i].Name, variants[i].Leaf = v.Name+"_slow", nil
		variants[i].Run = func(a *abi.Args) {
			time.Sleep(time.Millisecond)
			v.Run(a)
		}
	}
	return launch.New(k.Signature, variants)
}

func TestKernelInstallsAWinnerThatTheNextProcessLoads(t *testing.T) {
	needCompiler(t)
	first, next, o := slowed(kernels.GemmKernel), slowed(kernels.GemmKernel), Options{Sidecar: newPath(t)}
	r, log := decided(t, o, tuneGemm(t, first, 19))
	if v := serving(t, first); v.Name != r.Name || v.Entry == nil || r.Gain <= 1 || r.Tried < 2 || strings.Contains(log, "refused") {
		t.Fatalf("%s serves after %+v:\n%s", v.Name, r, log)
	}
	loaded, log := decided(t, o, tuneGemm(t, next, 19))
	if serving(t, next).Name != r.Name || loaded.Schedule != r.Schedule || loaded.Tried != 0 || math.Abs(loaded.Gain-r.Gain) > 1e-3 {
		t.Errorf("loaded %+v, want %+v:\n%s", loaded, r, log)
	}
	if other, _ := decided(t, o, tuneGemm(t, next, 20)); other.Tried == 0 {
		t.Error("a crown served other sizes")
	}
	o.FromScratch = true
	if again, _ := decided(t, o, tuneGemm(t, next, 19)); again.Tried == 0 {
		t.Error("a crown served a tune from scratch")
	}
	f, err := sidecar.Read(o.Sidecar)
	must(t, err)
	if crowns := f.Results[0].Crowns; len(crowns) != 2 || crowns["Gemm(m=20,n=45,k=23)"].Schedule == "" {
		t.Errorf("the sidecar has %v", crowns)
	}
}

func TestASmallCallsWinnerLeavesLargeCallsToAStagedDefault(t *testing.T) {
	k := slowed(kernels.GemmKernel)
	before, err := k.Serving()
	must(t, err)
	if before.Workspace == 0 {
		t.Skip("the default is not staged")
	}
	r, _ := decided(t, Options{}, tuneGemm(t, k, 19))
	if after, _ := k.Serving(); after.Name != before.Name || serving(t, k).Name != r.Name {
		t.Errorf("%s has the large calls, and %s the small ones", after.Name, serving(t, k).Name)
	}
}

func TestKernelTakesTheGalleryAndLeavesItsArguments(t *testing.T) {
	x, y := floats(70*33), floats(70*33)
	x[3], x[40] = float32(math.Inf(1)), math.Float32frombits(0xffc01234) // which give NaNs of any sign and payload
	wide, updated := slices.Repeat([]float64{1.5, -3}, 50), slices.Repeat([]float64{2}, 100)
	image, blurred := slices.Clone(launch.Bytes(y)), make([]byte, 4*len(y))
	start, column := []int32{0, 2, 2, 5}, []int32{0, 9, 1, 4, 7}
	all := [][]byte{launch.Bytes(x), launch.Bytes(y), launch.Bytes(wide), launch.Bytes(updated), image, blurred}
	before := slices.Concat(all...)
	for _, c := range []struct {
		kernel   *launch.Kernel
		describe func(*ir.Builder)
		args     []any
	}{
		{kernels.SoftmaxKernel, gallery.Softmax, []any{x, y, 70, 33}},
		{kernels.L2Kernel, gallery.L2, []any{x, x, y, 70, 33}},
		{kernels.DotsKernel, gallery.Dots, []any{image, image, blurred, 9, 300}},
		{kernels.HammingKernel, gallery.Hamming, []any{image, image, blurred, 9, 16}},
		{kernels.BlurKernel, gallery.Blur, []any{image, blurred, 9, 200}},
		{kernels.SpMVKernel, gallery.SpMV, []any{start, column, x, x, y, 3}},
		{kernels.AxpyKernel, gallery.Axpy, []any{wide, updated, 100, 0.5}},
		{kernels.GemmKernel, gallery.Gemm, []any{x[:0], x, y[:0], 0, 7, 9}},
	} {
		k := fresh(c.kernel)
		r, log := decided(t, Options{}, func(o Options) (Result, error) { return Kernel(t.Context(), k, c.describe, o, c.args...) })
		if strings.Contains(log, "refused") || serving(t, k).Name != r.Name || !bytes.Equal(slices.Concat(all...), before) {
			t.Errorf("%s: got %+v, or the arguments changed:\n%s", k.Name, r, log)
		}
	}
}

func TestKernelRefusesWrongBuiltInVariants(t *testing.T) {
	defer native.Refuse()()
	right := serving(t, fresh(kernels.GemmKernel))
	wrong := func(name string, after func(a *abi.Args, m, n, k int)) abi.Variant {
		v := right
		v.Name, v.Leaf = name, nil
		v.Run = func(a *abi.Args) {
			right.Run(a)
			after(a, int(a.Params[0]), int(a.Params[1]), int(a.Params[2]))
		}
		return v
	}
	var sink byte
	k := fresh(kernels.GemmKernel,
		wrong("tail", func(a *abi.Args, m, n, _ int) {
			if m*n > 0 && n < 8 {
				*(*float32)(a.Buffers[2]) = -1
			}
		}),
		wrong("large", func(a *abi.Args, m, _, _ int) {
			if m == 200 {
				*(*float32)(a.Buffers[2]) = -1
			}
		}),
		wrong("peek", func(a *abi.Args, _, n, k int) { sink += *(*byte)(unsafe.Add(a.Buffers[1], 4*n*k)) }),
	)
	r, log := decided(t, Options{}, tuneGemm(t, k, 200))
	wantText(t, log, "only the variants in the binary race", "refused: tail: byte", "the interpreter's", "refused: large: byte",
		"and gemm_", "refused: peek: between guard pages")
	if !strings.HasPrefix(r.Name, "gemm_") || serving(t, k).Entry != nil {
		t.Errorf("got %+v", r)
	}
}

func TestALongCallIsRacedInPartAndItsWinnerCheckedInWhole(t *testing.T) {
	defer native.Refuse()()
	const m = 1024
	right := serving(t, fresh(kernels.GemmKernel))
	slow, quick := right, right
	slow.Leaf, quick.Leaf, quick.Name = nil, nil, "quick"
	slow.Run = func(a *abi.Args) {
		right.Run(a)
		if a.Params[0] == m {
			time.Sleep(time.Duration(m-a.Params[4]) * 50 * time.Microsecond)
		}
	}
	quick.Run = func(a *abi.Args) {
		if a.Params[0] == m && a.Params[4] == 0 {
			a.Params[4] = 1 // which skips the last row
		}
		right.Run(a)
	}
	r, log := decided(t, Options{}, tuneGemm(t, launch.New(kernels.GemmKernel.Signature, []abi.Variant{slow, quick}), m))
	if r.Name != slow.Name || r.Gain != 1 || !strings.Contains(log, "quick is ") || !strings.Contains(log, "refused: quick: byte") {
		t.Errorf("got %+v:\n%s", r, log)
	}
}

func TestEachWindowUpdatesTheSameValues(t *testing.T) {
	defer native.Refuse()()
	right, restarts := serving(t, fresh(kernels.AxpyKernel)), 0
	var updated unsafe.Pointer // the output that calls in a row have added to
	v := right
	v.Leaf = nil
	v.Run = func(a *abi.Args) {
		switch y := a.Buffers[1]; {
		case a.Params[0] != 4:
		case *(*float64)(y) > 8:
			updated = y
		case *(*float64)(y) == 7 && y == updated:
			restarts++
		}
		right.Run(a)
	}
	twin := v
	twin.Name = "twin"
	k := launch.New(kernels.AxpyKernel.Signature, []abi.Variant{v, twin})
	decided(t, Options{}, func(o Options) (Result, error) {
		return Kernel(t.Context(), k, gallery.Axpy, o, []float64{1, 1, 1, 1}, []float64{7, 7, 7, 7}, 4, 1)
	})
	if restarts == 0 {
		t.Error("no window started again from the caller's values")
	}
}

func editCrowns(t *testing.T, path string, edit func(*sidecar.Results, *sidecar.Crown)) {
	t.Helper()
	f, err := sidecar.Read(path)
	must(t, err)
	for key, crown := range f.Results[0].Crowns {
		edit(&f.Results[0], &crown)
		f.Results[0].Crowns[key] = crown
	}
	text, err := f.Encode()
	must(t, err)
	must(t, os.WriteFile(path, text, 0o666))
}

func TestACrownThatDoesNotHoldIsRacedAgain(t *testing.T) {
	needCompiler(t)
	o := Options{Sidecar: newPath(t)}
	decided(t, o, tuneGemm(t, slowed(kernels.GemmKernel), 19))
	saved := testenv.Read(t, o.Sidecar)
	for want, edit := range map[string]func(*sidecar.Results, *sidecar.Crown){
		"has changed":       func(_ *sidecar.Results, c *sidecar.Crown) { c.Hash = "00" },
		"outside the space": func(_ *sidecar.Results, c *sidecar.Crown) { c.Schedule = "i: tile(100000)" },
		"schedule's part":   func(_ *sidecar.Results, c *sidecar.Crown) { c.Schedule = "?" },
		`needs "avx1024"`:   func(_ *sidecar.Results, c *sidecar.Crown) { c.ISA = "avx1024" },
		"was raced on":      func(r *sidecar.Results, _ *sidecar.Crown) { r.Box.Model = "another" },
	} {
		must(t, os.WriteFile(o.Sidecar, saved, 0o666))
		editCrowns(t, o.Sidecar, edit)
		edited := testenv.Read(t, o.Sidecar)
		var log strings.Builder
		r, err := tuneGemm(t, slowed(kernels.GemmKernel), 19)(Options{Sidecar: o.Sidecar, Budget: 1, Log: &log})
		must(t, err)
		wantText(t, &log, want, "racing again", "undecided")
		if !r.Undecided || !bytes.Equal(testenv.Read(t, o.Sidecar), edited) {
			t.Errorf("%s: got %+v, or an undecided race was saved", want, r)
		}
	}
}

func TestAWrongCrownIsRacedAgain(t *testing.T) {
	defer native.Refuse()()
	o, right := Options{Sidecar: newPath(t)}, serving(t, fresh(kernels.GemmKernel))
	wrong := right
	wrong.Name, wrong.Schedule, wrong.Leaf, wrong.Run = "gemm_"+right.ISA+"_loops", "loops", nil, func(*abi.Args) {}
	decided(t, o, tuneGemm(t, fresh(kernels.GemmKernel), 19))
	editCrowns(t, o.Sidecar, func(_ *sidecar.Results, c *sidecar.Crown) {
		c.ISA, c.Schedule, c.Hash = wrong.ISA, wrong.Schedule, strings.ReplaceAll(wrong.Hash, "/", "")
	})
	r, log := decided(t, o, tuneGemm(t, fresh(kernels.GemmKernel, wrong), 19))
	if r.Name == wrong.Name || r.Tried == 0 || !strings.Contains(log, "it fails its check") {
		t.Errorf("got %+v:\n%s", r, log)
	}
}

func TestKernelLosesNoSidecar(t *testing.T) {
	defer native.Refuse()()
	dir, k := t.TempDir(), fresh(kernels.GemmKernel)
	const newer = `{"version": 99}`
	path := testenv.Write(t, dir, "newer.tune.json", []byte(newer))
	decided(t, Options{Sidecar: path}, func(o Options) (Result, error) {
		r, err := tuneGemm(t, k, 19)(o)
		if !r.Undecided && (!errors.Is(err, ErrNotSaved) || r.Name != serving(t, k).Name || string(testenv.Read(t, path)) != newer) {
			t.Errorf("got %+v and %v", r, err)
		}
		return r, nil
	})
	path = testenv.Write(t, dir, "damaged.tune.json", []byte("{"))
	decided(t, Options{Sidecar: path}, tuneGemm(t, k, 19))
	if aside, _ := filepath.Glob(path + ".damaged-*"); len(aside) != 1 {
		t.Errorf("the damaged file is now %v", aside)
	}
}

func TestAModelIgnoresTheCrownsOfAUsersKernels(t *testing.T) {
	defer native.Refuse()()
	path := newPath(t)
	decided(t, Options{Sidecar: path}, tuneGemm(t, fresh(kernels.GemmKernel), 19))
	for range 2 {
		var log strings.Builder
		open(t, runtime.Options{TuneFile: path, Log: &log})
		if strings.Contains(log.String(), "stale") {
			t.Error(log.String())
		}
		editCrowns(t, path, func(r *sidecar.Results, _ *sidecar.Crown) { r.Box.Model = "another" })
	}
}

func TestKernelRefusesBadInput(t *testing.T) {
	k, x, y := fresh(kernels.GemmKernel), floats(4), floats(4)
	errorOf := func(_ Result, err error) error { return err }
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for want, err := range map[string]error{
		"run `go generate`":     errorOf(Kernel(t.Context(), k, gallery.L2, Options{}, x, x, y, 2, 2)),
		"no description":        errorOf(Kernel(t.Context(), k, nil, Options{})),
		"there is no kernel":    errorOf(Kernel(t.Context(), (*launch.Kernel)(nil), gallery.Gemm, Options{})),
		"never compiled":        errorOf(Kernel(t.Context(), new(device.Kernel), nil, Options{})),
		"takes 6 arguments":     errorOf(Kernel(t.Context(), k, gallery.Gemm, Options{}, x)),
		"buffer c has 12 bytes": errorOf(Kernel(t.Context(), k, gallery.Gemm, Options{}, x, x, y[:3], 2, 2, 2)),
		"overlap":               errorOf(Kernel(t.Context(), k, gallery.Gemm, Options{}, x, x, x, 2, 2, 2)),
		"context canceled":      errorOf(Kernel(ctx, k, gallery.Gemm, Options{}, x, x, y, 2, 2, 2)),
		"no such file":          errorOf(Kernel(t.Context(), k, gallery.Gemm, Options{Override: newPath(t)}, x, x, y, 2, 2, 2)),
		`no target "z80"`:       Dump(t.Context(), k, gallery.Gemm, t.TempDir(), "z80"),
	} {
		wantText(t, err, want)
	}
}

func TestKernelStopsWhenCancelledInARace(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	right, path := serving(t, fresh(kernels.GemmKernel)), newPath(t)
	v := right
	v.Name, v.Leaf, v.Run = "cancels", nil, func(a *abi.Args) { cancel(); right.Run(a) }
	k := fresh(kernels.GemmKernel, v)
	_, err := Kernel(ctx, k, gallery.Gemm, Options{Sidecar: path}, floats(4), floats(4), floats(4), 2, 2, 2)
	if _, missing := os.Stat(path); !errors.Is(err, context.Canceled) || !errors.Is(missing, fs.ErrNotExist) || serving(t, k).Name != right.Name {
		t.Errorf("got %v, and for the sidecar %v", err, missing)
	}
}

func TestDumpWritesAnyTargetAndKeepsAnEdit(t *testing.T) {
	dir, k := t.TempDir(), fresh(kernels.AxpyKernel)
	wantText(t, Dump(t.Context(), k, gallery.Axpy, dir, "ptx"), "axpy.go")
	k = fresh(kernels.L2Kernel)
	dump := func() error {
		return Dump(t.Context(), k, gallery.L2, dir, "go", "avx2", "arm64", "spirv", "ptx", "msl")
	}
	must(t, dump())
	must(t, dump())
	var paths []string
	for _, pattern := range []string{"portable*.go", "avx2*.machine", "neon*.ir", "spirv*.spv", "ptx*.ptx", "msl*.metal", "msl*.txt", "neon*.s"} {
		if paths, _ = filepath.Glob(filepath.Join(dir, "l2_"+pattern)); len(paths) != 1 {
			t.Fatalf("%s matches %v", pattern, paths)
		}
	}
	wantText(t, string(testenv.Read(t, paths[0])), "vectors", "TEXT ·l2_neon")
	must(t, os.WriteFile(paths[0], []byte("mine"), 0o666))
	if wantText(t, dump(), "exists and differs"); string(testenv.Read(t, paths[0])) != "mine" {
		t.Error("an edit was replaced")
	}
}

func TestAnOverrideIsCheckedRacedAndInstalled(t *testing.T) {
	needCompiler(t)
	if goruntime.GOOS != "linux" || goruntime.GOARCH != "amd64" {
		t.Skip("the edits are for amd64, and some crash")
	}
	tuned, o := slowed(kernels.GemmKernel), Options{Override: t.TempDir(), Sidecar: newPath(t), Budget: 100 * time.Millisecond}
	won, _ := decided(t, Options{}, tuneGemm(t, tuned, 19))
	must(t, Dump(t.Context(), tuned, gallery.Gemm, o.Override, "arm64", "amd64"))
	path := filepath.Join(o.Override, won.Name+".s")
	text := string(testenv.Read(t, path))
	try := func(from, to string) (*launch.Kernel, string, error) {
		must(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, from, to)), 0o666))
		k, log := slowed(kernels.GemmKernel), new(strings.Builder)
		o.Log = log
		r, err := tuneGemm(t, k, 19)(o)
		if installed := serving(t, k).Name == won.Name; installed != (err == nil) || installed && r.Gain <= 0 {
			t.Errorf("with %q: got %+v and %v, and %s serves", to, r, err, serving(t, k).Name)
		}
		return k, log.String(), err
	}
	for want, edit := range map[string][2]string{
		"is refused: byte":       {"VFMADD231PS", "VFNMADD231PS"},
		"is refused: it crashes": {"\tRET", "\tUD2\n\tRET"},
		"does not return":        {"\tRET", "spin:\n\tJMP spin\n\tRET"},
		won.Name + ".s:":         {"\tRET", "\tNONSENSE\n\tRET"},
	} {
		_, _, err := try(edit[0], edit[1])
		wantText(t, err, want)
	}
	_, log, _ := try("", "")
	wantText(t, log, "(unedited)")

	// This edit leaves a mark in the last word of its block.
	const mark = unsafe.Sizeof(abi.Args{}) - 8
	k, log, err := try("\tRET", fmt.Sprintf("\tMOVQ args+0(FP), AX\n\tMOVQ $42, %d(AX)\n\tRET", mark))
	must(t, err)
	wantText(t, log, "(edited)", "the generated variant; nothing is saved")
	args, v := new(abi.Args), serving(t, k)
	v.Run(args)
	if _, err := os.Stat(o.Sidecar); args.Scratch[abi.ScratchBytes-8] != 42 || v.Footprint != 0 || err == nil {
		t.Errorf("the edit does not serve with a whole block, or the sidecar was written (%v)", err)
	}
}

func TestADevicesKernelIsTunedDumpedAndOverridden(t *testing.T) {
	for _, bed := range []struct {
		name, extension string
		install         func(*testing.T)
		right, wrong    string // as its code has them
	}{
		{"cpu", ".s", needCompiler, "", ""},
		{"vulkan", ".spv", func(t *testing.T) { vktest.Setenv(t) }, "\x83\x00\x05\x00", "\x81\x00\x05\x00"}, // OpFSub and OpFAdd
		{"cuda", ".ptx", func(t *testing.T) { cutest.Install(t) }, "sub.rn.f32", "add.rn.f32"},
		{"metal", ".metal", func(t *testing.T) { mtltest.Install(t) }, "", ""},
	} {
		t.Run(bed.name, func(t *testing.T) {
			bed.install(t)
			t.Setenv("CROWN_HOME", t.TempDir())
			d, err := device.Open(bed.name)
			closing(t, d, err)
			compile := func() *device.Kernel {
				k, err := d.Compile("L2", gallery.L2)
				return closing(t, k, err)
			}
			upload := func(data ...float32) *device.Buffer[float32] {
				b, err := device.Upload(d, data)
				return closing(t, b, err)
			}
			out := upload(9, 9)
			args := []any{upload(1, 2, 3, 4, 5, 6), upload(1, 1, 1), out, 2, 3}
			wantOut := func(want ...float32) {
				t.Helper()
				got := make([]float32, 2)
				if err := out.Download(got); err != nil || !slices.Equal(got, want) {
					t.Errorf("got %v and %v, want %v", got, err, want)
				}
				must(t, out.Upload([]float32{9, 9}))
			}
			k, o := compile(), Options{Sidecar: newPath(t)}
			tune := func(o Options) (Result, error) { return Kernel(t.Context(), k, nil, o, args...) }
			r, log := decided(t, o, tune)
			if r.Tried < 2 || strings.Contains(log, "refused") {
				t.Errorf("got %+v:\n%s", r, log)
			}
			wantOut(9, 9)

			k = compile()
			if loaded, log := decided(t, o, tune); loaded.Tried != 0 || !strings.HasSuffix(k.String(), ": "+r.Schedule) {
				t.Errorf("got %+v for %v, want %+v:\n%s", loaded, k, r, log)
			}
			must(t, k.Run(args...))
			wantOut(5, 50)
			_, err = Kernel(t.Context(), k, gallery.Dots, o, args...)
			wantText(t, err, "compiled from another description")

			o = Options{Override: t.TempDir(), Budget: 100 * time.Millisecond}
			must(t, Dump(t.Context(), k, gallery.L2, o.Override))
			k = compile()
			if got, err := tune(o); err != nil || got.Name != r.Name {
				t.Fatalf("got %+v and %v, want %s", got, err, r.Name)
			}
			must(t, k.Run(args...))
			wantOut(5, 50)
			if bed.right == "" {
				return
			}
			path := filepath.Join(o.Override, r.Name+bed.extension)
			must(t, os.WriteFile(path, bytes.ReplaceAll(testenv.Read(t, path), []byte(bed.right), []byte(bed.wrong)), 0o666))
			_, err = tune(o)
			wantText(t, err, path+" is refused", "squared error")
			must(t, k.Run(args...))
			wantOut(5, 50)
		})
	}
}

// closing closes something when the test ends. The stand-ins for drivers fail a test that leaves anything open.
func closing[T interface{ Close() error }](t *testing.T, v T, err error) T {
	t.Helper()
	must(t, err)
	t.Cleanup(func() { must(t, v.Close()) })
	return v
}
