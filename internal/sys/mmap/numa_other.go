//go:build !linux

package mmap

func interleave([]byte) {}

// Interleaved calls do. On Linux it also spreads the pages of files that it brings into memory over the NUMA nodes.
func Interleaved(do func()) { do() }
