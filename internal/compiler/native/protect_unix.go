//go:build unix

package native

import "golang.org/x/sys/unix"

// makeExecutable leaves it to the system to bring the instruction cache up to date, as it does for pages that have never run.
func makeExecutable(memory []byte) error { return unix.Mprotect(memory, unix.PROT_READ|unix.PROT_EXEC) }

func forbid(memory []byte) error { return unix.Mprotect(memory, unix.PROT_NONE) }
