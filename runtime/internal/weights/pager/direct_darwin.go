package pager

import (
	"os"

	"golang.org/x/sys/unix"
)

func openDirect(path string) (*os.File, error) {
	f, err := os.Open(path)
	if err == nil {
		_, _ = unix.FcntlInt(f.Fd(), unix.F_NOCACHE, 1) // if it is refused, reads go through the page cache
	}
	return f, err
}
