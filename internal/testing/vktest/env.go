package vktest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/internal/sys/dylib"
	"github.com/crown/crown/internal/testing/testenv"
)

const validationLayer, validationLibrary = "VK_LAYER_KHRONOS_validation", "libVkLayer_khronos_validation.so"

// A Setting changes the environment that [Env] makes.
type Setting func(testing.TB, *environment)

type environment struct {
	driver     string   // its manifest
	layers     []string // from the program down to the driver
	layerPaths []string
	log        *Log
	libraries  []string // folders, searched before the system's
	variables  []string
}

// Env returns the whole environment for a child process in which Vulkan is the system's lavapipe, under the validation
// layer. Whatever the layer says fails the test when it ends. The child's own output is left alone.
func Env(t testing.TB, settings ...Setting) []string {
	t.Helper()
	return append(os.Environ(), variables(t, settings)...)
}

// Setenv gives the test's own process that environment until the test ends, so the test cannot be parallel.
// [Subgroup], [Newer] and [NoLoader] act as libraries are loaded, and need a child process.
func Setenv(t testing.TB, settings ...Setting) {
	t.Helper()
	for _, v := range variables(t, settings) {
		name, value, _ := strings.Cut(v, "=")
		t.Setenv(name, value)
	}
	// The loader starts with the driver, which brings in the system's C++ library. That is too old for the layer.
	if _, err := dylib.Open(beside(t, "lib/"+validationLibrary)); err != nil {
		t.Fatalf("the validation layer must be loaded before any other use of Vulkan: %v", err)
	}
}

func variables(t testing.TB, settings []Setting) []string {
	t.Helper()
	e := &environment{layers: []string{validationLayer}, layerPaths: []string{validationPath(t)}}
	for _, set := range settings {
		set(t, e)
	}
	if e.driver == "" {
		e.driver = find(t, "the system's lavapipe", "/usr/share/vulkan/icd.d/lvp_icd*.json")
	}
	if e.log == nil {
		e.log = NewLog(t)
	}
	return append([]string{
		"LD_LIBRARY_PATH=" + strings.Join(append(e.libraries, beside(t, "lib")), ":"),
		"VK_DRIVER_FILES=" + e.driver,
		"VK_ICD_FILENAMES=" + e.driver, // for older loaders
		"MESA_SHADER_CACHE_DISABLE=true",
		"VK_LOADER_LAYERS_DISABLE=~implicit~",
		"VK_INSTANCE_LAYERS=" + strings.Join(e.layers, ":"),
		"VK_LAYER_PATH=" + strings.Join(e.layerPaths, ":"),
		"VK_LAYER_VALIDATE_SYNC=1",
		"VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC=1",
		"VK_LAYER_CHECK_SHADERS_CACHING=0",
		"VK_LAYER_REPORT_FLAGS=error,warn,perf",
		"VK_LAYER_DEBUG_ACTION=VK_DBG_LAYER_ACTION_LOG_MSG",
		"VK_LAYER_LOG_FILENAME=" + e.log.path,
	}, e.variables...)
}

// Subgroup asks for subgroups of 4, 8 or 16 threads.
func Subgroup(threads int) Setting {
	return variable("LP_NATIVE_VECTOR_WIDTH", 32*threads)
}

func variable(name string, value any) Setting {
	return func(_ testing.TB, e *environment) { e.variables = append(e.variables, fmt.Sprint(name, "=", value)) }
}

// Newer is a [Setting] that takes conda-forge's lavapipe, which has cooperative matrices, in place of the system's.
func Newer(t testing.TB, e *environment) {
	t.Helper()
	e.driver = find(t, "conda-forge's mesa-lavapipe", beside(t, "share/vulkan/icd.d/lvp_icd*.json"))
}

// beside returns a path in the prefix that spirv-val is installed in.
func beside(t testing.TB, path string) string {
	t.Helper()
	return filepath.Join(filepath.Dir(testenv.Tool(t, "spirv-val")), "..", path)
}

func find(t testing.TB, what, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(pattern)
	if len(found) == 0 {
		testenv.Missing(t, "%s (%s)", what, pattern)
	}
	return found[0]
}

// validationPath returns a folder with the layer's manifest. The installed one leaves the library to be found on a
// search path, which a running process cannot change, so this is a copy that says where it is.
func validationPath(t testing.TB) string {
	t.Helper()
	manifest := testenv.Read(t, find(t, "conda-forge's vulkan-validation-layers", beside(t, "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json")))
	bare, full := fmt.Appendf(nil, "%q", validationLibrary), fmt.Appendf(nil, "%q", beside(t, "lib/"+validationLibrary))
	return folderWith(t, "validation.json", bytes.Replace(manifest, bare, full, 1))
}
