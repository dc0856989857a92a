package layers

import (
	"regexp"
	"strings"
	"testing"
)

// Go lets a module reach internal packages if its path lies under theirs, and the tutorial would then prove nothing.
func TestTheTutorialIsAnOutsider(t *testing.T) {
	files := sources(t, folders{"examples"})
	path := regexp.MustCompile(`(?m)^module (\S+)`).FindStringSubmatch(files["examples/go.mod"])
	if path == nil || strings.HasPrefix(path[1]+"/", module) {
		t.Errorf("examples/go.mod has %q, want a module outside %s", path, module)
	}
	if lines := strings.Count(files["examples/cosine/cosine.go"], "\n"); lines == 0 || lines >= 40 {
		t.Errorf("the tutorial's description has %d lines, want under 40", lines)
	}
}
