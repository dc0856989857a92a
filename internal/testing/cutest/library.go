package cutest

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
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
		path := Toolkit(t, "include/cuda.h")
		header, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		library, err := dylib.Open(build(t, filepath.Dir(path), header))
		if err != nil {
			t.Fatal(err)
		}
		connect, err := dylib.Symbol(library, "cutestServe")
		if err != nil {
			t.Fatal(err)
		}
		constants = readConstants(string(header))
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

// build returns the library, which is kept under the hash of what it is made from.
func build(t testing.TB, include string, header []byte) string {
	t.Helper()
	flags := []string{"-shared", "-fPIC", "-Wall", "-Wextra", "-Wmissing-prototypes", "-Werror", "-Wl,-soname,libcuda.so.1"}
	dir, err := os.UserCacheDir()
	if dir = filepath.Join(dir, "crown-tests"); err != nil || os.MkdirAll(dir, 0o700) != nil {
		dir = t.TempDir()
	}
	path := filepath.Join(dir, fmt.Sprintf("libcuda-%.8x.so", sha256.Sum256(fmt.Append(header, source, flags, runtime.GOARCH))))
	if _, err := os.Stat(path); err == nil {
		return path
	}
	own := fmt.Sprint(path, ".", os.Getpid()) // other packages' tests may be building it too
	gcc := exec.CommandContext(t.Context(), testenv.Tool(t, "gcc"), append(flags, "-isystem", include, "-o", own, "-x", "c", "-")...)
	gcc.Stdin = strings.NewReader(source)
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, out)
	}
	if err := os.Rename(own, path); err != nil {
		t.Fatal(err)
	}
	return path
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

func goString(address uint64) string {
	var text []byte
	for ; *(*byte)(pointer(address)) != 0; address++ {
		text = append(text, *(*byte)(pointer(address)))
	}
	return string(text)
}

// texts keeps alive every string that has been handed to C.
var texts = map[string][]byte{}

func cString(s string) uint64 {
	if texts[s] == nil {
		texts[s] = append([]byte(s), 0)
	}
	return addressOf(texts[s])
}

func addressOf(data []byte) uint64 { return uint64(uintptr(unsafe.Pointer(&data[0]))) }
