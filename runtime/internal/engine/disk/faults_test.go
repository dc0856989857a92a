//go:build unix

package disk

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const childsFolder = "CROWN_TEST_WRITE_TO"

// again is a process that runs the same test, with a folder.
func again(t *testing.T, dir string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childsFolder+"="+dir)
	return child
}

// A limit on a file's size fails a write part of the way through, as a full disk does. It binds a whole process.
func TestAFullDiskIsAMissAndOneLogLine(t *testing.T) {
	if os.Getenv(childsFolder) == "" {
		dir := t.TempDir()
		if out, err := again(t, dir).CombinedOutput(); err != nil || len(newRig(t, dir, 1, 1).files("*")) != 3 {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	r := newRig(t, os.Getenv(childsFolder), 2<<20, 10)
	text := r.text(1, 3)
	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: usual.Max}))
	r.save(text)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	if r.load(t, text) != 0 || len(r.files("*")) != 0 || r.Stats().Failures != 3 || strings.Count(r.log.String(), "not being saved") != 1 {
		t.Errorf("the files are %v and the log %q, with %+v", r.files("*"), &r.log, r.Stats())
	}
	if r.save(text); r.load(t, text) != 3 {
		t.Error("nothing is saved once there is room")
	}
}

func TestAKilledWriterLeavesNoWrongEntry(t *testing.T) {
	const pageBytes, pages = 4 << 20, 6
	if dir := os.Getenv(childsFolder); dir != "" {
		r := newRig(t, dir, pageBytes, 2*pages)
		r.save(r.text(1, pages))
		return
	}
	for range 50 { // until a kill lands within a write
		dir := t.TempDir()
		r, child := newRig(t, dir, pageBytes, 2*pages), again(t, dir)
		must(t, child.Start())
		text := r.text(1, pages)
		for !r.Has(text[1]) || len(r.files(tempPrefix+"*")) == 0 && !r.Has(text[pages-1]) {
			time.Sleep(100 * time.Microsecond)
		}
		_ = child.Process.Kill() // it may have ended
		_ = child.Wait()
		if n := r.load(t, text); n < 2 || n != len(r.files("*"+suffix)) || r.log.Len() > 0 {
			t.Fatalf("%d pages were loaded from %v, with the log %q", n, r.files("*"), &r.log)
		}
		if left := r.files(tempPrefix + "*"); len(left) > 0 {
			must(t, os.Chtimes(left[0], time.Time{}, time.Now().Add(-time.Hour)))
			if r.save(text); r.load(t, text) != pages || len(r.files("*")) != pages {
				t.Errorf("the next run has left %v", r.files("*"))
			}
			return
		}
		must(t, os.RemoveAll(dir))
	}
	t.Error("no kill landed within a write")
}
