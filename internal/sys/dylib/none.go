//go:build !(linux || darwin || windows) || nogpu

package dylib

import "errors"

var errStatic = errors.New("this build of Crown has no GPU support")

// Open fails.
func Open(string) (uintptr, error) { return 0, errStatic }

// Symbol fails.
func Symbol(uintptr, string) (uintptr, error) { return 0, errStatic }

// Call is never reached, as there is no library to call.
func Call(uintptr, ...uintptr) uintptr { return 0 }
