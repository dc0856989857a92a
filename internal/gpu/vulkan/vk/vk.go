// Package vk runs compute shaders through Vulkan 1.1, with no cgo. It knows nothing of kernels or of the IR.
//
// An [Instance] lists the [Adapter]s. One that is opened is a [Device], which makes [Buffer]s and [Pipeline]s, and
// records lists of dispatches as [Commands] that can be run many times. Close things in the reverse order of their
// making. A device and what it makes are for one goroutine at a time.
package vk

import (
	"fmt"
	"slices"
	"unsafe"
)

// Instance is a connection to the system's drivers.
type Instance struct{ api *functions }

// Open connects to the drivers, through the named layers. The error wraps [ErrUnavailable] if there are none.
func Open(layers ...string) (*Instance, error) {
	lookUp, err := loader()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	global := &functions{lookUp: lookUp}
	if global.address("vkEnumerateInstanceVersion") == 0 {
		return nil, fmt.Errorf("%w: the loader is older than Vulkan 1.1", ErrUnavailable)
	}
	offered, err := list(func(count *uint32, first *extensionProperties) error {
		return global.try("vkEnumerateInstanceExtensionProperties", 0, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(first)))
	})
	if err != nil {
		return nil, err
	}
	app := applicationInfo{baseOutStructure: typed(structureTypeApplicationInfo), PEngineName: cString("crown"), APIVersion: apiVersion11}
	info := instanceCreateInfo{baseOutStructure: typed(structureTypeInstanceCreateInfo), PApplicationInfo: &app}
	info.EnabledLayerCount, info.PpEnabledLayerNames = cStrings(layers)
	if wanted := among(offered, "VK_KHR_portability_enumeration"); len(wanted) > 0 { // or the loader hides MoltenVK
		info.Flags = instanceCreateEnumeratePortabilityBitKHR
		info.EnabledExtensionCount, info.PpEnabledExtensionNames = cStrings(wanted)
	}
	api := &functions{lookUp: lookUp}
	if err := global.try("vkCreateInstance", uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&api.instance))); err != nil {
		return nil, err
	}
	return &Instance{api}, nil
}

// among returns those of the named extensions that are offered.
func among(offered []extensionProperties, names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(offered, func(e extensionProperties) bool { return goString(e.ExtensionName[:]) == name })
	})
}

// Close ends the connection.
func (in *Instance) Close() {
	if in.api.instance != 0 {
		in.api.do("vkDestroyInstance", in.api.instance, 0)
		in.api.instance = 0
	}
}
