//go:build (linux || darwin || windows) && !nogpu

package dylib

import "github.com/ebitengine/purego"

// Call calls a C function whose arguments and result are integers or pointers.
//
//go:uintptrescapes
func Call(function uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(function, args...)
	return result
}
