//go:build windows && !nogpu

package dylib

import "golang.org/x/sys/windows"

// Open loads a library for good, and never from the working folder.
func Open(name string) (uintptr, error) {
	library, err := windows.LoadLibraryEx(name, 0, windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	return uintptr(library), err
}

// Symbol returns the address of one of its functions.
func Symbol(library uintptr, name string) (uintptr, error) {
	return windows.GetProcAddress(windows.Handle(library), name)
}
