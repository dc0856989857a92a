package native

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/crown/crown/internal/sys/mmap"
)

// Contain calls a kernel that may be wrong. It returns an error if the kernel crashes, or is still running after it
// has had the limit of CPU time. A limit of 0 is none.
//
// Go blames a fault in code that it does not know on the caller, which is exact for a frameless leaf. Only on Linux
// are the limit and illegal instructions covered, and on Windows Go handles no fault in loaded code.
func Contain(limit time.Duration, kernel func()) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer catchIllegal()()
	stop := startWatchdog(limit)
	defer func() {
		expired, p := stop(), recover()
		crash, crashed := p.(runtime.Error)
		switch {
		case p == nil:
		case !crashed:
			panic(p)
		case expired:
			err = fmt.Errorf("it does not return within %v", limit)
		default:
			err = fmt.Errorf("it crashes, at a bad address or instruction (%w)", crash)
		}
	}()
	kernel()
	return nil
}

// fence is more than any stride of a small trial, and is whole pages on every system.
const fence = 1 << 20

// Fenced returns at least n zeroed bytes between pages that cannot be touched, so that a kernel which runs away
// faults before it reaches other memory.
func Fenced(n int) (data []byte, free func() error, err error) {
	n = (n + fence - 1) / fence * fence
	whole, err := mmap.AllocSparse(fence + n + fence)
	if err != nil {
		return nil, nil, err
	}
	free = func() error { return mmap.Free(whole) }
	if err := errors.Join(forbid(whole[:fence]), forbid(whole[fence+n:])); err != nil {
		return nil, nil, errors.Join(err, free())
	}
	return whole[fence:][:n:n], free, nil
}
