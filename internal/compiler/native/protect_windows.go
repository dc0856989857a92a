package native

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

var flushInstructionCache = windows.NewLazySystemDLL("kernel32.dll").NewProc("FlushInstructionCache")

func makeExecutable(memory []byte) error {
	start, size := uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory))
	var old uint32
	if err := windows.VirtualProtect(start, size, windows.PAGE_EXECUTE_READ, &old); err != nil {
		return err
	}
	if ok, _, err := flushInstructionCache.Call(uintptr(windows.CurrentProcess()), start, size); ok == 0 {
		return err
	}
	return nil
}

func forbid(memory []byte) error {
	var old uint32
	return windows.VirtualProtect(uintptr(unsafe.Pointer(&memory[0])), uintptr(len(memory)), windows.PAGE_NOACCESS, &old)
}
