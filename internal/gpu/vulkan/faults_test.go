package vulkan_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/vulkan"
	"github.com/crown/crown/internal/testing/vktest"
)

// A process looks for the loader once, so the test starts a copy of itself.
func TestNoLoader(t *testing.T) {
	if os.Getenv("VK_TEST_CHILD") != "" {
		if _, err := vulkan.Adapters(); !errors.Is(err, vulkan.ErrUnavailable) || !strings.Contains(err.Error(), "libvulkan.so.1") {
			t.Errorf("got %v, want %v and the library's name", err, vulkan.ErrUnavailable)
		}
		return
	}
	child := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^TestNoLoader$", "-test.v")
	child.Env = append(vktest.Env(t, vktest.NoLoader), "VK_TEST_CHILD=1")
	if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: TestNoLoader") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestNoDriver(t *testing.T) {
	vktest.Setenv(t, vktest.NoDriver)
	if _, err := vulkan.Adapters(); !errors.Is(err, vulkan.ErrUnavailable) {
		t.Errorf("got %v, want %v", err, vulkan.ErrUnavailable)
	}
}

func TestNoDevice(t *testing.T) {
	vktest.Setenv(t, vktest.NoDevice)
	if adapters, err := vulkan.Adapters(); len(adapters) != 0 || err != nil {
		t.Errorf("got %d adapters and %v, want none and no error", len(adapters), err)
	}
}

func TestTooLittleMemory(t *testing.T) {
	const limit = 1 << 20
	for name, setting := range map[string]vktest.Setting{"heap": vktest.Heap(limit), "room": vktest.Room(limit)} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, setting)
			if reported := r.adapter.Memory == limit; reported != (name == "heap") {
				t.Errorf("the adapter has %d bytes", r.adapter.Memory)
			}
			first := r.alloc(limit*3/4, hal.OnDevice)
			for _, where := range []hal.Memory{hal.OnDevice, hal.ToDevice, hal.Staging} {
				for _, size := range []int{limit / 2, 2 * limit} {
					if _, err := r.Alloc(size, where); !errors.Is(err, hal.ErrOutOfMemory) {
						t.Errorf("%d bytes more: got %v, want %v", size, err, hal.ErrOutOfMemory)
					}
				}
			}
			first.Buffer.Close()
			r.alloc(limit*3/4, hal.OnDevice)
		})
	}
}

func TestAFullCardLeavesTheHostsMemory(t *testing.T) {
	const limit = 1 << 20
	r := newRig(t, vktest.Discrete, vktest.Heap(limit))
	if a := r.adapter; !a.Discrete || a.Software || a.Memory != limit {
		t.Errorf("got %+v", a)
	}
	r.alloc(limit, hal.OnDevice)
	if _, err := r.Alloc(4, hal.OnDevice); !errors.Is(err, hal.ErrOutOfMemory) {
		t.Errorf("got %v, want %v", err, hal.ErrOutOfMemory)
	}
	r.alloc(2*limit, hal.ToDevice)
	r.alloc(2*limit, hal.Staging)
}

func TestALostDevice(t *testing.T) {
	r := newRig(t, vktest.LostFrom(3))
	commands := r.record(true, r.step(0, 1, 1))
	for i, want := range []error{nil, nil, vulkan.ErrDeviceLost, vulkan.ErrDeviceLost} {
		if err := commands.Run(); !errors.Is(err, want) {
			t.Errorf("run %d: got %v, want %v", i+1, err, want)
		}
	}
	if got := r.buffer.Bytes()[0]; got != 2 {
		t.Errorf("%d runs had an effect, want 2", got)
	}
	if times, err := commands.Times(); err == nil {
		t.Errorf("a run that failed took %v", times)
	}
}

func TestADroppedShader(t *testing.T) {
	r := newRig(t, vktest.Drop("ro"))
	step, wrong := r.step(0, 1, 10), r.step(0, 1, 10)
	wrong.Kernel = kernel(bytes.ReplaceAll(r.code, []byte("step"), []byte("drop")))
	run(t, r.record(false, step, wrong, step)) // Both have a variable named "workgroup", which must not count.
	if got := r.buffer.Bytes()[0]; got != 11 {
		t.Errorf("got %d, want 11 from two steps", got)
	}
}

func TestFaultsReachAChildOnTheNewerDriver(t *testing.T) {
	job := vktest.Job{Code: must(scaleAndStep()), Calls: []vktest.Call{{Buffers: [][]byte{words(4)}, Params: []uint32{1, 10}, Workgroups: [3]int{1, 1, 1}}}}
	for _, c := range []struct {
		subgroup int
		drop     string
		want     byte
	}{{4, "step", 4}, {16, "other", 41}} {
		done := vktest.Run(t, c.subgroup, []vktest.Job{job}, vktest.Newer, vktest.Discrete, vktest.Drop(c.drop))
		if got := done[0].Calls[0].Buffers[0][0]; got != c.want {
			t.Errorf("without %q: got %d, want %d", c.drop, got, c.want)
		}
	}
}

func TestAnIntegratedGPUGoesOnInTheHostsHeap(t *testing.T) {
	const limit = 1 << 20
	r := newRig(t, vktest.Integrated, vktest.Heap(limit))
	if a := r.adapter; a.Discrete || a.Software || a.Memory < 4*limit {
		t.Errorf("got %+v", a)
	}
	run(t, r.record(false, hal.Step{Ranges: []hal.Range{r.alloc(limit/2, hal.OnDevice)}}, hal.Step{Ranges: []hal.Range{r.alloc(2*limit, hal.OnDevice)}}))
}

func TestAnEmulatedDotProductIsNotUsed(t *testing.T) {
	for name, c := range map[string]struct {
		settings []vktest.Setting
		want     bool
	}{"software": {nil, true}, "fast": {[]vktest.Setting{vktest.Discrete}, true}, "emulated": {[]vktest.Setting{vktest.Discrete, vktest.EmulatedDot}, false}} {
		t.Run(name, func(t *testing.T) {
			if got := vktest.Lavapipe(t, c.settings...).Info().Target.Dot; got != c.want {
				t.Errorf("Dot is %v", got)
			}
		})
	}
}

func TestQueuedCommandsRunInOrder(t *testing.T) {
	r := newRig(t)
	must(0, r.record(false, r.step(0, 1, 10)).Queue())
	must(0, r.record(false, r.step(0, 1, 2)).Queue())
	run(t, r.record(false, r.step(0, 1, 10)))
	if got := r.buffer.Bytes()[0]; got != 31 {
		t.Errorf("got %d, want 31", got)
	}
}
