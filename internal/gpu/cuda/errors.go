package cuda

import (
	"errors"
	"fmt"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
)

var (
	errNoDriver = fmt.Errorf("%w: no NVIDIA driver is installed", hal.ErrNoDevice)

	// ErrDeviceLost marks the sticky errors, which every later call in the process returns too.
	ErrDeviceLost = errors.New("the device is lost until the program starts again")
)

const (
	update    = "update the NVIDIA driver"
	reinstall = "reinstall the NVIDIA driver"
)

// kinds has the failures that a caller can do something about. Compiling, recording and launching take memory too.
var kinds = map[result]error{
	errorStubLibrary: hal.ErrNoDevice, errorNoDevice: hal.ErrNoDevice, errorOutOfMemory: hal.ErrOutOfMemory,

	errorECCUncorrectable: ErrDeviceLost, errorContained: ErrDeviceLost, errorIllegalAddress: ErrDeviceLost,
	errorLaunchTimeout: ErrDeviceLost, errorAssert: ErrDeviceLost, errorHardwareStackError: ErrDeviceLost,
	errorIllegalInstruction: ErrDeviceLost, errorMisalignedAddress: ErrDeviceLost, errorInvalidAddressSpace: ErrDeviceLost,
	errorInvalidPC: ErrDeviceLost, errorLaunchFailed: ErrDeviceLost, errorTensorMemoryLeak: ErrDeviceLost,
	errorMPSClientTerminated: ErrDeviceLost, errorExternalDevice: ErrDeviceLost,
}

// advice is the way out, where the driver's own words leave it unsaid.
var advice = map[result]string{
	errorStubLibrary:                "the library is the CUDA toolkit's stub, not a driver",
	errorDeviceUnavailable:          "another program may have it in exclusive mode",
	errorJITCompilerNotFound:        reinstall + ", or give the container its libnvidia-ptxjitcompiler",
	errorUnsupportedPTXVersion:      "the driver is too old for this version of PTX: " + update,
	errorJITCompilationDisabled:     "unset CUDA_DISABLE_PTX_JIT",
	errorSystemDriverMismatch:       "the library and the kernel's module differ in version: reboot, or " + reinstall,
	errorCompatNotSupportedOnDevice: "reboot if the driver was just updated, or take cuda-compat off the library path",
}

// A failure is a call's result other than success.
type failure struct {
	api  *functions
	call string
	code result
}

func (f *failure) Unwrap() error { return kinds[f.code] }

// Error asks the driver for the code's name and meaning, which takes no context. The stub has neither.
func (f *failure) Error() string {
	text := fmt.Sprintf("%s: CUDA error %d", f.call, f.code)
	var name, meaning *byte
	if f.api.GetErrorName(f.code, &name) == nil && f.api.GetErrorString(f.code, &meaning) == nil {
		text = fmt.Sprintf("%s: %s (%s)", f.call, dylib.GoString(meaning), dylib.GoString(name))
	}
	if errors.Is(f, ErrDeviceLost) {
		return text + ": " + ErrDeviceLost.Error()
	}
	if kind := kinds[f.code]; kind != nil {
		text = kind.Error() + ": " + text
	}
	if way := advice[f.code]; way != "" {
		return text + ": " + way
	}
	return text
}
