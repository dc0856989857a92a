package metal_test

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/ir"
)

const (
	lanes = 64
	words = 2 * 3 * 2 * lanes // what a grid of 2 by 3 by 2 covers
	bytes = 4 * words
)

const source = `#include <metal_stdlib>
using namespace metal;

struct Params {
    uint scale;
    uint shift;
};

kernel void affine(const device uint *x [[buffer(0)]], device uint *y [[buffer(1)]], constant Params &p [[buffer(2)]],
    uint3 group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_threadgroup]]) {
    uint i = ((group.z * 3u + group.y) * 2u + group.x) * 64u + lane;
    y[i] = x[i] * p.scale + p.shift;
}
`

func affine(x, y hal.Range, scale, shift uint32, wait bool) hal.Step {
	program := &ir.Kernel{
		Name: "affine", Lanes: lanes, Params: make([]ir.Param, 2),
		Buffers: []*ir.Buffer{{Name: "x"}, {Name: "y", Access: ir.Output, Slot: 1}},
	}
	return hal.Step{
		Kernel: &hal.Kernel{Variant: abi.Variant{Name: "affine_64", Hash: "1"}, Program: program, Code: []byte(source)},
		Ranges: []hal.Range{x, y}, Params: []uint32{scale, shift}, Grid: [3]int{2, 3, 2}, Wait: wait,
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T) hal.Driver {
	d := must(must(metal.Candidates())[0].Open(""))
	t.Cleanup(func() { _ = d.Close() })
	return d
}

// parts allocates one buffer, and cuts it into n ranges.
func parts(t *testing.T, d hal.Driver, where hal.Memory, n int) (all []hal.Range) {
	b := must(d.Alloc(n*bytes, where))
	t.Cleanup(b.Close)
	for i := range n {
		all = append(all, hal.Range{Buffer: b, Offset: i * bytes, Size: bytes})
	}
	return all
}

func view(r hal.Range) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(&r.Buffer.Bytes()[r.Offset])), words)
}

func sequence(scale, shift uint32) (all []uint32) {
	for i := range uint32(words) {
		all = append(all, i*scale+shift)
	}
	return all
}

func run(d hal.Driver, steps ...hal.Step) error {
	r, err := d.Record(steps, false)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.Run()
}

// pages returns memory that can be mapped. The heap will do, as the collector moves nothing.
func pages() []byte {
	data := make([]byte, 2*hal.MapAlignment)
	return data[-uintptr(unsafe.Pointer(&data[0]))%hal.MapAlignment:][:hal.MapAlignment]
}

// testSteps has every order of a kernel and a blit, and each wait changes the result.
func testSteps(t *testing.T, d hal.Driver) {
	in, own, out := parts(t, d, hal.ToDevice, 1)[0], parts(t, d, hal.OnDevice, 4), parts(t, d, hal.Staging, 2)
	nothing := affine(own[1], own[2], 0, 0, true)
	nothing.Grid[1] = 0
	steps := []hal.Step{
		{Ranges: own[3:], Wait: true},
		{Ranges: []hal.Range{in, own[0]}},
		affine(own[0], own[1], 2, 1, true),
		affine(own[3], out[1], 5, 7, false),
		nothing, // whose wait still counts
		affine(own[1], own[2], 3, 0, false),
		affine(own[2], own[0], 1, 10, true),
		{Ranges: []hal.Range{own[0], own[3]}, Wait: true},
		{Ranges: []hal.Range{own[3], out[0]}, Wait: true},
	}
	for _, timed := range []bool{false, true} {
		r := must(d.Record(steps, timed))
		for shift := range uint32(2) {
			copy(view(in), sequence(1, shift))
			clear(out[0].Buffer.Bytes())
			if err := r.Run(); err != nil {
				t.Fatal(err)
			}
			if !slices.Equal(view(out[0]), sequence(6, 6*shift+13)) || !slices.Equal(view(out[1]), sequence(0, 7)) {
				t.Errorf("timed %v, run %d: got %v... and %v...", timed, shift, view(out[0])[:4], view(out[1])[:4])
			}
		}
		if times, err := r.Times(); (err == nil) != timed || timed && len(times) != len(steps) {
			t.Errorf("timed %v: got %v, %v", timed, times, err)
		}
		r.Close()
	}
}

func testMapping(t *testing.T, d hal.Driver) {
	data := pages()
	defer runtime.KeepAlive(data)
	b := must(d.(hal.Mapper).Map(data))
	defer b.Close()
	x, y := hal.Range{Buffer: b, Offset: 256, Size: bytes}, parts(t, d, hal.Staging, 1)[0]
	copy(unsafe.Slice((*uint32)(unsafe.Pointer(&data[256])), words), sequence(1, 0)) // A copy would not have this.
	if err := run(d, affine(x, y, 2, 3, true)); err != nil || !slices.Equal(view(y), sequence(2, 3)) {
		t.Errorf("got %v..., %v", view(y)[:4], err)
	}
	wantError(t, run(d, affine(y, x, 2, 3, true)), "writes y, which is mapped memory")
	wantError(t, run(d, hal.Step{Ranges: []hal.Range{x}}), "writes to mapped memory")
	for _, wrong := range [][]byte{data[256:], data[:256]} {
		_, err := d.(hal.Mapper).Map(wrong)
		wantError(t, err, "not whole pages")
	}
}

func testWrongSource(t *testing.T, d hal.Driver) {
	r := parts(t, d, hal.OnDevice, 2)
	for want, code := range map[string]string{
		"undeclared identifier 'q'": strings.Replace(source, "p.shift", "q", 1),
		`no kernel named "affine"`:  strings.Replace(source, "affine", "other", 1),
		"not UTF-8":                 source + "// \xff",
		"UTF-8 text":                "\x00" + source,
	} {
		s := affine(r[0], r[1], 1, 1, true)
		s.Kernel.Code, s.Kernel.Hash = []byte(code), want
		wantError(t, run(d, s), "variant affine_64: ", want)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %q, want one line with %q", fmt.Sprint(err), part)
		}
	}
}

func TestOnRealMetal(t *testing.T) {
	found, err := metal.Candidates()
	if errors.Is(err, hal.ErrNoDevice) { // Nothing can be installed to mend that, so CI skips too.
		t.Skip(err)
	}
	t.Log(found[0].Box)
	d := open(t)
	testSteps(t, d)
	testWrongSource(t, d)
	if _, ok := d.(hal.Mapper); ok {
		testMapping(t, d)
	}
}

func TestStepsRunInOrder(t *testing.T) {
	for name, with := range map[string][]mtltest.Setting{"Apple": nil, "Intel": {mtltest.Discrete(), mtltest.MacOS(12)}} {
		t.Run(name, func(t *testing.T) {
			m := mtltest.Install(t, with...)
			testSteps(t, open(t))
			want := mtltest.Counts{
				Allocated: 7 * bytes, Blitted: 4 * 3 * bytes, Filled: 4 * bytes, Compiled: 1, CommandBuffers: 2 + 2*9, Dispatches: 4 * 4, Barriers: 2 * 2,
			}
			if got := m.Counts(); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestEachStepHasItsOwnTime(t *testing.T) {
	mtltest.Install(t)
	d := open(t)
	own := parts(t, d, hal.OnDevice, 2)
	r := must(d.Record([]hal.Step{{Ranges: own[:1]}, {Ranges: own}}, true))
	defer r.Close()
	if err := r.Run(); err != nil {
		t.Fatal(err)
	}
	if times := must(r.Times()); len(times) != 2 || times[0].Microseconds() != 976 || times[1] != times[0] {
		t.Errorf("got %v, want the stand-in's 1/1024 s twice", times)
	}
}

func TestOnlyUnifiedMemoryIsMapped(t *testing.T) {
	m := mtltest.Install(t)
	testMapping(t, open(t))
	if c := m.Counts(); c.Mapped != hal.MapAlignment || c.Blitted != 0 {
		t.Errorf("got %+v", c)
	}
	m.Set(mtltest.Discrete())
	if _, ok := open(t).(hal.Mapper); ok {
		t.Error("a GPU with memory of its own maps the host's")
	}
}

func TestCandidatesDescribeTheGPUs(t *testing.T) {
	m := mtltest.Install(t, mtltest.Memory(5<<30), mtltest.BufferBytes(3<<30))
	c := must(metal.Candidates())[0]
	if c.Box.Device != "metal" || c.Box.Model != "Stand-in M1" || !strings.HasPrefix(c.Box.Driver, "macOS 15") ||
		!slices.Contains(c.Box.Features, "unified memory") || c.Target != catalogue.Metal(true, 32<<10) || c.Memory != 5<<30 || c.BindingBytes != 3<<30 {
		t.Errorf("got %+v", c.Info)
	}
	m.Set(mtltest.TwoGPUs())
	all := must(metal.Candidates())
	if len(all) != 2 || all[0].Box.Model != "Stand-in Radeon" || all[0].Target != catalogue.Metal(false, 32<<10) {
		t.Errorf("got %+v", all)
	}
	m.Set(mtltest.NoDevice())
	_, err := all[0].Open("")
	wantError(t, err, "has been removed")
	if _, err := metal.Candidates(); !errors.Is(err, hal.ErrNoDevice) {
		t.Errorf("with no GPU: %v", err)
	}
}

func TestGoroutinesMayShareADriver(t *testing.T) {
	mtltest.Install(t)
	d := open(t)
	var group sync.WaitGroup
	for _, r := range parts(t, d, hal.Staging, 8) {
		group.Go(func() {
			if err := run(d, hal.Step{Ranges: []hal.Range{r}}); err != nil || slices.Max(view(r)) != 0 {
				t.Errorf("got %v..., %v", view(r)[:4], err)
			}
		})
	}
	group.Wait()
}
