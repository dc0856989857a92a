package vktest

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

// NoLoader is a [Setting] under which libvulkan.so.1 cannot be loaded: an empty file hides the real one.
func NoLoader(t testing.TB, e *environment) {
	e.libraries = append(e.libraries, folderWith(t, "libvulkan.so.1", nil))
}

// NoDriver is a [Setting] under which the loader finds no driver.
func NoDriver(t testing.TB, e *environment) { e.driver = filepath.Join(t.TempDir(), "absent.json") }

// NoDevice is a [Setting] under which the driver starts, but lists no device.
func NoDevice(t testing.TB, e *environment) { fault("NO_DEVICE", 1)(t, e) }

// Discrete is a [Setting] under which lavapipe passes for a graphics card. The host cannot see the card's own heap,
// and has another, which [Heap] and [Room] do not limit.
func Discrete(t testing.TB, e *environment) { fault("DISCRETE", 1)(t, e) }

// Integrated is [Discrete] for a GPU that can work in both heaps.
func Integrated(t testing.TB, e *environment) { fault("INTEGRATED", 1)(t, e) }

// EmulatedDot is a [Setting] under which such a GPU does not claim to be fast at packed dot products.
func EmulatedDot(t testing.TB, e *environment) { fault("EMULATED_DOT", 1)(t, e) }

// Driver has the device name another VkDriverId.
func Driver(id int) Setting { return fault("DRIVER", id) }

// Budget is what [Newer] reports that the process may take of the device's heap. Allocations beyond it succeed.
func Budget(bytes int) Setting { return fault("BUDGET", bytes) }

// Heap gives the device so many bytes of memory. Allocations fail once they would hold more together.
func Heap(bytes int) Setting { return fault("HEAP", bytes) }

// Room is [Heap] with no change to the size that the device reports, as if other programs held the rest.
func Room(bytes int) Setting { return fault("ROOM", bytes) }

// LostFrom loses the device at an instance's nth submission, counted from 1.
func LostFrom(n int) Setting { return fault("LOST_FROM", n) }

// Drop skips the dispatches of every shader whose kernel's name contains the text, and reports no error.
func Drop(text string) Setting { return fault("DROP", text) }

// Crash ends the process when it compiles such a shader.
func Crash(text string) Setting { return fault("CRASH", text) }

// Hang never returns from compiling such a shader.
func Hang(text string) Setting { return fault("HANG", text) }

const faultLayer = "VK_LAYER_CROWN_faults"

func fault(name string, value any) Setting {
	return func(t testing.TB, e *environment) {
		t.Helper()
		if !slices.Contains(e.layers, faultLayer) {
			// Some loaders order layers as they are named, and some as they are found.
			e.layers, e.layerPaths = slices.Insert(e.layers, 0, faultLayer), slices.Insert(e.layerPaths, 0, buildFaultLayer(t))
			for _, inherited := range []string{"NO_DEVICE", "DISCRETE", "INTEGRATED", "EMULATED_DOT", "DRIVER", "HEAP", "ROOM", "BUDGET", "LOST_FROM", "DROP", "CRASH", "HANG"} {
				variable("VKTEST_"+inherited, "")(t, e)
			}
		}
		variable("VKTEST_"+name, value)(t, e)
	}
}

// buildFaultLayer returns a folder with the layer and its manifest.
func buildFaultLayer(t testing.TB) string {
	t.Helper()
	find(t, "conda-forge's libvulkan-headers", beside(t, "include/vulkan/vk_layer.h"))
	dir := folderWith(t, "faults.json", fmt.Appendf(nil, `{"file_format_version": "1.1.0", "layer": {
		"name": %q, "type": "GLOBAL", "library_path": "./faults.so",
		"api_version": "1.3.0", "implementation_version": "1", "description": "faults for tests"}}`, faultLayer))
	testenv.Command{Dir: dir}.Output(t, "gcc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror",
		"-I", beside(t, "include"), "-o", "faults.so", filepath.Join(testenv.Root(), "internal/testing/vktest/testdata/faults.c"))
	return dir
}

func folderWith(t testing.TB, name string, data []byte) string {
	return filepath.Dir(testenv.Write(t, t.TempDir(), name, data))
}
