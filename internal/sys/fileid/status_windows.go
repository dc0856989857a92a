package fileid

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// basicInfo is FILE_BASIC_INFO, the only place where Windows gives the time of a file's last change.
type basicInfo struct {
	created, accessed, written, changed windows.Filetime
	attributes                          uint64
}

// StatusOf returns an open file's status. It allocates nothing.
func StatusOf(f *os.File) (Status, error) {
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &info); err != nil {
		return Status{}, err
	}
	var times basicInfo
	err := windows.GetFileInformationByHandleEx(windows.Handle(f.Fd()), windows.FileBasicInfo, (*byte)(unsafe.Pointer(&times)), uint32(unsafe.Sizeof(times)))
	return Status{
		device: uint64(info.VolumeSerialNumber), inode: uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow),
		Size: int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow), Modified: times.written.Nanoseconds(), changed: times.changed.Nanoseconds(),
	}, err
}
