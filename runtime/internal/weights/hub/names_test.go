package hub

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

func TestNamesStayInTheCache(t *testing.T) {
	for _, name := range []string{"../../../../out.safetensors", "/out.safetensors", `..\out.safetensors`, "C:out.safetensors", indexName} {
		index, _ := json.Marshal(map[string]any{"weight_map": map[string]string{"x": name}})
		m := newMock(t, map[string]string{"config.json": llamaConfig, indexName: string(index), name + " ": "x"})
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
	m := newMock(t, map[string]string{"config.json": llamaConfig, indexName: index, "a.safetensors": "x"})
	wantFile(t, filepath.Join(m.fetch(t, ""), "a.safetensors"), "x")
}

const mirror = "http://mirror.example:8080/hf"

var names = map[string]target{
	"o/m":                               {"o/m", "main", ""},
	"o/m@v1.0":                          {"o/m", "v1.0", ""},
	"o/m@feature/x":                     {"o/m", "feature/x", ""},
	"hf.co/o/m":                         {"o/m", "main", ""},
	"hf.co/o/m@refs":                    {"o/m", "refs", ""},
	"HuggingFace.co/o/m/":               {"o/m", "main", ""},
	"https://huggingface.co/models/o/m": {"o/m", "main", ""},
	"https://hf.co/o/m/tree":            {"o/m", "main", ""},
	"https://hf.co/o/m/tree/refs/pr/3":  {"o/m", "refs/pr/3", ""},
	"https://hf.co/o/m/tree/a%2Fb/Q6_K": {"o/m", "a/b", "Q6_K"},
	"https://huggingface.co/o/m/resolve/v2/a%20b.gguf?download=true": {"o/m", "v2", "a b.gguf"},
	mirror + "/o/m/blob/main/d/m.gguf":                               {"o/m", "main", "d/m.gguf"},
	"hf://o/m":                                                       {"o/m", "main", ""},
	"hf://o/m/m@1.gguf":                                              {"o/m", "main", "m@1.gguf"},
	"hf://models/o/m@refs/pr/3/m.gguf":                               {"o/m", "refs/pr/3", "m.gguf"},
	"hf://o/m@refs/pr/3":                                             {"o/m", "refs/pr/3", ""},
	"hf://o/m@a%2Fb":                                                 {"o/m", "a/b", ""},
}

func TestNamesAndAddresses(t *testing.T) {
	for name, want := range names {
		if got, err := parseName(name, mirror); err != nil || got != want {
			t.Errorf("%s: got %+v, %v, want %+v", name, got, err, want)
		}
	}
	for name, want := range map[string]string{
		"hf.co/o": "not that of a model", "hf.co/datasets/o/m": "not that of a model", "hf.co/o/m/discussions/1": "not that of a model",
		"https://user:secret@other.example/o/m": `"other.example" is not the hub`, "o/m@": "not a name", "o/m@../x": "not a revision",
	} {
		_, err := parseName(name, mirror)
		wantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "secret") {
			t.Error(err)
		}
	}
}

func FuzzParseName(f *testing.F) {
	for name := range names {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if got, err := parseName(name, mirror); err == nil && (!filepath.IsLocal(got.repo) || !filepath.IsLocal(got.revision)) {
			t.Errorf("%+v leads out of the cache", got)
		}
	})
}

func TestRevisionsAreKeptApart(t *testing.T) {
	m := newMock(t, map[string]string{q4: "new"})
	m.commits[older], m.refs["refs/pr/1"] = map[string]string{q4: "old"}, older
	for _, offline := range []bool{false, true} {
		m.opts.Offline = offline
		wantFile(t, m.fetchName(t, repo+"@refs/pr/1", ""), "old")
		wantFile(t, m.fetchName(t, "hf.co/"+repo, ""), "new")
		wantFile(t, m.fetchName(t, repo+"@"+older, ""), "old")
	}
	m.opts.Offline = false
	_, err := Fetch(t.Context(), repo+"@absent", "", m.opts)
	wantError(t, err, "revision")
}

func TestARevisionIsFoundInTheUsualCache(t *testing.T) {
	m := newMock(t, nil)
	m.opts.Offline = true
	dir := m.plantSnapshot(t, older, map[string]string{q4: "old"})
	m.plantSnapshot(t, head, map[string]string{q4: "new"})
	plant(t, filepath.Join(dir, "..", ".."), map[string]string{"refs/v1": older})
	for revision, want := range map[string]string{"": "new", "@v1": "old", "@" + older: "old"} {
		wantFile(t, m.fetchName(t, repo+revision, ""), want)
	}
}

func TestAnAddressNamesItsFile(t *testing.T) {
	files := textFiles()
	maps.Copy(files, map[string]string{q4: "usual", "m-IQ4_XS.gguf": "named", "Q6/m-00001-of-00002.gguf": "first", "Q6/m-00002-of-00002.gguf": "second"})
	m, page := newMock(t, files), "https://huggingface.co/"+repo+"/blob/main/"
	for place, want := range map[string]string{"m-IQ4_XS.gguf": "named", "Q6/m-00002-of-00002.gguf": "first", "Q6": "first"} {
		wantFile(t, m.fetchName(t, page+place, ""), want)
		wantFile(t, m.fetchName(t, page+place, Unquantized), want)
	}
	wantFiles(t, m.fetchName(t, page+weightsName, ""), textFiles())
	_, err := Fetch(t.Context(), page+"README.md", "", m.opts)
	wantError(t, err, `no model at "README.md"`)
}
