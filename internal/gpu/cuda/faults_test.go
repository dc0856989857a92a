package cuda_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/cuda"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
	"github.com/crown/crown/internal/testing/cutest"
)

// expect wants one line with the text, which wraps kind and none of the other errors that a caller may test for.
func expect(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.ContainsAny(err.Error(), "\r\n") {
		t.Errorf("got %q, want one line with %q", err, text)
	}
	for _, known := range []error{hal.ErrNoDevice, hal.ErrOutOfMemory, cuda.ErrDeviceLost} {
		if errors.Is(err, known) != errors.Is(kind, known) {
			t.Errorf("%q wraps %q: %v", err, known, errors.Is(err, known))
		}
	}
}

func TestFaultsAreExplained(t *testing.T) {
	for name, c := range map[string]struct {
		setting cutest.Setting
		kind    error
		text    string
	}{
		"no GPU":       {cutest.NoDevice, hal.ErrNoDevice, "cuInit: no device (CUDA_ERROR_NO_DEVICE)"},
		"half updated": {cutest.Fail("cuInit", 1, "SYSTEM_DRIVER_MISMATCH"), nil, "reboot"},
		"old driver":   {cutest.Version(11020), nil, "the driver is for CUDA 11.2, and the least that will do is CUDA 11.4: update"},
		"taken":        {cutest.Fail("cuDevicePrimaryCtxRetain", 1, "DEVICE_UNAVAILABLE"), nil, "exclusive mode"},
		"small":        {cutest.Memory(1500), hal.ErrOutOfMemory, "allocating 512 bytes: too little memory: cuMemAlloc: out of memory"},
		"crowded":      {cutest.Room(100), hal.ErrOutOfMemory, "cuMemAlloc"},
		"lost": {
			cutest.LostFrom(2), cuda.ErrDeviceLost, "cuStreamSynchronize: launch failed (CUDA_ERROR_LAUNCH_FAILED): the device is lost",
		},
		"rejected": {
			cutest.RejectPTX("scale"), nil, "variant scale_test: cuModuleLoadDataEx: invalid ptx (CUDA_ERROR_INVALID_PTX); the compiler says: " +
				"ptxas application ptx input; error : the test rejects this module | ptxas fatal : Ptx assembly aborted due to errors",
		},
		"low target": {cutest.Capability(70), nil, "sm_75 is above"},
	} {
		t.Run(name, func(t *testing.T) {
			cutest.Install(t, c.setting)
			_, err := exercise(2, false)
			expect(t, err, c.kind, c.text)
		})
	}
}

// The stand-in fails the test if any of these paths leaks.
func TestEveryCallMayRunOutOfMemory(t *testing.T) {
	for _, function := range strings.Fields(`cuInit cuDriverGetVersion cuDeviceGetCount cuDeviceGet cuDeviceGetName
		cuDeviceTotalMem cuDeviceGetAttribute cuDevicePrimaryCtxRetain cuStreamCreate cuMemAlloc cuMemHostAlloc
		cuMemHostGetDevicePointer cuModuleLoadDataEx cuModuleGetFunction cuGraphCreate cuGraphAddKernelNode
		cuGraphAddMemcpyNode cuGraphAddMemsetNode cuGraphAddEmptyNode cuEventCreate cuGraphAddEventRecordNode
		cuGraphInstantiateWithFlags cuGraphLaunch cuStreamSynchronize cuEventElapsedTime cuCtxPushCurrent`) {
		timed, calls := strings.Contains(function, "Event"), 0
		t.Run(function, func(t *testing.T) {
			standIn := cutest.Install(t)
			must(exercise(2, timed))
			if calls = standIn.Calls(function); calls == 0 {
				t.Error("it is never called")
			}
		})
		if function == "cuCtxPushCurrent" { // the later ones are for freeing, which has no error to give
			calls = min(calls, 10)
		}
		for n := 1; n <= calls; n++ {
			t.Run(fmt.Sprint(function, "/", n), func(t *testing.T) {
				cutest.Install(t, cutest.Fail(function, n, "OUT_OF_MEMORY"))
				_, err := exercise(2, timed)
				expect(t, err, hal.ErrOutOfMemory, function+": out of memory (CUDA_ERROR_OUT_OF_MEMORY)")
			})
		}
	}
}

func TestBadCodeIsExplained(t *testing.T) {
	cutest.Install(t, cutest.Version(11040))
	driver := must(must(cuda.Candidates())[0].Open(""))
	defer func() { must(0, driver.Close()) }()
	for want, edit := range map[string][2]string{
		"too old for this version of PTX: update the NVIDIA driver": {".version 7.0", ".version 7.8"},
		"frobnicate": {"shl.", "frobnicate."},
		"entry scale: cuModuleGetFunction: not found": {".entry scale", ".entry other"},
	} {
		k := scale()
		k.Code = []byte(strings.Replace(string(k.Code), edit[0], edit[1], 1))
		_, err := driver.Record([]hal.Step{{Kernel: k, Grid: [3]int{1, 1, 1}}}, false)
		expect(t, err, nil, want)
	}
}

func TestADroppedKernelLeavesPoison(t *testing.T) {
	cutest.Install(t, cutest.Drop("cal"))
	if got := must(exercise(1, false)).results; !slices.Equal(got, []uint32{0xffffffff, 0xffffffff}) {
		t.Errorf("got %x", got)
	}
}

func TestTheStandInEndsWithItsTest(t *testing.T) {
	installed := false
	t.Run("installed", func(t *testing.T) {
		cutest.Install(t)
		installed = len(must(cuda.Candidates())) == 1
	})
	if !installed {
		t.Skip("there is no stand-in")
	}
	_, err := cuda.Candidates()
	expect(t, err, hal.ErrNoDevice, "CUDA_ERROR_NO_DEVICE")
}

// A library stays loaded for good, so each case has a process of its own.
func TestALibraryThatIsNoDriverIsNoDevice(t *testing.T) {
	const child = "CUDA_TEST_CHILD"
	if want := os.Getenv(child); want != "" {
		_, err := cuda.Candidates()
		expect(t, err, hal.ErrNoDevice, want)
		if !strings.Contains(want, "stub") { // a failed load is not remembered
			cutest.Install(t)
			must(exercise(1, false))
		}
		return
	}
	if _, err := dylib.Open("libc.so.6"); err != nil || runtime.GOOS != "linux" {
		t.Skip("this build loads no libcuda.so.1")
	}
	for want, data := range map[string][]byte{
		"no NVIDIA driver is installed":                                 nil, // an empty file hides any real one
		"cuInit: CUDA error 34: the library is the CUDA toolkit's stub": must(os.ReadFile(cutest.Toolkit(t, "lib*/stubs/libcuda.so"))),
	} {
		dir := t.TempDir()
		must(0, os.WriteFile(filepath.Join(dir, "libcuda.so.1"), data, 0o644))
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+dir, child+"="+want)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", want, err, out)
		}
	}
}
