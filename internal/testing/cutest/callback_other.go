//go:build !linux || nogpu

package cutest

// callback is nil, as the stand-in does not load here.
var callback func() uintptr
