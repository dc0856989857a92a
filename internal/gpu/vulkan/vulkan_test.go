package vulkan_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/vulkan"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/spirv"
)

// scaleAndStep is x[i] = x[i]*factor + 1, in workgroups of 32. Its parameters are n and factor.
func scaleAndStep() ([]byte, error) {
	k, err := ir.Build("step", func(b *ir.Builder) {
		x, n, factor := b.Output("x").Array(ir.I32), b.Size("n"), b.Size("factor")
		b.For("i", n, func(i ir.Value) { x.Set(i, x.At(i).Mul(factor).Add(1)) })
	})
	if err != nil {
		return nil, err
	}
	schedule := codegen.Schedule{Axes: map[string]codegen.Split{"i": {Grid: true, Lanes: 32}}}
	if k, err = codegen.LowerGPU(k, schedule, codegen.GPU{Threads: 32}, nil); err != nil {
		return nil, err
	}
	return spirv.Emit(k, spirv.Features{})
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func kernel(code []byte) *hal.Kernel {
	return &hal.Kernel{Variant: abi.Variant{Hash: string(code)}, Code: code}
}

// rig is a device with that shader and a buffer of zeros. All that it makes is closed with the test.
type rig struct {
	hal.Driver
	t       *testing.T
	adapter vulkan.Adapter
	code    []byte
	buffer  hal.Range
}

func newRig(t *testing.T, settings ...vktest.Setting) rig {
	t.Helper()
	return rigOn(t, vktest.Lavapipe(t, settings...), "")
}

func rigOn(t *testing.T, a vulkan.Adapter, cacheDir string) rig {
	r := rig{Driver: must(a.Open(cacheDir)), t: t, adapter: a, code: must(scaleAndStep())}
	t.Cleanup(func() { must(0, r.Close()) })
	r.buffer = r.alloc(1024, hal.ToDevice)
	clear(r.buffer.Bytes())
	return r
}

func (r rig) alloc(size int, where hal.Memory) hal.Range {
	b := must(r.Alloc(size, where))
	r.t.Cleanup(b.Close)
	return hal.Range{Buffer: b, Size: size}
}

func (r rig) record(timed bool, steps ...hal.Step) hal.Recording {
	recording := must(r.Record(steps, timed))
	r.t.Cleanup(recording.Close)
	return recording
}

func (r rig) step(first, n, factor int) hal.Step {
	return hal.Step{
		Kernel: kernel(r.code), Ranges: []hal.Range{r.buffer.From(4 * first).First(4 * n)},
		Params: []uint32{uint32(n), uint32(factor)}, Grid: [3]int{(n + 31) / 32, 1, 1}, Wait: true,
	}
}

func TestCommandsRunInOrderAndAgain(t *testing.T) {
	r := newRig(t)
	commands := r.record(false, r.step(0, 100, 2), r.step(64, 100, 10))
	for range 2 {
		if err := commands.Run(); err != nil {
			t.Fatal(err)
		}
	}
	for i, want := range map[int]uint32{0: 3, 63: 3, 64: 231, 99: 231, 100: 11, 163: 11, 164: 0} {
		if got := binary.LittleEndian.Uint32(r.buffer.Bytes()[4*i:]); got != want {
			t.Errorf("x[%d] = %d, want %d", i, got, want)
		}
	}
	if commands.Close(); commands.Run() == nil {
		t.Error("closed commands run")
	}
}

func TestLavapipeIsDescribed(t *testing.T) {
	a := vktest.Lavapipe(t)
	if !a.Software || !a.Dot || !a.NarrowStores || a.Unfit != nil || a.Subgroup < 4 || a.Threads != 1024 || a.Shared < 32<<10 {
		t.Errorf("got %+v", a)
	}
}

func TestWrongCallsAreRefused(t *testing.T) {
	r := newRig(t)
	record := func(change func(*hal.Step)) error {
		step := r.step(0, 8, 1)
		change(&step)
		_, err := r.Record([]hal.Step{step}, false)
		return err
	}
	second := func(_ any, err error) error { return err }
	closed := r.alloc(64, hal.ToDevice)
	closed.Buffer.Close()
	r.record(false, r.step(0, 8, 1))
	for want, err := range map[string]error{
		"cannot have 0 bytes":           second(r.Alloc(0, hal.ToDevice)),
		"out of memory":                 second(r.Alloc(1<<50, hal.ToDevice)),
		"not a SPIR-V binary":           record(func(s *hal.Step) { s.Kernel = kernel([]byte("#version 450\nvoid main() {}\n")) }),
		"takes 0 buffers":               record(func(s *hal.Step) { s.Kernel.Hash, s.Ranges = "new", nil }),
		"takes 2000000 buffers":         record(func(s *hal.Step) { s.Kernel.Hash, s.Ranges = "new", slices.Repeat(s.Ranges, 2e6) }),
		"takes 1000 parameters":         record(func(s *hal.Step) { s.Kernel.Hash, s.Params = "new", make([]uint32, 1000) }),
		"no steps":                      second(r.Record(nil, false)),
		"and the grid [1 1 1]":          record(func(s *hal.Step) { s.Kernel = nil }),
		"its shader takes 1 and 2":      record(func(s *hal.Step) { s.Params = nil }),
		"not an open buffer":            record(func(s *hal.Step) { s.Ranges[0] = closed }),
		"not within its 1024":           record(func(s *hal.Step) { s.Ranges[0].Size = 1025 }),
		"offset 2 is not a multiple":    record(func(s *hal.Step) { s.Ranges[0].Offset = 2 }),
		"0 workgroups along z":          record(func(s *hal.Step) { s.Grid[2] = 0 }),
		"2000000000 workgroups along y": record(func(s *hal.Step) { s.Grid[1] = 2e9 }),
		"a layer is not installed":      second(vulkan.Adapters("VK_LAYER_CROWN_absent")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
