//go:build amd64 || arm64

package native

import (
	"encoding/binary"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// sigevent is the kernel's struct of that name.
type sigevent struct {
	_                      uint64
	signal, notify, thread int32
	_                      [11]int32
}

const sigevThreadID = 4

// startWatchdog has the system send this thread a SIGSEGV once it has run for the limit, which Go takes for a fault.
// A goroutine could not keep watch: Go cannot preempt assembly, so the next garbage collection would stop all others for good.
// If the system has no timer to give, there is no limit.
func startWatchdog(limit time.Duration) (stop func() (expired bool)) {
	event := sigevent{signal: int32(unix.SIGSEGV), notify: sigevThreadID, thread: int32(unix.Gettid())}
	var timer int32
	_, _, errno := unix.RawSyscall(unix.SYS_TIMER_CREATE, unix.CLOCK_THREAD_CPUTIME_ID, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	if errno != 0 {
		return func() bool { return false }
	}
	// set returns the time that was left. Zero disarms the timer.
	set := func(after time.Duration) int64 {
		next, old := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(after))}, unix.ItimerSpec{}
		_, _, _ = unix.RawSyscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), 0, uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&old)), 0, 0)
		return old.Value.Nano()
	}
	set(limit)
	return func() bool {
		left := set(0)
		_, _, _ = unix.RawSyscall(unix.SYS_TIMER_DELETE, uintptr(timer), 0, 0)
		return limit > 0 && left == 0
	}
}

// sigaction is the kernel's struct of that name.
type sigaction struct{ handler, flags, restorer, mask uint64 }

// swapAction returns the signal's action, and replaces it unless next is nil.
func swapAction(signal unix.Signal, next *sigaction) (old sigaction) {
	const maskBytes = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&old)), maskBytes, 0, 0)
	return old
}

// asFault is an action that hands a signal to the handler of SIGSEGV under that number, or nil if it cannot be made.
var asFault = sync.OnceValue(func() *sigaction {
	action := swapAction(unix.SIGSEGV, nil)
	// mov $11, %edi; jmp *0(%rip)
	code := []byte{0xbf, byte(unix.SIGSEGV), 0, 0, 0, 0xff, 0x25, 0, 0, 0, 0}
	if runtime.GOARCH == "arm64" { // mov w0, #11; ldr x16, .+12; br x16; nop
		code, _ = binary.Append(nil, binary.LittleEndian, []uint32{0x52800000 | uint32(unix.SIGSEGV)<<5, 0x58000070, 0xd61f0200, 0xd503201f})
	}
	memory, err := executable(binary.LittleEndian.AppendUint64(code, action.handler))
	if err != nil || action.handler == 0 {
		return nil
	}
	action.handler = uint64(uintptr(unsafe.Pointer(&memory[0])))
	return &action
})

var illegal struct {
	sync.Mutex
	catchers int
	usual    sigaction
}

// catchIllegal makes SIGILL a fault until restore is called. Go can recover from a fault, and dies of a SIGILL.
func catchIllegal() (restore func()) {
	if asFault() == nil {
		return func() {}
	}
	illegal.Lock()
	defer illegal.Unlock()
	illegal.catchers++
	if illegal.catchers == 1 {
		illegal.usual = swapAction(unix.SIGILL, asFault())
	}
	return func() {
		illegal.Lock()
		defer illegal.Unlock()
		illegal.catchers--
		if illegal.catchers == 0 {
			swapAction(unix.SIGILL, &illegal.usual)
		}
	}
}
