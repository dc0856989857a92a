package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
)

// The failures that a caller can do something about.
var (
	ErrUnavailable = errors.New("no Vulkan driver is installed")
	ErrDeviceLost  = errors.New("the device was lost")
)

var results = map[int32]error{
	errorOutOfHostMemory:      fmt.Errorf("%w: the host is out of memory", hal.ErrOutOfMemory),
	errorOutOfDeviceMemory:    fmt.Errorf("%w: the device is out of memory", hal.ErrOutOfMemory),
	errorInitializationFailed: errors.New("the driver could not start"),
	errorDeviceLost:           ErrDeviceLost,
	errorMemoryMapFailed:      errors.New("the memory could not be mapped"),
	errorLayerNotPresent:      errors.New("a layer is not installed"),
	errorExtensionNotPresent:  errors.New("the driver lacks an extension"),
	errorFeatureNotPresent:    errors.New("the device lacks a feature"),
	errorIncompatibleDriver:   ErrUnavailable,
	errorTooManyObjects:       errors.New("the driver's limit on objects is reached"),
}

// loader returns the address of vkGetInstanceProcAddr.
var loader = sync.OnceValues(func() (_ uintptr, first error) {
	names := []string{"libvulkan.so.1"}
	switch runtime.GOOS {
	case "darwin":
		names = []string{"libvulkan.1.dylib", "libMoltenVK.dylib"}
	case "windows":
		names = []string{"vulkan-1.dll"}
	}
	for _, name := range names {
		library, err := dylib.Open(name)
		if err == nil {
			return dylib.Symbol(library, "vkGetInstanceProcAddr")
		}
		first = cmp.Or(first, err)
	}
	return 0, first
})

// functions calls the API by name, for one instance or, if that is 0, for none.
type functions struct {
	lookUp    uintptr // vkGetInstanceProcAddr
	instance  handle
	layers    []string
	addresses sync.Map
}

func (f *functions) address(name string) uintptr {
	if address, ok := f.addresses.Load(name); ok {
		return address.(uintptr)
	}
	address := dylib.Call(f.lookUp, f.instance, uintptr(unsafe.Pointer(dylib.CString(name))))
	f.addresses.Store(name, address)
	return address
}

// do calls a function that has no result.
//
//go:uintptrescapes
func (f *functions) do(name string, args ...uintptr) { dylib.Call(f.address(name), args...) }

// try calls a function that returns a VkResult.
//
//go:uintptrescapes
func (f *functions) try(name string, args ...uintptr) error {
	r := dylib.Call(f.address(name), args...)
	switch result := int32(r); {
	case result >= 0:
		return nil
	case results[result] != nil:
		return fmt.Errorf("%s: %w", name, results[result])
	default:
		return fmt.Errorf("%s: VkResult %d", name, result)
	}
}

// list makes the two calls by which Vulkan hands over an array: one for its length, and one to fill it.
func list[T any](call func(count *uint32, first *T) error) ([]T, error) {
	var count uint32
	if err := call(&count, nil); err != nil || count == 0 {
		return nil, err
	}
	items := make([]T, count)
	err := call(&count, &items[0])
	return items[:count], err
}

func typed(structureType uint32) baseOutStructure { return baseOutStructure{SType: structureType} }

// chain puts next right after s.
func (s *baseOutStructure) chain(next *baseOutStructure) {
	next.PNext, s.PNext = s.PNext, unsafe.Pointer(next)
}

func cStrings(names []string) (count uint32, first **byte) {
	var pointers []*byte
	for _, name := range names {
		pointers = append(pointers, dylib.CString(name))
	}
	return uint32(len(names)), unsafe.SliceData(pointers)
}
