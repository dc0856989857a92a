package override

import (
	"fmt"
	"os"
	"path/filepath"
)

// Write puts a dump's files in a folder. It writes nothing if one is there and differs, since that may be someone's edit.
func Write(dir string, files map[string]string) error {
	for name, text := range files {
		if old, err := os.ReadFile(filepath.Join(dir, name)); err == nil && string(old) != text {
			return fmt.Errorf("%s exists and differs from the dump: move it away, or choose another folder", filepath.Join(dir, name))
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			return err
		}
	}
	return nil
}
