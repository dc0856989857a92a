package vk_test

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/gpu/vulkan/vk"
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

// rig is a device with that shader and a buffer of zeros.
type rig struct {
	*vk.Device
	code     []byte
	pipeline *vk.Pipeline
	buffer   *vk.Buffer
}

func newRig(t *testing.T, settings ...vktest.Setting) (r rig) {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var err error
	r.Device, err = vktest.Lavapipe(t, settings...).Open()
	check(err)
	t.Cleanup(r.Close)
	r.code, err = scaleAndStep()
	check(err)
	r.pipeline, err = r.NewPipeline(r.code, 1, 2)
	check(err)
	t.Cleanup(r.pipeline.Close)
	r.buffer, err = r.NewBuffer(1024)
	check(err)
	t.Cleanup(r.buffer.Close)
	clear(r.buffer.Bytes)
	return r
}

func (r rig) step(first, n, factor int) vk.Dispatch {
	return vk.Dispatch{
		Pipeline: r.pipeline, Buffers: []vk.Range{{Buffer: r.buffer, Offset: 4 * first, Size: 4 * n}},
		Params: []uint32{uint32(n), uint32(factor)}, Workgroups: [3]int{(n + 31) / 32, 1, 1},
	}
}

func TestCommandsRunInOrderAndAgain(t *testing.T) {
	r := newRig(t)
	commands, err := r.Record(r.step(0, 100, 2), r.step(64, 100, 10))
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := commands.Run(); err != nil {
			t.Fatal(err)
		}
	}
	for i, want := range map[int]uint32{0: 3, 63: 3, 64: 231, 99: 231, 100: 11, 163: 11, 164: 0} {
		if got := binary.LittleEndian.Uint32(r.buffer.Bytes[4*i:]); got != want {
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
	record := func(change func(*vk.Dispatch)) error {
		dispatch := r.step(0, 8, 1)
		change(&dispatch)
		_, err := r.Record(dispatch)
		return err
	}
	second := func(_ any, err error) error { return err }
	closed, err := r.NewBuffer(64)
	if err != nil {
		t.Fatal(err)
	}
	closed.Close()
	for want, err := range map[string]error{
		"cannot have 0 bytes":           second(r.NewBuffer(0)),
		"out of memory":                 second(r.NewBuffer(1 << 50)),
		"not a SPIR-V binary":           second(r.NewPipeline([]byte("#version 450\nvoid main() {}\n"), 1, 0)),
		"takes 100000000 buffers":       second(r.NewPipeline(r.code, 1e8, 2)),
		"takes 1000 parameters":         second(r.NewPipeline(r.code, 1, 1000)),
		"no dispatches":                 second(r.Record()),
		"pipeline is not an open one":   record(func(d *vk.Dispatch) { d.Pipeline = nil }),
		"its shader takes 1 and 2":      record(func(d *vk.Dispatch) { d.Params = nil }),
		"not an open buffer":            record(func(d *vk.Dispatch) { d.Buffers[0] = closed.All() }),
		"not within its 1024":           record(func(d *vk.Dispatch) { d.Buffers[0].Size = 1025 }),
		"offset 2 is not a multiple":    record(func(d *vk.Dispatch) { d.Buffers[0].Offset = 2 }),
		"0 workgroups along z":          record(func(d *vk.Dispatch) { d.Workgroups[2] = 0 }),
		"2000000000 workgroups along y": record(func(d *vk.Dispatch) { d.Workgroups[1] = 2e9 }),
		"a layer is not installed":      second(vk.Open("VK_LAYER_CROWN_absent")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
