//go:build (linux || darwin) && !nogpu

package dylib

import "github.com/ebitengine/purego"

// Open loads a library for good.
func Open(name string) (uintptr, error) {
	return purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
}

// Symbol returns the address of one of its functions.
func Symbol(library uintptr, name string) (uintptr, error) { return purego.Dlsym(library, name) }
