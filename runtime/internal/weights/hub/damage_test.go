package hub

import (
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const page = "<!DOCTYPE html><html><body>Sign in to this network</body></html>"

// mirror makes the hub send these files with no checksum, and with or without their sizes.
func (m *mock) mirror(files map[string]string, sized bool) {
	m.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
		content, ok := files[path.Base(r.URL.Path)]
		switch {
		case ok && sized:
			serveWhole(w, r, content)
		case ok:
			_ = http.NewResponseController(w).Flush()
			_, _ = w.Write([]byte(content))
		}
		return ok
	})
}

// damages calls test for each kind of file in a repository, with each thing that may come in its place.
func damages(t *testing.T, test func(t *testing.T, m *mock, name, good, bad string)) {
	folder := textFiles()
	folder["tokenizer.json"], folder["tokenizer.model"] = `{"model": {"a": {}, "vocab": 1}}`, "\n\x07a piece\n\x0danother piece"
	for name, files := range map[string]map[string]string{
		q4: {q4: ggufFile(t, "llama")}, weightsName: folder, configName: folder, "tokenizer.json": folder, "tokenizer.model": folder,
	} {
		good := files[name]
		for damage, bad := range map[string]string{"page": page, "cut": good[:len(good)/2+2], "empty": "", "words": "Bad gateway"} {
			t.Run(name+" "+damage, func(t *testing.T) { test(t, newMock(t, files), name, good, bad) })
		}
	}
}

func fetchedFile(t *testing.T, m *mock, name string) string {
	t.Helper()
	path := m.fetch(t, "")
	if name != q4 {
		return filepath.Join(path, name)
	}
	return path
}

func TestAMirrorsPageOrCutBodyIsDiscarded(t *testing.T) {
	damages(t, func(t *testing.T, m *mock, name, good, bad string) {
		for _, sized := range []bool{true, false} {
			m.mirror(map[string]string{name: bad}, sized)
			m.fails(t, "discarded")
		}
		_ = filepath.WalkDir(m.opts.Dir, func(path string, entry fs.DirEntry, _ error) error {
			if kept, _ := os.ReadFile(path); entry.Name() == name || bad != "" && string(kept) == bad {
				t.Errorf("%s was kept", path)
			}
			return nil
		})
		m.mirror(map[string]string{name: good}, true)
		m.opts.Log = &m.progress
		wantFile(t, fetchedFile(t, m, name), good)
		if said := m.progress.String(); !strings.Contains(said, name+" is unchecked") || strings.Count(said, "unchecked") != 1 {
			t.Errorf("progress: %q", said)
		}
	})
}

func TestDamageThatAnEarlierReleaseKeptIsReplaced(t *testing.T) {
	damages(t, func(t *testing.T, m *mock, name, good, bad string) {
		m.plantDownload(t, head, m.commits[head])
		m.plantDownload(t, head, map[string]string{name: bad})
		m.opts.Offline = true
		m.fails(t, name+" is damaged")
		m.opts.Offline = false
		wantFile(t, fetchedFile(t, m, name), good)
	})
}

func TestAShortAnswerIsNotResumedWithoutAChecksum(t *testing.T) {
	const name = "chat_template.jinja" // which has no format to check
	files := textFiles()
	files[name] = "{{ a template of some length }}"
	m := newMock(t, files)
	m.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case path.Base(r.URL.Path) != name:
			return false
		case r.Method == http.MethodGet && r.Header.Get("Range") == "":
			serveWhole(w, r, "Busy")
		default:
			serveWhole(w, r, files[name])
		}
		return true
	})
	m.fails(t, "sent 4 bytes after announcing 31, and they were discarded")
	m.mirror(files, true)
	wantFiles(t, m.fetch(t, ""), files)
}

func TestAnUnsupportedArchitectureIsRefusedBeforeItsWeights(t *testing.T) {
	for want, change := range map[string]map[string]string{
		`"mamba" is not supported`: {configName: `{"model_type": "mamba"}`},
		`Dense" is not supported`:  {modulesName: strings.Replace(modules, "models.Normalize", "models.Dense", 1)},
	} {
		files := embedderFiles()
		maps.Copy(files, change)
		m := newMock(t, files)
		m.fails(t, want)
		if len(m.ranges) > 0 {
			t.Errorf("the weights were requested: %q", m.ranges)
		}
	}
	for _, listed := range []string{"mamba", ""} {
		m := newMock(t, map[string]string{q4: ggufFile(t, "mamba")})
		m.arch = listed
		m.fails(t, `"mamba" is not supported`)
		if len(m.ranges) != 1 || m.ranges[0] != "bytes=0-65535" {
			t.Errorf("listed as %q: got the ranges %q, want only the header's", listed, m.ranges)
		}
	}
	m := newMock(t, map[string]string{q4: ggufFile(t, "llama"), "mmproj-F16.gguf": ggufFile(t, "clip")})
	m.arch = "clip"
	wantFile(t, m.fetch(t, ""), ggufFile(t, "llama"))
}

func TestAbandonedPartialFilesGo(t *testing.T) {
	m := newMock(t, map[string]string{q4: weights})
	root := filepath.Join(m.opts.Dir, repo)
	plant(t, root, map[string]string{"old.partial": "old", "recent.partial": "recent"})
	if err := os.Chtimes(filepath.Join(root, "old.partial"), time.Time{}, time.Now().AddDate(0, 0, -8)); err != nil {
		t.Fatal(err)
	}
	m.fetch(t, "")
	if left, _ := filepath.Glob(filepath.Join(root, "*.partial")); len(left) != 1 || filepath.Base(left[0]) != "recent.partial" {
		t.Errorf("%v are left", left)
	}
}
