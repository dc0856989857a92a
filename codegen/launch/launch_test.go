package launch

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch/internal/extremes"
	"github.com/crown/crown/internal/sys/isa"
)

var signature = Signature{Name: "K", Buffers: 1, Params: []string{"n"}}

// signing returns a variant that writes its name to the string that is its buffer.
func signing(name, set string, change func(*abi.Variant)) abi.Variant {
	v := abi.Variant{Name: name, Kernel: "K", ISA: set, Run: func(a *abi.Args) { *(*string)(a.Buffers[0]) = name }}
	if change != nil {
		change(&v)
	}
	return v
}

// served returns the name of the variant that makes a call, or the error.
func served(k *Kernel, c Call) string {
	name := new(string)
	c.Buffers[0] = unsafe.Pointer(name)
	if err := k.Run(&c); err != nil {
		return err.Error()
	}
	return *name
}

func TestTheBestInstructionSetServes(t *testing.T) {
	all := []abi.Variant{signing("unknown", "avx1024", nil), signing("other", "portable", func(v *abi.Variant) { v.Kernel = "L" })}
	usable := isa.Usable()
	for _, set := range usable {
		all = append(all, signing("sized", set, func(v *abi.Variant) { v.Sizes = map[string]int{"n": 0} }))
		all = append(all, signing(set, set, nil), signing("second", set, nil))
	}
	for _, ceiling := range append(usable, "", "mmx") {
		t.Setenv("CROWN_ISA", ceiling)
		want := map[string]string{"": usable[len(usable)-1], "mmx": "CROWN_ISA: "}[ceiling]
		if got := served(New(signature, all), Call{}); !strings.HasPrefix(got, want) || want == "" && got != ceiling {
			t.Errorf("up to %q: got %s", ceiling, got)
		}
	}
}

func TestAnInstalledVariantServesTheCallsThatItSuits(t *testing.T) {
	k := New(signature, []abi.Variant{signing("built in", "portable", nil)})
	sized := signing("sized", "portable", func(v *abi.Variant) { v.Sizes = map[string]int{"n": 7} })
	staged := signing("staged", "portable", func(v *abi.Variant) { v.Workspace = 1024 })
	if err := k.Install(sized, staged); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		call Call
		want string
	}{
		{Call{Params: [16]uint64{7}}, "sized"},
		{Call{Work: smallWork - 1, Depth: 1}, "built in"},
		{Call{Work: smallWork, Depth: 32 << 10}, "staged"},
		{Call{Work: smallWork, Depth: 32<<10 + 1}, "built in"},
		{Call{Threads: -1}, "kernel K: Threads is -1, want 0 or more"},
	} {
		if got := served(k, c.call); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	for want, v := range map[string]abi.Variant{
		"needs avx1024": signing("v", "avx1024", nil),
		"has no code":   signing("v", "portable", func(v *abi.Variant) { v.Run = nil }),
		"whole steps":   signing("v", "portable", func(v *abi.Variant) { v.Steps = map[string]int{"i": 2} }),
	} {
		if err := k.Install(v); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	before, _ := k.Serving()
	err := k.Install()
	if after, _ := k.Serving(); err != nil || before.Name != "sized" || after.Name != "built in" {
		t.Errorf("%s served, and then %s: %v", before.Name, after.Name, err)
	}
}

func TestVariantsCanBeInstalledDuringCalls(t *testing.T) {
	k := New(signature, []abi.Variant{signing("a", "portable", nil)})
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				got := served(k, Call{})
				err := k.Install(signing("b", "portable", func(v *abi.Variant) { v.Footprint = 192 }))
				if err != nil || got != "a" && got != "b" || served(k, Call{}) != "b" {
					t.Errorf("got %s, %v", got, err)
				}
			}
		})
	}
	group.Wait()
}

func TestThreadsTakeEachIterationOnce(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(5))
	for _, c := range []struct {
		shared, grain, workspace, threads int
		work                              float64
		parts                             int32
	}{
		{shared: 1000, grain: 16, threads: 3, work: 1e9, parts: 12},
		{shared: 1000, grain: 6, workspace: 64, threads: 3, work: 1e9, parts: 3},
		{shared: 1000, grain: 1, threads: math.MaxInt, work: 1e9, parts: 20},
		{shared: 33, grain: 16, threads: 4, work: 1e9, parts: 3},
		{shared: 16, grain: 16, threads: 4, work: 1e9, parts: 1},
		{shared: 1000, grain: 16, threads: 4, work: threadWork, parts: 1},
		{shared: 1000, grain: 16, work: 1e9, parts: 1},
		{shared: 1000, threads: 4, work: 1e9, parts: 1},
	} {
		visits := make([]int, c.shared)
		var parts atomic.Int32
		k := New(signature, []abi.Variant{{Kernel: "K", ISA: "portable", Grain: c.grain, Workspace: c.workspace, Run: func(a *abi.Args) {
			parts.Add(1)
			if int(a.Params[1])%max(c.grain, 1) != 0 || uintptr(a.Buffers[1])%64 != 0 || (a.Buffers[1] != nil) != (c.workspace > 0) {
				t.Errorf("%+v: a part starts at %d, with a workspace at %p", c, a.Params[1], a.Buffers[1])
			}
			clear(unsafe.Slice((*byte)(a.Buffers[1]), 9*c.workspace))
			for i := a.Params[1]; i < a.Params[0]-a.Params[2]; i++ {
				visits[i]++
			}
		}}})
		err := k.Run(&Call{Params: [16]uint64{uint64(c.shared)}, Work: c.work, Shared: int64(c.shared), Depth: 9, Threads: c.threads})
		if err != nil || slices.Min(visits) != 1 || slices.Max(visits) != 1 || parts.Load() != c.parts {
			t.Errorf("%+v: %d parts make the visits %v: %v", c, parts.Load(), visits, err)
		}
	}
}

//go:noinline
func deep(n int) byte {
	var frame [1024]byte
	frame[n] = byte(n)
	if n > 0 {
		frame[0] = deep(n - 1)
	}
	return frame[n/2]
}

func TestABlockOnTheStackSurvivesItsMove(t *testing.T) {
	k := New(signature, []abi.Variant{signing("moved", "portable", func(v *abi.Variant) {
		sign := v.Run
		v.Footprint, v.Run = 192, func(a *abi.Args) { deep(1000); runtime.GC(); sign(a) }
	})})
	for range 3 {
		if got := served(k, Call{}); got != "moved" {
			t.Errorf("got %q", got)
		}
	}
}

func TestAScanFindsTheExtremesOnEachInstructionSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, v := range extremes.Variants() {
		if !slices.Contains(isa.Usable(), v.ISA) {
			continue
		}
		size := map[string]int64{"U16": 2, "I32": 4}[v.Kernel]
		if err := scanners[size].Install(v); err != nil || scanner(size) == nil {
			t.Fatalf("%s does not scan: %v", v.Name, err)
		}
		for _, n := range []int{1, 2, 15, 16, 17, 63, 64, 65, 100, chunk, chunk + 1, 3*chunk - 5} {
			if size == 2 {
				checkScan[uint16](t, random, n)
			} else {
				checkScan[int32](t, random, n)
			}
		}
	}
	checkScan[int8](t, random, 50)
	if s := Scan[int32](nil, 8, 0, 4); s.Least != 0 || s.Greatest != 0 {
		t.Errorf("a scan of nothing gives %+v", s)
	}
}

func checkScan[T Index](t *testing.T, random *rand.Rand, n int) {
	t.Helper()
	x, size := make([]T, n+2), int64(unsafe.Sizeof(T(0)))
	for i := range x {
		x[i] = T(random.Uint32())
	}
	for _, step := range []int{1, 3} {
		var read []T
		for i := 1; i <= n; i += step {
			read = append(read, x[i])
		}
		s := Scan[T](Bytes(x), size, int64(n+1)*size, int64(step)*size)
		where := fmt.Sprintf("x[%d] is %d", 1+step*slices.Index(read, slices.Min(read)), s.Least)
		if s.Least != int64(slices.Min(read)) || s.Greatest != int64(slices.Max(read)) || s.Find("x", s.Least) != where {
			t.Errorf("%d of %T in steps of %d: %d to %d, and %s", n, x, step, s.Least, s.Greatest, s.Find("x", s.Least))
		}
	}
}

func BenchmarkScan(b *testing.B) {
	x := make([]int32, 100_000)
	b.SetBytes(int64(4 * len(x)))
	for b.Loop() {
		Scan[int32](Bytes(x), 0, int64(4*len(x)), 4)
	}
}
