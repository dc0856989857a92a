//go:build amd64 || arm64

package native

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/sys/mmap"
)

// load loads this architecture's version of a function.
func load(t testing.TB, amd64 string, arm64 ...uint32) func(*abi.Args) {
	t.Helper()
	code := []byte(amd64)
	if runtime.GOARCH == "arm64" {
		code, _ = binary.Append(nil, binary.LittleEndian, arm64)
	}
	run, err := Load(code)
	if err != nil {
		t.Fatal(err)
	}
	return run
}

// fetcher copies the first eight bytes of the first buffer to the first parameter.
func fetcher(t testing.TB) func(*abi.Args) {
	return load(t, "\x48\x8b\x7c\x24\x08"+"\x48\x8b\x07"+"\x48\x8b\x00"+"\x48\x89\x47\x40"+"\xc3",
		0xf94007e0, 0xf9400001, 0xf9400021, 0xf9002001, 0xd65f03c0)
}

func pointingAt(value uint64) *abi.Args {
	return &abi.Args{Buffers: [abi.MaxBuffers]unsafe.Pointer{unsafe.Pointer(&value)}}
}

func TestLoadedCodeRunsAndAllocatesNothing(t *testing.T) {
	run, args := fetcher(t), pointingAt(42)
	runtime.GC()
	if allocs := testing.AllocsPerRun(10, func() { run(args) }); allocs != 0 || args.Params[0] != 42 {
		t.Errorf("it fetched %d, with %v allocations", args.Params[0], allocs)
	}
	if _, err := Load(nil); err == nil {
		t.Error("no code was loaded")
	}
}

func BenchmarkCall(b *testing.B) {
	run, args := fetcher(b), pointingAt(42)
	for b.Loop() {
		run(args)
	}
}

func TestRefusal(t *testing.T) {
	restore := Refuse()
	_, err := Load([]byte{0})
	if !errors.Is(err, ErrRefused) || !errors.Is(Available(), ErrRefused) {
		t.Errorf("Load gave %v, and Available %v", err, Available())
	}
	restore()
	if err := Available(); err != nil {
		t.Error(err)
	}
}

func TestCodeIsNotWritableAndIsFreedWithItsFunction(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lists a process's memory in a file")
	}
	// The code has a size that no other mapping has, even if the system joins it with a few pages beside it.
	const size = 17 << 20
	mapped := func(access string) bool {
		maps, err := os.ReadFile("/proc/self/maps")
		if err != nil {
			t.Fatal(err)
		}
		for line := range strings.Lines(string(maps)) {
			var from, to uint64
			var found string
			if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &found); err == nil && found == access && (to-from)>>20 == size>>20 {
				return true
			}
		}
		return false
	}
	run, err := Load(make([]byte, size))
	runtime.GC()
	if err != nil || !mapped("r-xp") {
		t.Fatalf("the code is not mapped only to be read and run: %v", err)
	}
	runtime.KeepAlive(run)
	for start := time.Now(); mapped("r-xp"); time.Sleep(time.Millisecond) {
		if time.Since(start) > 10*time.Second {
			t.Fatal("the code is still mapped")
		}
		runtime.GC()
	}
}

func TestGuardCoversLoadedCode(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let a mapped file shrink")
	}
	path := filepath.Join(t.TempDir(), "weights")
	if err := os.WriteFile(path, make([]byte, 8), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := mmap.Open(path)
	if err := errors.Join(err, os.Truncate(path, 0)); err != nil {
		t.Fatal(err)
	}
	run, args := fetcher(t), &abi.Args{Buffers: [abi.MaxBuffers]unsafe.Pointer{unsafe.Pointer(&f.Data[0])}}
	err = mmap.Guard(func() error { run(args); return nil })
	if err := errors.Join(err, f.Close()); err == nil || !strings.Contains(err.Error(), "weights shrank") {
		t.Errorf("the fault gave %v", err)
	}
}
