package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	text string
}

func (v *verdict) Skipf(format string, args ...any)  { v.end("skip: "+format, args) }
func (v *verdict) Fatalf(format string, args ...any) { v.end("fail: "+format, args) }

func (v *verdict) end(format string, args []any) {
	if v.text == "" {
		v.text = fmt.Sprintf(format, args...)
	}
}

func TestOnlySharedDataMaySkipInCI(t *testing.T) {
	t.Setenv("CROWN_TEST_MODELS", t.TempDir())
	for _, c := range []struct {
		name        string
		need        func(testing.TB)
		lax, strict string
	}{
		{"absent-tool", func(t testing.TB) { Tool(t, "absent-tool") }, "skip", "fail"},
		{"python3", func(t testing.TB) { Python(t, "absent_module") }, "skip", "fail"},
		{"absent/model", func(t testing.TB) { Model(t, "absent/model") }, "skip", "fail"},
		{"absent-data", func(t testing.TB) { SharedData(t, "absent-data") }, "skip", "skip"},
	} {
		for strict, want := range map[string]string{"": c.lax, "1": c.strict} {
			t.Setenv("CROWN_TEST_STRICT", strict)
			v := &verdict{TB: t}
			if c.need(v); !strings.HasPrefix(v.text, want) || !strings.Contains(v.text, c.name) {
				t.Errorf("with CROWN_TEST_STRICT=%s: got %q, want a %s that names %s", strict, v.text, want, c.name)
			}
		}
	}
}

func TestRoot(t *testing.T) {
	if _, err := os.Stat(filepath.Join(Root(), "e2e", "go.mod")); err != nil {
		t.Error(err)
	}
}

func TestAToolThatIsTooOldIsMissing(t *testing.T) {
	shell := Tool(t, "sh")
	install := func(banner string) string {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "spirv-val"), fmt.Appendf(nil, "#!%s\necho %q\n", shell, banner), 0o755); err != nil {
			t.Fatal(err)
		}
		return dir
	}
	old, fresh := install("SPIRV-Tools v2023.1 unknown hash, 2023-02-15T14:03:51"), install("SPIRV-Tools 2026.2 2026.2, 0")
	t.Setenv("CROWN_TEST_STRICT", "")
	t.Setenv("PATH", old)
	v := &verdict{TB: t}
	Tool(v, "spirv-val")
	if !strings.HasPrefix(v.text, "skip") || !strings.Contains(v.text, "too old") {
		t.Errorf("got %q, want a skip for a tool that is too old", v.text)
	}
	t.Setenv("PATH", old+string(filepath.ListSeparator)+fresh)
	if got := Tool(t, "spirv-val"); filepath.Dir(got) != fresh {
		t.Errorf("got %s, want the newer one in %s", got, fresh)
	}
}
