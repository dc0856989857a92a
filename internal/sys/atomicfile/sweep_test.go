package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// TestMain lets the test binary act as a writer that stops halfway, until its input ends.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "write" {
		os.Exit(m.Run())
	}
	err := Write(os.Args[2], func(w io.Writer) error {
		fmt.Println("writing")
		_, err := io.Copy(w, os.Stdin)
		return err
	})
	if err != nil {
		os.Exit(1)
	}
}

func startWriter(t *testing.T, path string) (*exec.Cmd, io.WriteCloser) {
	t.Helper()
	writer := exec.CommandContext(t.Context(), os.Args[0], "write", path)
	in, inErr := writer.StdinPipe()
	out, outErr := writer.StdoutPipe()
	if err := errors.Join(inErr, outErr, writer.Start()); err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	return writer, in
}

func wantNames(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if err != nil || strings.Join(names, " ") != strings.Join(want, " ") {
		t.Errorf("got %v, %v, want %v", names, err, want)
	}
}

func age(t *testing.T, dir string) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, path := range paths {
		if err := os.Chtimes(path, time.Time{}, time.Now().AddDate(0, 0, -1)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWriteRemovesWhatAKilledWriterLeft(t *testing.T) {
	dir := t.TempDir()
	living, in := startWriter(t, filepath.Join(dir, "living"))
	age(t, dir)
	killed, _ := startWriter(t, filepath.Join(dir, "killed"))
	if err := killed.Process.Kill(); err != nil || killed.Wait() == nil {
		t.Fatalf("the writer was not killed: %v", err)
	}
	if err := WriteBytes(filepath.Join(dir, "next"), nil); err != nil {
		t.Fatal(err)
	}
	_, err := io.WriteString(in, "whole")
	if err := errors.Join(err, in.Close(), living.Wait()); err != nil {
		t.Fatalf("the living writer: %v", err)
	}
	wantText(t, filepath.Join(dir, "living"), "whole")
	wantNames(t, dir, "living", "next")
}

func TestAFileWithNoLockIsJudgedByItsAge(t *testing.T) {
	dir := t.TempDir()
	old, recent := ".tmp-"+strings.Repeat("A", 26), ".tmp-"+strings.Repeat("B", 26)
	plant := func(name string) error { return os.WriteFile(filepath.Join(dir, name), nil, 0o666) }
	err := errors.Join(plant(old), plant(".tmp-notes"))
	age(t, dir)
	if err := errors.Join(err, plant(recent), WriteBytes(filepath.Join(dir, "next"), nil)); err != nil {
		t.Fatal(err)
	}
	wantNames(t, dir, recent, ".tmp-notes", "next")
}

func TestWritersInOneFolderSpareEachOther(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for range 25 {
				if err := WriteBytes(filepath.Join(dir, "file"), []byte("text")); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	wantNames(t, dir, "file")
}
