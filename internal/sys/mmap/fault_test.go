//go:build unix

package mmap

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFileThatShrinksIsNamed(t *testing.T) {
	page := os.Getpagesize()
	for name, c := range map[string]struct {
		change           func(path string) error
		faults, isShrunk bool
	}{
		"emptied":      {func(path string) error { return os.Truncate(path, 0) }, true, true},
		"a byte short": {func(path string) error { return os.Truncate(path, int64(3*page-1)) }, false, true},
		"deleted":      {os.Remove, false, false},
		"replaced":     {func(path string) error { return errors.Join(os.Remove(path), os.WriteFile(path, nil, 0o666)) }, false, false},
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, make([]byte, 3*page), 0o666); err != nil {
			t.Fatal(err)
		}
		f, err := Open(path)
		if err = errors.Join(err, c.change(path)); err != nil {
			t.Fatal(err)
		}
		named := func(err error) bool { return err != nil && strings.Contains(err.Error(), path+" shrank") }
		read := func() error {
			if bytes.IndexByte(f.Data, 1) >= 0 {
				t.Errorf("%s: the contents have changed", name)
			}
			return nil
		}
		if err := Guard(read); named(err) != c.faults {
			t.Errorf("%s: Guard gave %v", name, err)
		}
		if err := Reading([]string{path}, read); named(err) != c.isShrunk {
			t.Errorf("%s: Reading gave %v", name, err)
		}
		if err := errors.Join(f.Close(), Reading([]string{path}, func() error { return nil })); err != nil {
			t.Errorf("%s, once closed: %v", name, err)
		}
	}
}

func TestGuardHidesNoOtherFault(t *testing.T) {
	data, err := Alloc(1)
	if err := errors.Join(err, Free(data)); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if recover() == nil {
			t.Error("a write to freed memory did not panic")
		}
	}()
	_ = Guard(func() error { data[0] = 1; return nil })
}
