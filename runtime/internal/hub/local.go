package hub

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// listingSuffix follows a commit in the name of the file that holds its [listing].
const listingSuffix = ".json"

// complete reports whether dir has all of a model's files.
func (m model) complete(dir string) bool {
	return nil == m.each(dir, func(name string) error {
		if !isFile(filepath.Join(dir, filepath.FromSlash(name))) {
			return fs.ErrNotExist
		}
		return nil
	})
}

// findDownloaded looks for the model among the commits that earlier pulls left in root.
func findDownloaded(root, quant string) (string, bool) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if !commitName.MatchString(entry.Name()) {
			continue
		}
		dir := filepath.Join(root, entry.Name())
		var l listing
		if listed, err := os.ReadFile(dir + listingSuffix); err != nil || json.Unmarshal(listed, &l) != nil {
			continue
		}
		if m, err := l.choose(quant); err == nil && m.complete(dir) {
			return m.path(dir), true
		}
	}
	return "", false
}

// cachedRepo returns a repository's folder in the cache of Hugging Face's tools. In it, refs/main names a commit, and
// snapshots/commit has those of the commit's files that were asked for, usually as links.
func cachedRepo(cache, repo string) string {
	return filepath.Join(cache, "models--"+strings.ReplaceAll(repo, "/", "--"))
}

// findInHubCache looks for the model in the snapshot of the main branch.
func findInHubCache(cache, repo, quant string) (string, bool) {
	if cache == "" {
		return "", false
	}
	ref, err := os.ReadFile(filepath.Join(cachedRepo(cache, repo), "refs", "main"))
	commit := strings.TrimSpace(string(ref))
	if err != nil || !commitName.MatchString(commit) {
		return "", false
	}
	dir := filepath.Join(cachedRepo(cache, repo), "snapshots", commit)
	var names []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, _ error) error {
		names = append(names, name)
		return nil
	})
	m, err := choose(names, quant)
	if err != nil || !m.complete(dir) {
		return "", false
	}
	// A snapshot is only a part of the repository: its one GGUF file need not be the default, and weights may have
	// been fetched without their tokenizer.
	_, named := chooseGGUF(m.files, quant)
	hasTokenizer := slices.Contains(names, "tokenizer.json") && slices.Contains(names, "tokenizer_config.json")
	return m.path(dir), m.folder && hasTokenizer || !m.folder && named
}

// linkFromHubCache shares one file of an incomplete snapshot, if the file system allows it.
func linkFromHubCache(cache, repo, commit, name, path string) bool {
	if cache == "" {
		return false
	}
	blob, err := filepath.EvalSymlinks(filepath.Join(cachedRepo(cache, repo), "snapshots", commit, filepath.FromSlash(name)))
	return err == nil && os.Link(blob, path) == nil
}
