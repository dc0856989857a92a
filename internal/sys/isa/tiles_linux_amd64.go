package isa

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

// permitTiles asks Linux to let all of the process's threads use AMX, without which they get a SIGILL.
//
// A signal's frame then has room for the tiles, 8 KiB more, and Linux refuses if any thread's signal stack is too small for
// that. Go's have 32 KiB, and hold one frame at a time since its handlers block all signals. Only a C library can bring a smaller one.
var permitTiles = sync.OnceValue(func() error {
	const requestPermission, tileData = 0x1023, 18 // ARCH_REQ_XCOMP_PERM, and XSAVE's number for the component
	_, _, errno := unix.Syscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	if errno != 0 {
		return fmt.Errorf("the system does not let this process use AMX: arch_prctl: %w", errno)
	}
	return nil
})
