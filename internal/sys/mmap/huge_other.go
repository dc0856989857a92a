//go:build !linux

package mmap

const noReserve = 0

func adviseHugePages([]byte, bool) {}

func preload([]byte) {}
