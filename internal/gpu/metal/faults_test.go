package metal_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal"
	"github.com/crown/crown/internal/testing/mtltest"
)

// work goes from finding a device to a second run, and stops at the first failure.
func work() error {
	d, err := must(metal.Candidates())[0].Open("")
	if err != nil {
		return err
	}
	defer d.Close() //nolint:errcheck // It cannot fail.
	var ranges []hal.Range
	for _, where := range []hal.Memory{hal.OnDevice, hal.Staging} {
		b, err := d.Alloc(bytes, where)
		if err != nil {
			return err
		}
		defer b.Close()
		ranges = append(ranges, hal.Range{Buffer: b, Size: bytes})
	}
	step := affine(ranges[0], ranges[1], 1, 1, true)
	step.Kernel.Program.Subgroup = 32
	if err := run(d, hal.Step{Ranges: ranges[:1]}); err != nil {
		return err
	}
	return run(d, step)
}

// The stand-in also sees that nothing leaks on the way out.
func TestEachFaultHasAClearMessage(t *testing.T) {
	for _, c := range []struct {
		fault  mtltest.Setting
		want   string
		memory bool
	}{
		{mtltest.Refuse("newCommandQueue"), "refuses a command queue", false},
		{mtltest.FailAllocations(2), "allocating 3072 bytes", true},
		{mtltest.Refuse("contents"), "allocating 3072 bytes", true},
		{mtltest.BufferBytes(1024), "at most 1024", true},
		{mtltest.Memory(bytes), "out of memory", true},
		{mtltest.FailCompile("aff"), "variant affine_64: the Metal compiler refuses it: program_source:2:1: error: an injected", false},
		{mtltest.Refuse("newComputePipelineStateWithFunction:error:"), "cannot be compiled for this GPU: no reason", false},
		{mtltest.MaxThreads(32), "threadgroups of 64 threads, and this GPU allows it 32", false},
		{mtltest.Width(16), "simdgroups of 32 threads, and this GPU gives it 16", false},
		{mtltest.Refuse("commandBuffer"), "accepts no more commands", false},
		{mtltest.Refuse("blitCommandEncoder"), "accepts no more commands", false},
		{mtltest.Refuse("computeCommandEncoderWithDispatchType:"), "accepts no more commands", false},
		{mtltest.FailCommands(1, mtltest.Timeout), "took too long", false},
		{mtltest.FailCommands(2, mtltest.PageFault), "outside its buffers", false},
		{mtltest.FailCommands(2, mtltest.OutOfMemory), "out of memory", true},
		{mtltest.FailCommands(2, mtltest.DeviceRemoved), "has been removed", false},
		{mtltest.FailCommands(2, 99), "the GPU failed: Execution was aborted. (code 99)", false},
	} {
		t.Run(c.want, func(t *testing.T) {
			mtltest.Install(t, c.fault)
			err := work()
			if wantError(t, err, c.want); errors.Is(err, hal.ErrOutOfMemory) != c.memory {
				t.Errorf("%v: out of memory should be %v", err, c.memory)
			}
		})
	}
	mtltest.Install(t, mtltest.FailAllocations(3), mtltest.FailCommands(3, mtltest.Timeout), mtltest.FailCompile("other"))
	if err := work(); err != nil {
		t.Errorf("before any fault: %v", err)
	}
}

func TestWrongSourceAndArgumentsAreRefused(t *testing.T) {
	mtltest.Install(t)
	d := open(t)
	testWrongSource(t, d)
	r := parts(t, d, hal.OnDevice, 2)
	s := affine(r[0], r[1], 1, 1, true)
	s.Params = s.Params[:1]
	wantError(t, run(d, s), "takes 2 buffers and 2 parameters, not 2 and 1")
	wantError(t, run(d, affine(r[0], hal.Range{}, 1, 1, true)), "buffer 1: it is not an open buffer")
}

func TestAKernelCanBeMadeToDoNothing(t *testing.T) {
	mtltest.Install(t, mtltest.SkipKernel("fin"))
	d := open(t)
	r := parts(t, d, hal.Staging, 2)
	if err := run(d, affine(r[0], r[1], 0, 0, true)); err != nil || slices.Contains(view(r[1]), 0) {
		t.Errorf("got %v..., %v", view(r[1])[:4], err)
	}
}
