// Package dylib loads a vendor's library and calls its functions, with no cgo.
//
// That makes a Linux binary need glibc. The nogpu tag gives a static one instead, in which nothing loads.
package dylib

import "unsafe"

// CString returns a copy of s that ends in a zero.
func CString(s string) *byte { return &append([]byte(s), 0)[0] }

// GoString copies the bytes before the first zero. Nil has none.
func GoString(first *byte) string {
	n := 0
	for first != nil && *(*byte)(unsafe.Add(unsafe.Pointer(first), n)) != 0 {
		n++
	}
	return string(unsafe.Slice(first, n))
}
