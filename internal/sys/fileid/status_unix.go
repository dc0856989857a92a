//go:build unix

package fileid

import (
	"os"

	"golang.org/x/sys/unix"
)

// StatusOf returns an open file's status. It allocates nothing.
func StatusOf(f *os.File) (Status, error) {
	var s unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &s)
	device := uint64(s.Dev) //nolint:unconvert // its type depends on the system
	return Status{device: device, inode: s.Ino, Size: s.Size, Modified: s.Mtim.Nano(), changed: s.Ctim.Nano()}, err
}
