package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func wantText(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("got %.20q, %v, want %q", got, err, want)
	}
}

func TestFailureKeepsTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	if err := WriteBytes(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	failure := errors.New("failure")
	err := Write(path, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		wantText(t, path, "old")
		return failure
	})
	if entries, _ := os.ReadDir(filepath.Dir(path)); !errors.Is(err, failure) || len(entries) != 1 {
		t.Errorf("got %v, and the files %v", err, entries)
	}
	wantText(t, path, "old")
	for _, bad := range []string{filepath.Dir(path), filepath.Join(path, "below")} {
		if err := WriteBytes(bad, nil); err == nil || !strings.Contains(err.Error(), "cannot write") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func TestKeepsLinkAndPermissions(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("links need a privilege, and files have no modes")
	}
	path := filepath.Join(t.TempDir(), "file")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Symlink(path, path+".link"), WriteBytes(path+".link", []byte("new"))); err != nil {
		t.Fatal(err)
	}
	wantText(t, path, "new")
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("got %v, %v", info, err)
	}
}
