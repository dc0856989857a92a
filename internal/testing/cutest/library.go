package cutest

import (
	_ "embed"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/crown/crown/internal/sys/dylib"
	"github.com/crown/crown/internal/testing/testenv"
)

//go:embed testdata/libcuda.c
var source string

// Toolkit returns a path under the CUDA toolkit that ptxas belongs to, in conda's layout or in NVIDIA's.
func Toolkit(t testing.TB, path string) string {
	t.Helper()
	prefix := filepath.Join(filepath.Dir(testenv.Tool(t, "ptxas")), "..")
	for _, folder := range []string{"targets/*", "."} {
		if found, _ := filepath.Glob(filepath.Join(prefix, folder, path)); len(found) > 0 {
			return found[0]
		}
	}
	testenv.Missing(t, "%s beside ptxas (conda-forge's cuda-cudart-dev_linux-64 and cuda-driver-dev_linux-64)", path)
	return ""
}

// constants holds cuda.h's numbers by name, so that the stand-in shares none with the binding. It is nil until the
// library is loaded.
var constants map[string]uint64

func constant(name string) uint64 {
	value, ok := constants[name]
	if !ok {
		panic("cuda.h has no " + name)
	}
	return value
}

// load puts the library in the process for good. A later dlopen of libcuda.so.1 finds it there by its soname.
func load(t testing.TB) {
	t.Helper()
	if callback == nil {
		t.Skip("the stand-in libcuda needs Linux, and a build with GPU support")
	}
	if constants == nil {
		header, path := Toolkit(t, "include/cuda.h"), filepath.Join(t.TempDir(), "libcuda.so")
		testenv.Command{Input: source}.Output(t, "gcc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Wmissing-prototypes", "-Werror",
			"-Wl,-soname,libcuda.so.1", "-isystem", filepath.Dir(header), "-o", path, "-x", "c", "-")
		library, err := dylib.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		connect, err := dylib.Symbol(library, "cutestServe")
		if err != nil {
			t.Fatal(err)
		}
		constants = readConstants(string(testenv.Read(t, header)))
		dylib.Call(connect, callback())
	}
	library, err := dylib.Open("libcuda.so.1")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := dylib.Symbol(library, "cutestServe"); err != nil {
		t.Skip("the process has already loaded a real libcuda, so run this test by itself")
	}
}

func readConstants(header string) map[string]uint64 {
	all := map[string]uint64{}
	definition := regexp.MustCompile(`^(?:#define)?\s+(CU\w+)[\s=]+(0x[[:xdigit:]]+|\d+)\b`)
	for line := range strings.Lines(header) {
		if m := definition.FindStringSubmatch(line); m != nil {
			all[m[1]], _ = strconv.ParseUint(m[2], 0, 64)
		}
	}
	return all
}

// A request is one call, as testdata/libcuda.c hands it over.
type request struct {
	name    uint64
	context uint64 // the calling thread's
	args    [12]uint64
	result  uint64
}

// pointer is for an address in the caller's memory, which the caller keeps in place until its call returns.
func pointer(address uint64) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

func words(address, n uint64) []uint64 { return unsafe.Slice((*uint64)(pointer(address)), n) }

func goString(address uint64) string { return dylib.GoString((*byte)(pointer(address))) }

// texts keeps alive every string that has been handed to C.
var texts = map[string][]byte{}

func cString(s string) uint64 {
	if texts[s] == nil {
		texts[s] = append([]byte(s), 0)
	}
	return addressOf(texts[s])
}

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&data[0]))) }
