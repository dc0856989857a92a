package emit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/crown/crown/internal/sys/atomicfile"
)

// Write makes the files, which start with [Header], the only generated ones in dir. It removes what an earlier run
// wrote and nothing else, and changes nothing if a file from elsewhere is in the way.
func Write(dir string, files map[string][]byte) error {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	earlier := map[string][]byte{}
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if text := generated(path, entry); text != nil {
			earlier[entry.Name()] = text
		} else if files[entry.Name()] != nil {
			return fmt.Errorf("%s was not generated, and is in the way: move it, or generate into another folder", path)
		}
	}
	for name, text := range files {
		if !bytes.Equal(text, earlier[name]) {
			if err := atomicfile.WriteBytes(filepath.Join(dir, name), text); err != nil {
				return err
			}
		}
		delete(earlier, name)
	}
	for name := range earlier {
		if err := os.Remove(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// generated returns a file's text if it starts with the header, whatever Git has made of its line ends.
func generated(path string, entry fs.DirEntry) []byte {
	if !entry.Type().IsRegular() {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil || !bytes.HasPrefix(text, []byte(strings.TrimSpace(Header))) {
		return nil
	}
	return text
}
