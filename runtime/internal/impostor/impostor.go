// Package impostor recognizes what a failed download leaves in place of a model's file.
package impostor

import (
	"bytes"
	"errors"
)

// Check says what data is if it is empty, a Git LFS pointer or an HTML page. It returns nil for anything else.
func Check(data []byte) error {
	head := bytes.ToLower(bytes.TrimLeft(data[:min(len(data), 512)], "\ufeff \t\r\n"))
	starts := func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) }
	has := func(part string) bool { return bytes.Contains(head, []byte(part)) }
	// A chat template may start with "<" too, and so may a safetensors file, whose first bytes are a length.
	markup := (starts("<!") || starts("<?") || starts("<h")) && !has("\x00")
	switch {
	case len(data) == 0:
		return errors.New("the file is empty: download it again")
	case starts("version https://git-lfs"):
		return errors.New("this is a Git LFS pointer, not the file it stands for: run `git lfs pull` in its repository")
	case markup && (has("html") || has("<head")):
		return errors.New("this is an HTML page: use the page's download link (/resolve/, not /blob/)")
	}
	return nil
}
