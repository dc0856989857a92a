package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
)

// A release is a tool's major and minor version.
type release []int

// oldest has the first release of a tool that the tests can use, and the flag that prints a tool's own.
var oldest = map[string]struct {
	flag string
	release
}{
	"spirv-val": {"--version", release{2024, 1}}, // which knows Khronos's cooperative matrices
	"spirv-dis": {"--version", release{2024, 1}},
	"spirv-as":  {"--version", release{2024, 1}},
	"ptxas":     {"--version", release{12, 0}}, // sm_90
	"llvm-mc":   {"--version", release{12, 0}}, // AVX-VNNI
	"haproxy":   {"-v", release{2, 6}},
}

var version = regexp.MustCompile(`(\d+)\.(\d+)`)

// Tool returns the path of the first program of a name on PATH that is not too old. An absolute path stands as it is.
func Tool(t testing.TB, name string) string {
	t.Helper()
	if filepath.IsAbs(name) {
		return name
	}
	reason := name + " is not on PATH"
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil {
			continue
		}
		if recent(name, path) {
			return path
		}
		reason = path + " is too old"
	}
	Missing(t, "%s", reason)
	return ""
}

func recent(name, path string) bool {
	want, matters := oldest[name]
	if !matters {
		return true
	}
	text, _ := exec.Command(path, want.flag).CombinedOutput()
	match := version.FindStringSubmatch(string(text))
	if match == nil {
		return false
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2])
	return slices.Compare(release{major, minor}, want.release) >= 0
}
