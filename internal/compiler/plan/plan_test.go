package plan_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/examples/gallery"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/loops"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

// A variant is a lane program, with its code if this CPU runs that.
type variant struct {
	name    string
	program *ir.Kernel
	run     func(*abi.Args)
}

func build(k *ir.Kernel, set emit.ISA, s codegen.Schedule) (v variant, err error) {
	set.Target.Exact, v.name = true, fmt.Sprintf("%s {%v}", set.Name, s)
	if v.program, err = codegen.Lower(k, s, set.Target, nil); err != nil {
		return v, err
	}
	src, err := set.Emit("kernel", v.program)
	if err == nil && set.Arch != "" && slices.Contains(isa.Usable(), set.Name) {
		v.run, err = native.Load(src.Bytes)
	}
	return v, err
}

// arguments adds what an exact lane program takes beyond its description's.
func (v variant) arguments(k *ir.Kernel, a loops.Args) loops.Args {
	a = a.Clone()
	depth := 0
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop && n.Loop.Kind == ir.Fold && n.Args[0].KnownToCaller() {
			depth = max(depth, n.Args[0].In(a.Params))
		}
	}
	if size := v.program.Workspace(); size > 0 {
		a.Buffers = append(a.Buffers, make([]byte, size*depth))
	}
	a.Params = append(slices.Clone(a.Params), make([]uint32, len(v.program.Params)-len(a.Params))...)
	return a
}

// fences are memory in which a buffer can lie against a page that faults.
type fences [abi.MaxBuffers][]byte

func newFences(t *testing.T) (f fences) {
	for i := range f {
		data, free, err := native.Fenced(4 << 20)
		if err != nil {
			t.Fatal(err)
		}
		f[i] = data
		t.Cleanup(func() { _ = free() })
	}
	return f
}

// call runs the code with each buffer at the end of its memory, or at the start.
func (f fences) call(run func(*abi.Args), a loops.Args, atEnd bool) ([][]byte, error) {
	block, placed := new(abi.Args), make([][]byte, len(a.Buffers))
	for i, data := range a.Buffers {
		at := 0
		if atEnd {
			at = len(f[i]) - len(data)
		}
		placed[i], block.Buffers[i] = f[i][at:][:len(data)], unsafe.Add(unsafe.Pointer(&f[i][0]), at)
		copy(placed[i], data)
	}
	for i, p := range a.Params {
		block.Params[i] = uint64(p)
	}
	return placed, native.Contain(0, func() { run(block) })
}

// compare holds the lane program, and its code, to the description.
func (v variant) compare(f fences, k *ir.Kernel, given loops.Args, want [][]byte) error {
	differs := func(who string, got [][]byte, err error) error {
		for i := 0; err == nil && i < len(want); i++ {
			if !bytes.Equal(got[i], want[i]) {
				err = fmt.Errorf("buffer %s differs", k.Arguments()[i].Name)
			}
		}
		if err != nil {
			return fmt.Errorf("%s, %s, with %v: %w", v.name, who, given.Params, err)
		}
		return nil
	}
	a := v.arguments(k, given)
	got, err := a.After(v.program)
	if err := differs("lane program", got, err); err != nil || v.run == nil {
		return err
	}
	for _, atEnd := range []bool{true, false} {
		got, err := f.call(v.run, a, atEnd)
		if err := differs("code", got, err); err != nil {
			return err
		}
	}
	return nil
}

// variants returns the chosen schedule's on each instruction set, and some that a search could come to.
func variants(t *testing.T, k *ir.Kernel, r *rand.Rand, others int) (all []variant) {
	for _, set := range emit.ISAs() {
		sp, err := plan.For(k, set, nil)
		if err != nil {
			t.Fatal(err)
		}
		s, err := sp.Choose()
		if err != nil {
			t.Fatalf("%s: %v", set.Name, err)
		}
		for i, starts := 0, sp.Starts(); i <= others; i++ {
			if err := sp.Check(s); err != nil {
				t.Fatalf("%s {%v}: %v", set.Name, s, err)
			}
			switch v, err := build(k, set, s); {
			case err == nil:
				all = append(all, v)
			case i == 0:
				t.Fatal(err)
			default:
				t.Logf("%s: %v", v.name, err)
			}
			s = starts[r.IntN(len(starts))]
			for range r.IntN(4) {
				if near := sp.Neighbours(s); len(near) > 0 {
					s = near[r.IntN(len(near))]
				}
			}
		}
	}
	return all
}

func check(t *testing.T, c loops.Case, seed, others int, sizes [][]int) {
	k, f := c.Kernel(), newFences(t)
	all := variants(t, k, rand.New(rand.NewPCG(uint64(seed), 1)), others)
	for i, sizes := range sizes {
		args := c.Args(seed+i, sizes...)
		want, err := args.After(k)
		if err != nil {
			t.Fatal(err)
		}
		for _, v := range all {
			if err := v.compare(f, k, args, want); err != nil {
				t.Fatalf("%v\n%v", err, k)
			}
		}
	}
}

func TestTheGalleryTakesAnySizeUnderAnySchedule(t *testing.T) {
	sizes, others := [][]int{{0}, {1}, {3, 0, 2}, {2, 33, 0}, {7, 70, 5}, {13, 17, 35}, {5, 151, 3}}, 1
	if testenv.Full() {
		others = 6
		for n := range 71 {
			sizes = append(sizes, []int{n % 15, n, 3}, []int{n, 9, n % 9})
		}
	}
	for _, c := range loops.Gallery() {
		t.Run(c.Name, func(t *testing.T) { check(t, c, 1, others, sizes) })
	}
}

func TestRandomDescriptionsTakeAnySizeUnderAnySchedule(t *testing.T) {
	seeds := 12
	if testenv.Full() {
		seeds = 150
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 2))
			sizes := [][]int{{0}, {1}, {2, 0, 3}}
			for i := range 6 {
				some := []int{r.IntN(9), r.IntN(20), r.IntN(9)}
				some[i%3] = r.IntN(71)
				sizes = append(sizes, some)
			}
			check(t, loops.Random(seed, loops.Options{}), seed, 2, sizes)
		})
	}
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
