// Package sniff tells from a file's first bytes whether a failed download has left something else in its place.
package sniff

import (
	"errors"
	"strings"
)

// Check says what data is if it is empty, a Git LFS pointer or an HTML page. It returns nil for anything else.
func Check(data []byte) error {
	switch {
	case len(data) == 0:
		return errors.New("the file is empty: download it again")
	case strings.HasPrefix(opening(data), "version https://git-lfs"):
		return errors.New("this is a Git LFS pointer, not the file it stands for: run `git lfs pull` in its repository")
	case IsHTML(data):
		return errors.New("this is an HTML page: use the page's download link (/resolve/, not /blob/)")
	}
	return nil
}

// IsHTML reports whether data starts as an HTML page does.
func IsHTML(data []byte) bool {
	head := opening(data)
	starts := func(prefix string) bool { return strings.HasPrefix(head, prefix) }
	has := func(part string) bool { return strings.Contains(head, part) }
	// A chat template may start with "<" too, and so may a safetensors file, whose first bytes are a length.
	markup := (starts("<!") || starts("<?") || starts("<h")) && !has("\x00")
	return markup && (has("html") || has("<head"))
}

// opening returns the first bytes of data in lower case, without any space before them.
func opening(data []byte) string {
	return strings.ToLower(strings.TrimLeft(string(data[:min(len(data), 512)]), "\ufeff \t\r\n"))
}
