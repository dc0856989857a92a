package mmap

import (
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/crown/crown/internal/sys/cores"
)

// Linux puts a page on the NUMA node of the thread that first touches it, so one memory controller would serve all of a model.
// Any thread may take any unit of work, so what they share is interleaved instead. All of this is advice: a kernel without NUMA,
// or a container's filter, refuses it, and the pages then fall as they would have.

// sharedNodes is nil if there is one node, or if the process was given a policy, as by numactl.
var sharedNodes = sync.OnceValue(func() *unix.CPUSet {
	nodes := cores.Nodes()
	if nodes.Count() < 2 {
		return nil
	}
	if mode, err := policy(nil, 0); err != nil || mode != unix.MPOL_DEFAULT {
		return nil
	}
	return &nodes
})

// policy is the mode of get_mempolicy(2).
func policy(data []byte, flags uintptr) (mode int32, _ error) {
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&mode)), 0, 0, address(data), flags, 0)
	if errno != 0 {
		return 0, errno
	}
	return mode, nil
}

// interleave is for anonymous memory that has not been touched.
func interleave(data []byte) {
	if len(data) < hugeThreshold {
		return
	}
	if nodes := sharedNodes(); nodes != nil {
		_, _, _ = unix.Syscall6(unix.SYS_MBIND, address(data), uintptr(len(data)), unix.MPOL_INTERLEAVE, uintptr(unsafe.Pointer(nodes)), 8*unsafe.Sizeof(*nodes), 0)
	}
}

// Interleaved calls do, and spreads over the NUMA nodes the pages of files that it brings into memory, by reading or by writing.
// Pages that are there already stay where they are.
func Interleaved(do func()) {
	// A shared mapping ignores mbind(2), and follows the policy of the thread that allocates its pages.
	if nodes := sharedNodes(); nodes != nil {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if unix.SetMemPolicy(unix.MPOL_INTERLEAVE, nodes) == nil {
			defer func() { _ = unix.SetMemPolicy(unix.MPOL_DEFAULT, nil) }()
		}
	}
	do()
}
