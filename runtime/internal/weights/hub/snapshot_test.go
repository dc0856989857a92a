package hub

import (
	"encoding/json"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// plantSnapshot makes a commit the main branch's in the hub's usual cache, and returns the folder of its files.
func (m *mock) plantSnapshot(t *testing.T, commit string, files map[string]string, absent ...string) string {
	t.Helper()
	top := filepath.Join(m.opts.HubCache, "models--owner--model")
	plant(t, top, map[string]string{"refs/main": commit})
	for _, name := range absent {
		plant(t, filepath.Join(top, ".no_exist", commit), map[string]string{name: ""})
	}
	dir := filepath.Join(top, "snapshots", commit)
	plant(t, dir, files)
	return dir
}

func namesUnder(dir string) (names []string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		names = append(names, name)
		return nil
	})
	return names
}

// movedOn returns a hub whose main branch has left these files behind, at the older commit.
func movedOn(t *testing.T, files map[string]string) *mock {
	newer := maps.Clone(files)
	for name := range newer {
		newer[name] += " "
	}
	m := newMock(t, newer)
	m.commits[older] = files
	return m
}

func TestASnapshotsMissingFilesAreFetched(t *testing.T) {
	for _, c := range []struct {
		files   map[string]string
		missing []string
	}{
		{embedderFiles(), []string{modulesName, "pool/config.json"}},
		{embedderFiles(), []string{"pool/config.json"}},
		{embedderFiles(), []string{"sentence_bert_config.json"}},
		{embedderFiles(), []string{"config_sentence_transformers.json"}},
		{textFiles(), []string{"generation_config.json"}},
		{textFiles(), []string{"chat_template.jinja"}},
		{textFiles(), []string{"tokenizer.json", "tokenizer_config.json"}},
	} {
		t.Run(c.missing[0], func(t *testing.T) {
			m := movedOn(t, c.files)
			m.plantSnapshot(t, older, without(c.files, c.missing...))
			before := namesUnder(m.opts.HubCache)
			m.opts.Offline = true
			m.fails(t, "has no "+c.missing[0])
			m.opts.Offline = false
			wantFiles(t, m.fetch(t, ""), c.files)
			m.opts.Offline = true
			wantFiles(t, m.fetch(t, ""), c.files)
			if diff := cmp.Diff(before, namesUnder(m.opts.HubCache)); diff != "" || len(m.ranges) > 0 {
				t.Errorf("%d downloads of weights, and these changes to the cache: %s", len(m.ranges), diff)
			}
		})
	}
}

func TestADecodersModulesAreFetched(t *testing.T) {
	files := embedderFiles()
	maps.Copy(files, textFiles())
	m := newMock(t, files)
	m.plantSnapshot(t, head, textFiles())
	wantFiles(t, m.fetch(t, ""), files)
}

func TestACompleteSnapshotIsUsedInPlace(t *testing.T) {
	inline, whole := without(textFiles(), "chat_template.jinja"), without(textFiles(), "chat_template.jinja", "generation_config.json")
	inline["tokenizer_config.json"], whole[".gitattributes"] = `{"chat_template": "x"}`, "x"
	for name, c := range map[string]struct {
		files  map[string]string
		absent []string
	}{
		"text":                        {textFiles(), nil},
		"text with its template":      {inline, nil},
		"text with no template":       {without(textFiles(), "chat_template.jinja"), []string{"chat_template.jinja"}},
		"text, downloaded as a whole": {whole, nil},
		"embedder":                    {embedderFiles(), nil},
		"BERT with no modules":        {without(embedderFiles(), modulesName), []string{modulesName}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, c.files)
			dir := m.plantSnapshot(t, head, c.files, c.absent...)
			step := func(what string, requests int) {
				t.Helper()
				if got := m.fetch(t, ""); got != dir || m.requests() != requests {
					t.Errorf("%s: got %s after %d requests, want the snapshot after %d", what, got, m.requests(), requests)
				}
			}
			m.opts.Offline = true
			step("offline", 0)
			m.opts.Offline = false
			m.setIntercept(func(http.ResponseWriter, *http.Request) bool { panic(http.ErrAbortHandler) })
			step("with no hub", 1)
			m.setIntercept(nil)
			step("online", 2)
			step("again", 2)
		})
	}
}

func TestTheCachesOwnListingIsBelieved(t *testing.T) {
	files := without(embedderFiles(), "config_sentence_transformers.json")
	m, entries := newMock(t, files), map[string]any{}
	for name, content := range files {
		entries[name] = map[string]int{"size": len(content)}
	}
	tree, _ := json.Marshal(map[string]any{"format_version": 1, "files": entries})
	dir := m.plantSnapshot(t, head, files)
	plant(t, filepath.Join(dir, "..", "..", "trees"), map[string]string{head + ".json": string(tree)})
	if got := m.fetch(t, ""); got != dir || m.requests() > 0 {
		t.Errorf("got %s after %d requests", got, m.requests())
	}
}

func TestACommitThatTheHubHasLostGivesWayToTheHead(t *testing.T) {
	m := newMock(t, embedderFiles())
	m.plantSnapshot(t, older, without(embedderFiles(), modulesName))
	wantFiles(t, m.fetch(t, ""), embedderFiles())
}

func TestAnEarlierReleasesDownloadIsCompleted(t *testing.T) {
	m := movedOn(t, embedderFiles())
	m.plantDownload(t, older, without(embedderFiles(), "sentence_bert_config.json", "config_sentence_transformers.json"))
	m.opts.Offline = true
	m.fails(t, ".json is missing")
	m.opts.Offline = false
	wantFiles(t, m.fetch(t, ""), embedderFiles())
	if len(m.ranges) > 0 {
		t.Error("the weights were downloaded again")
	}
	m = newMock(t, textFiles())
	m.plantDownload(t, head, textFiles())
	wantFiles(t, m.fetch(t, ""), textFiles())
	if m.requests() > 0 {
		t.Errorf("a complete text model took %d requests", m.requests())
	}
}

func TestASnapshotsBERTGetsItsFloats(t *testing.T) {
	const f16 = "m-f16.gguf"
	files := map[string]string{q4: ggufFile(t, bert), f16: ggufFile(t, bert)}
	for _, c := range []struct {
		cached  map[string]string
		offline bool
		want    string
	}{
		{files, true, f16},
		{without(files, q4), true, f16},
		{without(files, f16), false, f16},
		{without(files, f16), true, q4},
	} {
		m := newMock(t, files)
		m.plantSnapshot(t, head, c.cached)
		m.opts.Offline = c.offline
		if got := filepath.Base(m.fetch(t, "")); got != c.want {
			t.Errorf("%d files cached, offline %t: got %s, want %s", len(c.cached), c.offline, got, c.want)
		}
	}
}

func TestAnEmbeddersSnapshotIsCompletedByItsPath(t *testing.T) {
	m := newMock(t, embedderFiles())
	dir := m.plantSnapshot(t, head, without(embedderFiles(), modulesName))
	name, cache, ok := PartialEmbedder(dir)
	if !ok || cache != m.opts.HubCache {
		t.Fatalf("got %q, %q, %t", name, cache, ok)
	}
	wantFiles(t, m.fetchName(t, name, ""), embedderFiles())
	m.plantSnapshot(t, head, embedderFiles())
	if _, _, ok := PartialEmbedder(dir); ok {
		t.Error("a complete snapshot counts as partial")
	}
}
