package mmap

import "golang.org/x/sys/unix"

// hugeThreshold is two 2 MiB pages, so that at least one fits wherever the mapping starts.
const hugeThreshold = 4 << 20

const noReserve = unix.MAP_NORESERVE

// adviseHugePages ignores the refusal of a kernel without them, where small pages serve.
func adviseHugePages(data []byte, wanted bool) {
	if !wanted {
		_ = unix.Madvise(data, unix.MADV_NOHUGEPAGE)
	} else if len(data) >= hugeThreshold {
		_ = unix.Madvise(data, unix.MADV_HUGEPAGE)
	}
}

func preload(data []byte) {
	adviseHugePages(data, true)
	_ = unix.Madvise(data, unix.MADV_POPULATE_READ) // before Linux 5.14, each page comes when it is first read
}
