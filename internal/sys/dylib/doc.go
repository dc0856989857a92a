// Package dylib loads a vendor's library and calls its functions, with no cgo.
//
// That makes a Linux binary need glibc. The nogpu tag gives a static one instead, in which nothing loads.
package dylib
