// These tests run in the package that TestTheFunctions generates. It also writes the table kernels and the constant racing.
package p

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"reflect"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/codegen/launch"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/emit"
	loader "github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/loops"
	"github.com/crown/crown/ir"
)

// call gives a kernel's method the arguments in its own types.
func call(o Options, name string, a loops.Args) error {
	method := reflect.ValueOf(o).MethodByName(name)
	var in []reflect.Value
	for i, data := range a.Buffers {
		element := method.Type().In(i).Elem()
		start := unsafe.Pointer(unsafe.SliceData(data))
		in = append(in, reflect.SliceAt(element, start, len(data)/int(element.Size())))
	}
	for p := a.Params; len(p) > 0; p = p[1:] {
		if method.Type().In(len(in)).Kind() == reflect.Int {
			in = append(in, reflect.ValueOf(int(p[0])))
		} else {
			in, p = append(in, reflect.ValueOf(math.Float64frombits(uint64(p[1])<<32|uint64(p[0])))), p[1:]
		}
	}
	err, _ := method.Call(in)[0].Interface().(error)
	return err
}

func usable(k *launch.Kernel) []abi.Variant {
	return slices.DeleteFunc(k.Variants(), func(v abi.Variant) bool { return !slices.Contains(isa.Usable(), v.ISA) })
}

func install(t *testing.T, k *launch.Kernel, v abi.Variant) {
	t.Cleanup(func() { _ = k.Install() })
	if err := k.Install(v); err != nil {
		t.Fatal(err)
	}
}

func TestEachFunctionEqualsTheInterpreter(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	large := map[string][]int{"Gemm": {101, 99, 103}, "Blur": {400, 641}, "SpMV": {2000, 100}}
	for _, c := range loops.Gallery() {
		if kernels[c.Name] == nil {
			continue
		}
		for _, sizes := range [][]int{{0}, {1}, {3, 0, 2}, {0, 5, 5}, {7, 33, 17}, large[c.Name]} {
			if sizes == nil {
				continue
			}
			a := c.Args(1, sizes...)
			want, err := a.After(c.Kernel())
			if err != nil {
				t.Fatal(err)
			}
			for _, v := range usable(kernels[c.Name]) {
				install(t, kernels[c.Name], v)
				for _, threads := range []int{0, 3} {
					got := a.Clone()
					if err := call(Options{threads}, c.Name, got); err != nil || !slices.EqualFunc(got.Buffers, want, bytes.Equal) {
						t.Errorf("%s at %v on %d threads: %v", v.Name, sizes, threads, err)
					}
				}
			}
		}
	}
}

func TestThePrintedCheckIsTheEvaluatedOne(t *testing.T) {
	lengths := regexp.MustCompile(`has \d+ \w+, and (.*) \d+`)
	verdict := func(err error) string { return lengths.ReplaceAllString(fmt.Sprint(err), "$1") }
	verdicts := map[bool]int{}
	for seed := range 1000 {
		c := loops.Reckless(seed)
		if kernels[c.Name] == nil {
			continue
		}
		k := c.Kernel()
		bounds, err := contract.Analyze(k)
		if err != nil {
			t.Fatal(err)
		}
		for trial := range 60 {
			sizes := []int{0, 1, 2, 3, 5, 8, 1 << 16, 1<<31 - 1}
			a := c.Args(trial, sizes[trial%8], sizes[trial/8])
			got := a.Clone()
			_, want := bounds.Check(contract.Call(a))
			if err := call(Options{}, c.Name, got); !strings.HasSuffix(verdict(err), verdict(want)) {
				t.Fatalf("%s at %v: got %v, want %v", c.Name, a.Params, err, want)
			}
			if want == nil {
				a.Buffers, err = a.After(k)
			}
			if err != nil || !slices.EqualFunc(got.Buffers, a.Buffers, bytes.Equal) {
				t.Fatalf("%s at %v: the buffers differ: %v", c.Name, a.Params, err)
			}
			verdicts[want == nil]++
		}
	}
	if min(verdicts[true], verdicts[false]) < 100 {
		t.Errorf("the verdicts are %v", verdicts)
	}
}

func TestAnErrorNamesItsCauseAndWritesNothing(t *testing.T) {
	x, y := slices.Repeat([]float32{1}, 12), make([]float32, 12)
	for want, err := range map[string]error{
		"kernel Gemm: buffer b has 11 elements, and these sizes need 12": Gemm(x, x[1:], y, 2, 3, 4),
		"kernel Gemm: buffer c has 0 elements":                           Gemm(x, x, nil, 2, 3, 4),
		"kernel Gemm: buffers a and c overlap":                           Gemm(y[5:], x, y, 2, 3, 2),
		"kernel Gemm: parameter n is -3, want 0 to 2147483647":           Gemm(x, x, y, 2, -3, 4),
		"may pass the limit of 2 GiB":                                    Gemm(x, x, y, math.MaxInt32, math.MaxInt32, math.MaxInt32),
		"Threads is -1":                                                  Options{-1}.Gemm(x, x, y, 2, 3, 4),
		"column[2] is 12: buffer x has 12 elements, and that needs 13":   SpMV([]int32{0, 1, 3}, []int32{0, 1, 12}, x, x, y, 2),
		"column[1] is -1: the kernel can reach byte -4 of x":             SpMV([]int32{0, 1, 3}, []int32{0, -1, 2}, x, x, y, 2),
		"start[1] is 4: buffer column has 3 elements":                    SpMV([]int32{0, 4, 3}, []int32{0, 1, 2}, x, x, y, 2),
		"start[0] is -1: the kernel can reach byte -4 of column":         SpMV([]int32{-1, 1, 3}, []int32{0, 1, 2}, x, x, y, 2),
	} {
		if !strings.Contains(fmt.Sprint(err), want) || slices.Max(y) != 0 {
			t.Errorf("got %v and %v, want %q", err, y, want)
		}
	}
	if err := Gemm(y[6:], x, y, 2, 3, 2); err != nil {
		t.Errorf("slices that overlap only where the call does not go: %v", err)
	}
}

func TestAwkwardNamesKeepTheirPlaces(t *testing.T) {
	for _, f := range []func([]int32, []byte, []uint16, int, int, int, int, int, int, float32) error{Variants_, Options_, Threads_, Func, FuncKernel_} {
		out := make([]int32, 1)
		if err := f(out, nil, nil, 1, 2, 3, 4, 5, 6, 7); err != nil || out[0] != 1234567 {
			t.Errorf("got %d, %v", out[0], err)
		}
	}
}

func TestACallAllocatesNothing(t *testing.T) {
	if racing {
		t.Skip("the race detector empties pools at random")
	}
	x, y, start := make([]float32, 1<<16), make([]float32, 1<<16), make([]int32, 101)
	start[100] = 100
	for name, f := range map[string]func() error{
		"small":   func() error { return Gemm(x, x, y, 4, 4, 4) },
		"brief":   func() error { return Scale(x, y, 16, 2) },
		"long":    func() error { return Gemm(x, x, y, 256, 256, 256) },
		"scanned": func() error { return SpMV(start, start, x, x, y, 100) },
	} {
		if err, n := f(), testing.AllocsPerRun(20, func() { _ = f() }); err != nil || n > 0 {
			t.Errorf("a %s call makes %v allocations: %v", name, n, err)
		}
	}
}

// spinners returns the kernel Spin as assembly, and as code that the process has loaded.
func spinners(t *testing.T) []abi.Variant {
	linked, err := SpinKernel.Serving()
	if err != nil || linked.ISA == emit.Portable {
		t.Skip("no assembly serves: ", err)
	}
	set := emit.ISAs()[slices.IndexFunc(emit.ISAs(), func(set emit.ISA) bool { return set.Name == linked.ISA })]
	set.Target.Exact = true
	k, _ := ir.Build("Spin", loops.Spin)
	r := emit.Recipe{Name: "loaded", Schedule: codegen.Schedule{}, ISA: set}
	src, err := r.EmitFrom(k, nil)
	if err != nil {
		t.Fatal(err)
	}
	loaded := r.Variant(k, src)
	if loader.LoadInto(&loaded, src.Bytes) != nil {
		return []abi.Variant{linked}
	}
	return []abi.Variant{linked, loaded}
}

// The calls would take many seconds if nothing ended them.
func TestLongCallsHoldUpNoCollectionAndNoMoreThanTheCores(t *testing.T) {
	const cores = 2
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
	if err := pprof.StartCPUProfile(io.Discard); err != nil {
		t.Fatal(err)
	}
	defer pprof.StopCPUProfile()
	for _, v := range spinners(t) {
		install(t, SpinKernel, v)
		var group sync.WaitGroup
		var returned atomic.Int32
		states := make([][2]int32, cores+2)
		for i := range states {
			states[i][1] = 1 << 15
			group.Go(func() {
				if err := Spin(states[i][:], 1<<20); err != nil {
					t.Error(err)
				}
				returned.Add(1)
			})
		}
		started := func() (n int) {
			for i := range states {
				n += int(atomic.LoadInt32(&states[i][0]) & 1)
			}
			return n
		}
		for started() < cores && !t.Failed() {
			time.Sleep(time.Millisecond)
		}
		for range 5 {
			runtime.GC()
			runtime.Stack(make([]byte, 1<<16), true)
			time.Sleep(20 * time.Millisecond) // for the profiler's signals
		}
		if returned.Load() > 0 || started() != cores {
			t.Errorf("%s: after the collections, %d calls have started and %d have returned", v.Name, started(), returned.Load())
		}
		for i := range states {
			atomic.StoreInt32(&states[i][1], 0)
		}
		group.Wait()
	}
}

func BenchmarkSmallCall(b *testing.B) {
	x, y := make([]float32, 16), make([]float32, 16)
	for b.Loop() {
		_ = Scale(x, y, 16, 2)
	}
}

func TestAVariantKeepsToItsFootprint(t *testing.T) {
	for _, c := range loops.Gallery() {
		if kernels[c.Name] == nil {
			continue
		}
		for _, v := range usable(kernels[c.Name]) {
			a, args, workspace := c.Args(1, 37), new(abi.Args), make([]byte, 37*v.Workspace+1)
			for i, data := range append(a.Buffers, workspace) {
				args.Buffers[i] = unsafe.Pointer(unsafe.SliceData(data))
			}
			for i, p := range a.Params {
				args.Params[i] = uint64(p)
			}
			beyond := unsafe.Slice((*byte)(unsafe.Pointer(args)), unsafe.Sizeof(*args))[v.Footprint:]
			poison := bytes.Repeat([]byte{0x5a}, len(beyond))
			copy(beyond, poison)
			v.Run(args)
			if !bytes.Equal(beyond, poison) {
				t.Errorf("%s writes past byte %d of its block", v.Name, v.Footprint)
			}
		}
	}
}
