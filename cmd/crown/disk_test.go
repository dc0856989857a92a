package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRunKeepsItsPrefixes(t *testing.T) {
	isolate(t)
	dir, prompt := t.TempDir(), strings.Repeat("~^", 35)
	args := []string{"run", "-m", tiny, "--raw", "-p", prompt, "-n", "12", "--seed", "1", "-ctk", "q8_0"}
	cold := crown(t, args...).stdout
	args = append(args, "--cache-dir", dir, "--cache-size", "1")
	for _, damaged := range []bool{false, false, true, false} {
		paths, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
		if damaged {
			must(t, os.Truncate(paths[1], 9))
		}
		if got := crown(t, args...); got.stdout != cold || strings.Contains(got.stderr, "is damaged") != damaged || strings.Contains(got.stderr, "~^") {
			t.Errorf("got %+v, want %q", got, cold)
		}
	}
	wantFailure(t, 1, "choose another --cache-dir", "run", "-m", tiny, "-p", "a", "--cache-dir", writeFile(t, ""))
	wantFailure(t, 2, "--cache-size", "run", "-m", tiny, "-p", "a", "--cache-size", "0")
}

func TestOnlyAnEditedOverrideHasPrefixesOfItsOwn(t *testing.T) {
	onlyAVX2(t)
	dir, add := t.TempDir(), dumpOf(t, "amd64", "add_avx2.s")
	for i, c := range []struct {
		op      string
		entries int
	}{{"", 2}, {"VADDPS", 2}, {"VSUBPS", 4}, {"VMAXPS", 6}} {
		args := []string{"run", "-m", tiny, "--raw", "-p", strings.Repeat("~^", 35), "-n", "1", "--cache-dir", dir, "--pin", "Add=add_avx2"}
		if c.op != "" {
			args = append(args, "--override", folderOf(t, "add_avx2.s", replaced(t, add, "VADDPS", c.op)))
		}
		crown(t, args...)
		if paths, _ := filepath.Glob(filepath.Join(dir, "*", "*")); len(paths) != c.entries {
			t.Errorf("run %d has left %d entries, want %d", i, len(paths), c.entries)
		}
	}
}
