package main

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

func TestArchivesRepeatAndOtherToolsUnpackThem(t *testing.T) {
	files := map[string][]byte{"crown": []byte("program"), "README.md": []byte("read me"), "docs/usage.md": []byte("use")}
	for asZip, unpack := range map[bool][]string{false: {"tar", "-xzf", "top.tar.gz"}, true: {"python3", "-m", "zipfile", "-e", "top.zip", "."}} {
		name, archive, err := pack("top", files, asZip)
		if _, again, _ := pack("top", files, asZip); err != nil || !bytes.Equal(archive, again) {
			t.Fatalf("%s differs from one time to the next: %v", name, err)
		}
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, unpack[0]), unpack[1:]...)
		cmd.Dir = t.TempDir()
		if err := os.WriteFile(filepath.Join(cmd.Dir, name), archive, 0o666); err != nil {
			t.Fatal(err)
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", name, err, out)
		}
		for file, want := range files {
			if got, err := os.ReadFile(filepath.Join(cmd.Dir, "top", file)); !bytes.Equal(got, want) {
				t.Errorf("%s of %s: got %q, %v", file, name, got, err)
			}
		}
	}
}
