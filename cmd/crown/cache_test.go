package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/cmd/crown/internal/home"
)

func plant(t *testing.T, dir, name string) string {
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(t, os.WriteFile(path, []byte("1234"), 0o666))
	return path
}

// hubOf sets up a hub on loopback that has a folder's files as one repository.
func hubOf(t *testing.T, repo, dir string) {
	commit, mux := strings.Repeat("c", 40), http.NewServeMux()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var files []map[string]string
	for _, entry := range entries {
		files = append(files, map[string]string{"rfilename": entry.Name()})
	}
	mux.HandleFunc("/api/models/"+repo, func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(map[string]any{"sha": commit, "siblings": files})
	})
	prefix := "/" + repo + "/resolve/" + commit + "/"
	mux.Handle(prefix, http.StripPrefix(prefix, http.FileServer(http.Dir(dir))))
	hub := httptest.NewServer(mux)
	t.Cleanup(hub.Close)
	t.Setenv("HF_ENDPOINT", hub.URL)
}

// tinyHub offers the tiny model as owner/repo.
func tinyHub(t *testing.T) {
	hubOf(t, "owner/repo", filepath.Dir(pulledPath(t, tiny)))
}

func wantCached(t *testing.T, want string) {
	t.Helper()
	var items []home.Item
	must(t, json.Unmarshal([]byte(crown(t, "cache", "list", "--json").stdout), &items))
	var names []string
	for _, item := range items {
		names = append(names, item.Name)
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the home has %q, want %q", got, want)
	}
}

func TestCacheRemovesWhatCrownWrote(t *testing.T) {
	dir := isolate(t)
	tinyHub(t)
	crown(t, "pull", "owner/repo")
	for _, name := range []string{"images/ab.image", "images/cd.source", "images/.tmp-AB27", "pipelines/ef.vulkan", "probes/0a.json", "crown.tune.json"} {
		plant(t, dir, name)
	}
	wantCached(t, "crown.tune.json hub/owner/repo images pipelines probes random/tiny-llama-Q4_0.gguf")
	wantText(t, crown(t, "cache", "list").stdout, "download", "MiB in "+dir)
	wantText(t, crown(t, "cache", "remove", "hub/", "images", "hub/owner/repo").stdout, "removed hub/owner/repo (", "removed images (")
	wantCached(t, "crown.tune.json pipelines probes random/tiny-llama-Q4_0.gguf")
	crown(t, "cache", "remove", "--all")
	wantCached(t, "crown.tune.json")
	crown(t, "cache", "remove", "crown.tune.json")
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("%v is left: %v", left, err)
	}
	t.Setenv("CROWN_HOME", filepath.Join(dir, "absent"))
	wantCached(t, "")
}

func TestCacheSparesEverythingElse(t *testing.T) {
	dir, outside := isolate(t), t.TempDir()
	image, victim := plant(t, dir, "images/ab.image"), plant(t, outside, "a.gguf")
	kept := []string{victim}
	for _, name := range []string{"notes.txt", "work/a.gguf", "images/cat.png", "converted/mine.gguf", "hub/a/b/README.md", "images/cd.source"} {
		kept = append(kept, plant(t, dir, name))
	}
	t.Setenv("CROWN_TUNE_FILE", kept[len(kept)-1])
	must(t, os.Symlink(outside, filepath.Join(dir, "random")))
	must(t, os.Symlink(outside, filepath.Join(dir, "hub", "a", "b", strings.Repeat("c", 40)+".json")))
	up, err := filepath.Rel(dir, victim)
	must(t, err)
	for _, name := range []string{up, victim, dir, "", ".", "..", "/", "images/..", "random", "random/a.gguf", "work", "notes.txt", "imag"} {
		wantFailure(t, 1, "nothing was removed", "cache", "remove", "images", name)
	}
	wantFailure(t, 2, "either --all or names", "cache", "remove")
	wantFailure(t, 2, "either --all or names", "cache", "remove", "--all", "images")
	readFile(t, image)
	crown(t, "cache", "remove", "images")
	crown(t, "cache", "remove", "--all")
	for _, path := range kept {
		readFile(t, path)
	}
	wantCached(t, "converted/mine.gguf hub/a/b/README.md images/cat.png images/cd.source notes.txt random work")
}
