package fileid

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write gives every file the same size, time and last bytes.
func write(t *testing.T, path string, first byte) string {
	t.Helper()
	must(t, os.WriteFile(path, append([]byte{first}, make([]byte, 100_000)...), 0o666))
	must(t, os.Chtimes(path, time.Time{}, time.Unix(1e9, 0)))
	return path
}

func hashOf(t *testing.T, memos string, paths ...string) string {
	t.Helper()
	hash, err := Hash(t.Context(), memos, paths...)
	must(t, err)
	return hash
}

func TestHashFollowsContentWhateverTheSizeAndTime(t *testing.T) {
	dir := t.TempDir()
	path, seen := filepath.Join(dir, "file"), map[string]bool{}
	for i := range byte(8) { // with no pause, so that two writes could share a tick of the clock
		seen[hashOf(t, dir, write(t, path, i))] = true
	}
	if len(seen) != 8 || !seen[hashOf(t, dir, write(t, path+".copy", 3))] {
		t.Errorf("eight contents and a copy have the hashes %v", seen)
	}
}

func TestHashIsRememberedUnlessItsMemoIsDamaged(t *testing.T) {
	dir := t.TempDir()
	path := write(t, filepath.Join(dir, "file"), 1)
	want := hashOf(t, dir, path)
	cancelled, cancel := context.WithCancel(t.Context()) // under which nothing is read
	cancel()
	if got, err := Hash(cancelled, dir, path); got != want {
		t.Errorf("got %q and %v, want %q from the memo", got, err, want)
	}
	memos, _ := filepath.Glob(filepath.Join(dir, "*.source"))
	saved, err := os.ReadFile(memos[0])
	must(t, err)
	copy(saved, bytes.Repeat([]byte("0"), 8))
	must(t, os.WriteFile(memos[0], saved, 0o666))
	if got, err := Hash(cancelled, dir, path); !errors.Is(err, context.Canceled) {
		t.Errorf("a damaged memo gave %q and %v", got, err)
	}
	if got := hashOf(t, filepath.Join(path, "no folder"), path); got != want {
		t.Errorf("with no memo got %q, want %q", got, want)
	}
}

func TestHashKnowsWhereAFileEnds(t *testing.T) {
	dir := t.TempDir()
	of := func(first, second string) string {
		a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
		must(t, errors.Join(os.WriteFile(a, []byte(first), 0o666), os.WriteFile(b, []byte(second), 0o666)))
		return hashOf(t, dir, a, b)
	}
	if of("xy", "z") == of("x", "yz") {
		t.Error("a byte that moved to the next file left the hash as it was")
	}
}
