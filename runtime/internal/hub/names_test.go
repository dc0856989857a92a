package hub

import (
	"encoding/json"
	"path/filepath"
	"testing"
)

func TestNamesStayInTheCache(t *testing.T) {
	for _, name := range []string{"../../../../out.safetensors", "/out.safetensors", `..\out.safetensors`, "C:out.safetensors", indexName} {
		index, _ := json.Marshal(map[string]any{"weight_map": map[string]string{"x": name}})
		m := newMock(t, map[string]string{"config.json": "{}", indexName: string(index), name + " ": "x"})
		m.fails(t, "not a safetensors file inside")
	}
	for _, name := range []string{"../x", "a/..", "a/b/c", "a", "a/b?c"} {
		_, err := Fetch(t.Context(), name, "", Options{Dir: t.TempDir()})
		wantError(t, err, "not a name on the hub")
	}
}

func TestListedNamesStayInTheCache(t *testing.T) {
	for _, name := range []string{"../../../../m.gguf", "a/../../../../../m.gguf", "/m.gguf", `..\m.gguf`, "C:m.gguf", "\x1b[2Jm.gguf", "\u009b2Jm.gguf"} {
		outside, m := t.TempDir(), newMock(t, map[string]string{name: "x"})
		m.opts.Dir = filepath.Join(outside, "home", "hub")
		if path, err := Fetch(t.Context(), repo, "", m.opts); err == nil {
			t.Errorf("%q was fetched to %s", name, path)
		}
		if len(m.hubTokens) != 1 {
			t.Errorf("%q: the hub had %d requests, want only the one for its list", name, len(m.hubTokens))
		}
		if strays, _ := filepath.Glob(filepath.Join(outside, "*", "*.gguf")); len(strays) > 0 {
			t.Errorf("%q was written to %v", name, strays)
		}
	}
}

func TestAnIndexMayHaveAByteOrderMark(t *testing.T) {
	index := "\ufeff" + `{"weight_map": {"x": "a.safetensors"}}` + "\r\n"
	m := newMock(t, map[string]string{"config.json": "{}", indexName: index, "a.safetensors": "x"})
	wantFile(t, filepath.Join(m.fetch(t, ""), "a.safetensors"), "x")
}
