package mmap

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	for _, want := range [][]byte{nil, {7}, bytes.Repeat([]byte("abc"), 100_000)} {
		if err := os.WriteFile(path, want, 0o666); err != nil {
			t.Fatal(err)
		}
		f, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		Release(f.Data[len(want)/3:])
		if found, at, ok := Locate(f.Data[len(want)/3:]); ok != (want != nil) || ok && (found != path || at != int64(len(want)/3)) {
			t.Errorf("a third into %d bytes is at %d of %q", len(want), at, found)
		}
		if !bytes.Equal(f.Data, want) {
			t.Errorf("a file of %d bytes reads differently", len(want))
		}
		if err := errors.Join(f.Close(), f.Close()); err != nil {
			t.Error(err)
		}
	}
	if _, err := Open(dir); err == nil {
		t.Error("mapped a folder")
	}
	if _, err := Open(path + "x"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestAlloc(t *testing.T) {
	for _, n := range []int{0, 1, 5<<20 + 1} {
		data, err := Alloc(n)
		if err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(data, make([]byte, n)) || address(data)%uintptr(os.Getpagesize()) != 0 {
			t.Errorf("%d bytes are not zeroed and aligned", n)
		}
		ones := bytes.Repeat([]byte{1}, n)
		copy(data, ones)
		Release(data)
		if !bytes.Equal(data, ones) {
			t.Error("Release wiped memory that is not a file's")
		}
		if err := Free(data[:0]); err != nil {
			t.Error(err)
		}
	}
	for _, n := range []int{-1, math.MaxInt} {
		if _, err := Alloc(n); err == nil {
			t.Errorf("allocated %d bytes", n)
		}
	}
}
