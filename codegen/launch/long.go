package launch

import (
	"runtime"
	"sync"
	_ "unsafe" // for go:linkname

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/native/jump"
)

// Go cannot preempt assembly, so a collection would stop every other goroutine until a kernel returned. It does not wait
// for a goroutine that is in a system call, which is how cgo calls run. Go keeps these two for other packages to link to:
// see go.dev/issue/67401.

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// longCalls counts those in progress. Each has a thread that the scheduler does not count, so they keep to its limit here.
var longCalls = struct {
	*sync.Cond
	running int
}{Cond: sync.NewCond(new(sync.Mutex))}

// runLong runs a variant that is machine code. The block is on the heap, and keeps the buffers alive.
func runLong(v *abi.Variant, args *abi.Args) {
	longCalls.L.Lock()
	for longCalls.running >= runtime.GOMAXPROCS(0) {
		longCalls.Wait()
	}
	longCalls.running++
	longCalls.L.Unlock()

	asSystemCall(v.Leaf, v.Entry, args)
	runtime.KeepAlive(v)
	runtime.KeepAlive(args)

	longCalls.L.Lock()
	longCalls.running--
	longCalls.L.Unlock()
	longCalls.Signal()
}

// asSystemCall runs leaf, or else the code at entry. Nothing between the two calls to the runtime may grow the stack,
// write a pointer or call the race detector. The wrapper through which Go calls assembly does none of those.
//
//go:nosplit
//go:norace
//go:noinline
func asSystemCall(leaf func(*abi.Args), entry *byte, args *abi.Args) {
	entersyscall()
	if leaf != nil {
		leaf(args)
	} else {
		jump.To(args, entry)
	}
	exitsyscall()
}
