package plan_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/examples/gallery"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/internal/testing/loops"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

// effort returns the number for a quick run, or for a full one.
func effort(quick, full int) int {
	if testenv.Full() {
		return full
	}
	return quick
}

// sweep returns some edge cases, and a share of the list in which each of three sizes goes from 0 to 70.
func sweep(share, shares int) [][]int {
	all := [][]int{{0}, {1}, {3, 0, 2}, {2, 33, 0}}
	for i := share % shares; i < 3*71; i += shares {
		n := i % 71
		sizes := []int{1 + n%13, 1 + n%19, 1 + n%5}
		sizes[i/71] = n
		all = append(all, sizes)
	}
	return all
}

// long has sizes beyond any tile of the gallery's.
var long = [][]int{{13, 17, 35}, {9, 211, 5}, {3, 600, 2}}

// interpret makes a trial for each list of sizes.
func interpret(t *testing.T, c loops.Case, sizes [][]int) (trials []verify.Trial) {
	k := c.Kernel()
	for seed, sizes := range sizes {
		args := c.Args(seed, sizes...)
		want, err := args.After(k)
		if err != nil {
			t.Fatal(err)
		}
		trials = append(trials, verify.Trial{Kernel: k, Params: args.Params, Before: args.Buffers, After: want})
	}
	return trials
}

// guarded returns two calls for each trial, one with a guard page at either end of the buffers. They add what a variant
// takes beyond its description's arguments.
func guarded(v abi.Variant, code []byte, trials []verify.Trial) (calls []emulate.Call) {
	for _, trial := range trials {
		depth := 0
		for n := range ir.Walk(trial.Kernel.Body) {
			if n.Op == ir.OpLoop && n.Loop.Kind == ir.Fold && n.Args[0].KnownToCaller() {
				depth = max(depth, n.Args[0].In(trial.Params))
			}
		}
		if v.Workspace > 0 {
			trial.Before = append(slices.Clip(trial.Before), bytes.Repeat([]byte{0xff}, v.Workspace*depth))
		}
		if v.Grain > 0 {
			trial.Params = append(slices.Clip(trial.Params), 0, 0)
		}
		for _, guard := range []emulate.Guard{emulate.PageBefore, emulate.PageAfter} {
			calls = append(calls, emulate.Call{Name: v.Name, Code: code, Trial: trial, Guard: guard})
		}
	}
	return calls
}

func must(t *testing.T, c emulate.Call, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s with %v: %v\n%v", c.Name, c.Trial.Params, err, c.Trial.Kernel)
	}
}

// run makes an instruction set's calls on this CPU if it has the set, and otherwise in an emulator.
func run(t *testing.T, k *emulate.Kernels, arch, set string, calls []emulate.Call) {
	t.Run(set, func(t *testing.T) {
		cpu := k.Least(t, set)
		switch {
		case len(calls) == 0:
			t.Fatal("there is no variant")
		case arch == runtime.GOARCH && isa.Runs(set):
			cpu = emulate.Host
		case set == "avx2":
			t.Skip("QEMU faults on the lanes that a mask leaves out")
		}
		for some := range slices.Chunk(calls, 1000) {
			for i, err := range k.Run(t, cpu, some) {
				must(t, some[i], err)
			}
		}
		t.Logf("%d calls ran on %s", len(calls), cpu)
	})
}

// onEachSet builds a package of kernels for each architecture, and makes the calls for each of its instruction sets.
func onEachSet(t *testing.T, files map[string][]byte, calls func(k *emulate.Kernels, set string) []emulate.Call) {
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run(arch, func(t *testing.T) {
			k := emulate.Build(t, arch, files)
			for _, set := range emit.UserISAs() {
				if set.Arch == arch || set.Name == emit.Portable {
					run(t, k, arch, set.Name, calls(k, set.Name))
				}
			}
		})
	}
}

func TestTheShippedGalleryTakesAnySize(t *testing.T) {
	dir, files := filepath.Join(testenv.Root(), "examples", "gallery", "kernels"), map[string][]byte{}
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		files[entry.Name()] = testenv.Read(t, dir, entry.Name())
	}
	trials := map[string][]verify.Trial{}
	for _, c := range loops.Gallery() {
		trials[c.Name] = interpret(t, c, append(sweep(0, effort(17, 1)), long...))
	}
	onEachSet(t, files, func(k *emulate.Kernels, set string) (calls []emulate.Call) {
		for _, v := range k.Of(set) {
			if len(trials[v.Kernel]) == 0 {
				t.Errorf("package loops has no arguments for %s", v.Kernel)
			}
			calls = append(calls, guarded(v, k.CallWith(t, v, verify.Trial{}).Code, trials[v.Kernel])...)
		}
		return calls
	})
}

// A batch gathers variants and their calls, so that an emulator need not start for each.
type batch struct {
	variants int
	portable []emit.Member
	calls    map[string][]emulate.Call // by instruction set
}

// add compiles a description for each instruction set: under the chosen schedule, and others that a search could come to.
func (b *batch) add(t *testing.T, c loops.Case, r *rand.Rand, others int, sizes [][]int) {
	k, trials := c.Kernel(), interpret(t, c, sizes)
	for _, set := range emit.UserISAs() {
		set.Target.Exact = true
		sp, err := plan.For(k, set, nil)
		if err != nil {
			t.Fatalf("%s, %s: %v", c.Name, set.Name, err)
		}
		s, err := sp.Choose()
		if err != nil {
			t.Fatalf("%s, %s: %v", c.Name, set.Name, err)
		}
		program := b.compile(t, sp, set, s, trials)
		if program == nil {
			t.Fatalf("%s, %s: the choice does not compile", c.Name, set.Name)
		}
		if !set.Serves(program) { // so its other variants would be a lesser set's
			continue
		}
		starts := sp.Starts()
		for range others {
			s = starts[r.IntN(len(starts))]
			for range r.IntN(4) {
				if near := sp.Neighbours(s); len(near) > 0 {
					s = near[r.IntN(len(near))]
				}
			}
			b.compile(t, sp, set, s, trials)
		}
	}
}

// compile adds one variant and returns its lane program, or else nil. Code that this CPU has the instructions for also
// runs at once, since most hosts have no emulators.
func (b *batch) compile(t *testing.T, sp *plan.Space, set emit.ISA, s codegen.Schedule, trials []verify.Trial) (program *ir.Kernel) {
	k := trials[0].Kernel
	b.variants++
	recipe := emit.Recipe{Name: emit.VariantName(fmt.Sprint(k.Name, "_", b.variants), set.Name, s), Description: k.Name, Schedule: s, ISA: set}
	if err := sp.Check(s); err != nil {
		t.Fatalf("%s: %v", recipe.Name, err)
	}
	src, err := recipe.EmitFrom(k, func(_ string, lowered *ir.Kernel) { program = lowered })
	if err != nil {
		t.Log(err)
		return nil
	}
	v := recipe.Variant(k, src)
	calls := guarded(v, src.Bytes, trials)
	b.calls[set.Name] = append(b.calls[set.Name], calls...)
	if set.Name == emit.Portable {
		b.portable = append(b.portable, emit.Member{Row: v, ISA: set, Stem: k.Name, Code: src.Code})
	} else if isa.Runs(set.Name) && native.LoadInto(&v, src.Bytes) == nil {
		for _, c := range calls {
			must(t, c, c.Trial.RunGuarded(v.Run, c.Guard == emulate.PageAfter))
		}
	}
	return program
}

func check(t *testing.T, cases []loops.Case, others int, sizes func(i int) [][]int) {
	b := batch{calls: map[string][]emulate.Call{}}
	for i, c := range cases {
		b.add(t, c, rand.New(rand.NewPCG(uint64(i), 1)), others, sizes(i))
	}
	files, err := emit.Package("kernels", b.portable)
	if err != nil {
		t.Fatal(err)
	}
	onEachSet(t, files, func(_ *emulate.Kernels, set string) []emulate.Call { return b.calls[set] })
}

func TestTheGalleryTakesAnySizeUnderAnySchedule(t *testing.T) {
	check(t, loops.Gallery(), effort(1, 6), func(i int) [][]int { return append(sweep(i, effort(61, 13)), long...) })
}

func TestRandomDescriptionsTakeAnySizeUnderAnySchedule(t *testing.T) {
	var cases []loops.Case
	for seed := range effort(10, 100) {
		cases = append(cases, loops.Random(seed, loops.Options{NoTies: true, PopCount: true, Wide: seed%2 == 1}))
	}
	check(t, cases, effort(1, 2), func(i int) [][]int { return sweep(7*i, 30) })
}

func TestPlainLoopsGetTheGoodInstructions(t *testing.T) {
	for _, c := range []struct {
		describe  func(*ir.Builder)
		set       string
		has, none string
	}{
		{gallery.Dots, "avx2", "VPMADDUBSW", "VPMOVSXBD"},
		{gallery.Dots, "avx512vnni", "VPDPBUSD", "VPMOVSXBD"},
		{gallery.Dots, "sdot", "sdot", "sxtl"},
		{gallery.Blur, "avx2", "VPMOVZXBD", "VPINSR"},
		{gallery.Gemm, "avx2", "VMASKMOV", "GATHER"},
	} {
		sets := emit.ISAs()
		set := sets[slices.IndexFunc(sets, func(set emit.ISA) bool { return set.Name == c.set })]
		set.Target.Exact = true
		k, _ := ir.Build("k", c.describe)
		sp, _ := plan.For(k, set, nil)
		s, err := sp.Choose()
		if err != nil {
			t.Fatal(err)
		}
		src, err := emit.Recipe{Name: "k", Description: "k", Describe: c.describe, Schedule: s, ISA: set}.Emit(nil)
		if err != nil || !strings.Contains(src.Code, c.has) || strings.Contains(src.Code, c.none) {
			t.Errorf("%s {%v}: want %s and no %s (%v)", c.set, s, c.has, c.none, err)
		}
	}
}
