//go:build linux && (amd64 || arm64)

package native

import (
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/crown/crown/codegen/abi"
)

func TestContainSurvivesWrongCode(t *testing.T) {
	data, free, err := Fenced(1)
	if err != nil {
		t.Fatal(err)
	}
	at := func(p unsafe.Pointer) *abi.Args { return &abi.Args{Buffers: [abi.MaxBuffers]unsafe.Pointer{p}} }
	usual := swapAction(unix.SIGILL, nil)
	// Each first clears the register in which amd64's Go keeps the goroutine, as a kernel may.
	const clobber = "\x4d\x31\xf6"
	spin := load(t, clobber+"\xeb\xfe", 0x14000000)
	for _, c := range []struct {
		name, want string
		run        func(*abi.Args)
		args       *abi.Args
	}{
		{"nil", "crashes", fetcher(t), at(nil)},
		{"before a fence", "crashes", fetcher(t), at(unsafe.Add(unsafe.Pointer(&data[0]), -8))},
		{"past a fence", "crashes", fetcher(t), at(unsafe.Pointer(&data[len(data)-1]))},
		{"illegal", "crashes", load(t, clobber+"\x0f\x0b", 0), at(nil)},
		{"endless", "does not return", spin, at(nil)},
		{"endless again", "does not return", spin, at(nil)},
	} {
		collected := make(chan struct{})
		time.AfterFunc(5*time.Millisecond, func() { // which has to wait for the kernel
			runtime.GC()
			close(collected)
		})
		if err := Contain(50*time.Millisecond, func() { c.run(c.args) }); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.name, err, c.want)
		}
		<-collected
	}
	good, args := fetcher(t), pointingAt(42)
	if err := Contain(time.Second, func() { good(args) }); err != nil || args.Params[0] != 42 {
		t.Errorf("right code fetched %d: %v", args.Params[0], err)
	}
	if swapAction(unix.SIGILL, nil) != usual {
		t.Error("the handler of SIGILL was not put back")
	}
	if err := free(); err != nil {
		t.Error(err)
	}
}

func TestContainHidesNoOtherPanic(t *testing.T) {
	defer func() {
		if p := recover(); p != "other" {
			t.Errorf("recovered %v", p)
		}
	}()
	_ = Contain(0, func() { panic("other") })
}
