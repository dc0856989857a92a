package gpuplan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/gpu/gpuplan"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/loops"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

var targets = []catalogue.Target{
	catalogue.Baseline(), catalogue.CUDA(80), catalogue.Metal(true, 32<<10),
	catalogue.ForAdapter(catalogue.Adapter{Software: true, Threads: 1024, Shared: 32 << 10, Subgroup: 8, Subgroups: 128, Shuffles: true, Dot: true}),
}

func spaceOf(t *testing.T, k *ir.Kernel, target catalogue.Target, sizes map[string]int) *gpuplan.Space {
	t.Helper()
	sp, err := gpuplan.For(k, target, sizes)
	if err != nil {
		t.Fatalf("%v\n%v", err, k)
	}
	return sp
}

// interpret runs a call of one launch where a race or a stray access is an error, and compares it with the description.
func interpret(sp *gpuplan.Space, k *ir.Kernel, compiled *hal.Kernel, a loops.Args) error {
	want, err := a.After(k)
	if err != nil {
		return err
	}
	got := a.Clone().Buffers
	steps, workspace := sp.Steps(compiled, a.Params)
	if len(steps) > 0 {
		if err := compiled.Program.RunThreads(append(got, make([]byte, workspace)), steps[0].Params); err != nil {
			return err
		}
	}
	return verify.Near(k, got, want)
}

// checkSpace tries the starts, and then the schedules along a random walk from each.
func checkSpace(t *testing.T, c loops.Case, seed, walk int) {
	t.Helper()
	k, target, random := c.Kernel(), targets[seed%len(targets)], rand.New(rand.NewPCG(uint64(seed), 0))
	target.Threads = 128 // more are slow to interpret
	sp := spaceOf(t, k, target, nil)
	for _, s := range sp.Starts() {
		for step := range walk {
			if err := sp.Check(s); err != nil {
				t.Fatalf("%s: %v: %v", c.Name, s, err)
			}
			compiled, err := sp.Compile(s, nil)
			if err != nil && step == 0 {
				t.Fatalf("%s: %v: %v", c.Name, s, err)
			}
			for _, most := range []int{3, 12, 40} {
				if err != nil {
					break
				}
				sizes := []int{random.IntN(most), random.IntN(most), random.IntN(min(most, 20))}
				if err := interpret(sp, k, compiled, c.Args(step, sizes...)); err != nil {
					t.Fatalf("%s at %v under %v on %+v: %v\n%v", c.Name, sizes, s, target, err, k)
				}
			}
			for range 3 {
				if next := sp.Neighbours(s); len(next) > 0 {
					s = next[random.IntN(len(next))]
				}
			}
		}
	}
}

func TestEveryScheduleOfTheGalleryIsRight(t *testing.T) {
	for _, c := range loops.Gallery() {
		for seed := 0; seed < len(targets) && !c.Wide; seed++ {
			checkSpace(t, c, seed, 3)
		}
	}
}

func TestEveryScheduleOfARandomDescriptionIsRight(t *testing.T) {
	seeds := 40
	if testenv.Full() {
		seeds = 600
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			checkSpace(t, loops.Random(seed, loops.Options{AnyOrder: true, PopCount: true}), seed, 2)
		})
	}
}

func TestTheChoiceSuitsTheLoops(t *testing.T) {
	many := func(n int) bool { return n >= 16 }
	for name, suits := range map[string]func(a map[string]codegen.Split) bool{
		"Gemm": func(a map[string]codegen.Split) bool {
			return a["i"].Grid && a["j"].Grid && a["l"].Stage > 1 && many(a["j"].Lanes) && many(a["i"].Tile*a["j"].Tile)
		},
		"L2":      func(a map[string]codegen.Split) bool { return a["vector"].Grid && many(a["i"].Lanes) },
		"Softmax": func(a map[string]codegen.Split) bool { return many(min(a["i"].Lanes, a["j"].Lanes, a["k"].Lanes)) },
		"Blur":    func(a map[string]codegen.Split) bool { return a["x"].Grid && many(a["x"].Lanes) && a["y"].Lanes <= 1 },
		"SpMV":    func(a map[string]codegen.Split) bool { return a["row"].Grid && many(a["j"].Lanes) },
	} {
		for _, target := range targets[:3] {
			s, err := spaceOf(t, loops.Named(name).Kernel(), target, nil).Choose()
			if err != nil || !suits(s.Axes) {
				t.Errorf("%s in %s: got %v, %v", name, target.Language, s, err)
			}
		}
	}
}

func TestCheckRefusesWhatLosesPrecisionOrNeedsPadding(t *testing.T) {
	sp := spaceOf(t, loops.Named("Gemm").Kernel(), catalogue.CUDA(80), nil)
	for role, axis := range map[codegen.Role]string{codegen.Matrix: "l", codegen.Dequantize: "l", codegen.Adjacent: "j"} {
		if err := sp.Check(sp.Starts()[0].With(axis, role, 1)); !strings.Contains(fmt.Sprint(err), "does not suit Gemm") {
			t.Errorf("%s: got error %v", role, err)
		}
	}
}

// Each of these reads m×n integers, and writes as many. A random description has none of their shapes.
func TestUnusualLoops(t *testing.T) {
	type arrays struct {
		x, out ir.Array
		m, n   ir.Value
	}
	for name, c := range map[string]struct {
		body     func(b *ir.Builder, a arrays)
		schedule string // to try besides the starts
	}{
		"spare threads need a sum of what was stored": {func(b *ir.Builder, a arrays) {
			b.For("i", a.n, func(i ir.Value) { a.out.Set(i, a.x.At(i)) })
			total := b.Sum("j", a.n, a.out.At)
			b.For("k", a.n, func(k ir.Value) { a.out.Set(k, total) })
		}, "j: lanes(4); k: lanes(32)"},
		"rows reuse scratch": {func(b *ir.Builder, a arrays) {
			row := b.Scratch("row", 4<<16).Array(ir.I32) // more than a device has
			b.For("i", a.m, func(i ir.Value) {
				b.For("j", a.n, func(j ir.Value) { row.Set(j, a.x.At(i.Mul(a.n).Add(j))) })
				b.For("j", a.n, func(j ir.Value) { a.out.Set(i.Mul(a.n).Add(j), row.At(a.n.Sub(1).Sub(j))) })
			})
		}, "i: grid"},
		"an extent is read from an output": {func(b *ir.Builder, a arrays) {
			b.For("i", a.m, func(i ir.Value) { a.out.Set(i, b.Sum("j", a.out.At(i).And(7), a.x.At)) })
		}, "i: grid"},
		"a reduction is too long to write out": {func(b *ir.Builder, a arrays) {
			a.out.Set(b.Int(0), b.Reduce(ir.OpMin, "i", 1<<17, func(i ir.Value) ir.Value { return a.x.At(i.And(63)).Xor(i) }))
		}, "i: lanes(2)"},
		"there is no loop": {func(b *ir.Builder, a arrays) { a.out.Set(b.Int(1), a.x.At(a.m)) }, "loops"},
	} {
		k, err := ir.Build("unusual", func(b *ir.Builder) {
			c.body(b, arrays{b.Input("x").Array(ir.I32), b.Output("out").Array(ir.I32), b.Size("m"), b.Size("n")})
		})
		extra, parseErr := codegen.ParseSchedule(c.schedule)
		if err != nil || parseErr != nil {
			t.Fatal(name, err, parseErr)
		}
		sp := spaceOf(t, k, catalogue.CUDA(80), nil)
		for _, s := range append(sp.Starts(), extra) {
			compiled, err := sp.Compile(s, nil)
			if err == nil {
				err = interpret(sp, k, compiled, loops.Named("Softmax").Args(0, 3, 37))
			}
			if err != nil {
				t.Errorf("%s, under %v: %v", name, s, err)
			}
		}
	}
}

func TestLaunchesCoverTheGridOnceAndAreShort(t *testing.T) {
	sp := spaceOf(t, loops.Named("Gemm").Kernel(), catalogue.Baseline(), nil)
	compiled, err := sp.Compile(codegen.Schedule{Axes: map[string]codegen.Split{"i": {Grid: true}, "j": {Grid: true}}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, size := range [][]uint32{{70000, 3, 1}, {2, 140000, 1}, {300, 301, 1 << 20}} {
		steps, _ := sp.Steps(compiled, size)
		runs := make([]int, size[0]*size[1])
		for _, s := range steps {
			if max(s.Grid[0], s.Grid[1]) > 65535 || s.Grid[0]*s.Grid[1]*int(size[2]) > 1<<34 {
				t.Errorf("at %v a launch has the grid %v", size, s.Grid)
			}
			for i := range s.Grid[0] * s.Grid[1] {
				runs[(int(s.Params[3])+i/s.Grid[1])*int(size[1])+int(s.Params[4])+i%s.Grid[1]]++
			}
		}
		if slices.Min(runs) != 1 || slices.Max(runs) != 1 {
			t.Errorf("at %v a workgroup runs %d to %d times", size, slices.Min(runs), slices.Max(runs))
		}
	}
}
