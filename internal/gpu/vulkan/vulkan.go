// Package vulkan is the [hal.Driver] for Vulkan 1.1 and later, with no cgo. A driver and what it makes are for one
// goroutine at a time.
package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
)

// Candidates lists the devices, best first: the fit, the real, those with memory of their own, the larger. Its error
// wraps [hal.ErrNoDevice] if there is none.
func Candidates() (found []hal.Candidate, err error) {
	all, err := Adapters()
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: %w", hal.ErrNoDevice, cmp.Or(err, errors.New("the installed drivers find none")))
	}
	rank := func(a Adapter) int { return slices.Index([]bool{a.Unfit != nil, a.Software, !a.Discrete, true}, true) }
	slices.SortStableFunc(all, func(a, b Adapter) int { return cmp.Or(rank(b)-rank(a), cmp.Compare(b.Memory, a.Memory)) })
	for _, a := range all {
		found = append(found, hal.Candidate{Info: a.Info(), Unfit: a.Unfit, Open: a.Open})
	}
	return found, nil
}

// Adapters lists the physical devices, through the named layers. The error wraps [ErrUnavailable] if there is no driver.
func Adapters(layers ...string) ([]Adapter, error) {
	api, err := connect(layers)
	if err != nil {
		return nil, err
	}
	defer api.disconnect()
	return api.adapters()
}

// connect makes an instance.
func connect(layers []string) (*functions, error) {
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
	app := applicationInfo{baseOutStructure: typed(structureTypeApplicationInfo), PEngineName: dylib.CString("crown"), APIVersion: apiVersion11}
	info := instanceCreateInfo{baseOutStructure: typed(structureTypeInstanceCreateInfo), PApplicationInfo: &app}
	info.EnabledLayerCount, info.PpEnabledLayerNames = cStrings(layers)
	if wanted := among(offered, "VK_KHR_portability_enumeration"); len(wanted) > 0 { // or the loader hides MoltenVK
		info.Flags = instanceCreateEnumeratePortabilityBitKHR
		info.EnabledExtensionCount, info.PpEnabledExtensionNames = cStrings(wanted)
	}
	api := &functions{lookUp: lookUp, layers: layers}
	if err := global.try("vkCreateInstance", uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&api.instance))); err != nil {
		return nil, err
	}
	return api, nil
}

func (f *functions) disconnect() { f.do("vkDestroyInstance", f.instance, 0) }

// among returns those of the named extensions that are offered.
func among(offered []extensionProperties, names ...string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		return !slices.ContainsFunc(offered, func(e extensionProperties) bool { return dylib.GoString(&e.ExtensionName[0]) == name })
	})
}
