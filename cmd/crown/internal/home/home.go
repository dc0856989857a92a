// Package home lists and removes what Crown keeps in CROWN_HOME.
//
// That folder may hold a user's own files too, so a file counts as Crown's only if both its place and its name fit.
// Every access goes through an [os.Root], and no link is followed.
package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The kinds of item that are not made again on demand.
const (
	Sidecar = "tuning results"
	Foreign = "not Crown's"
)

// kinds gives the paths of Crown's files. A pattern's first group is the name of the item that the file belongs to.
var kinds = []struct {
	what  string
	paths *regexp.Regexp
}{
	{"download", regexp.MustCompile(`^(hub/[^/]+/[^/]+)/(lock|[0-9a-f]{40}(\.json|/.+)|[0-9a-f]{32}\.partial|` + unfinished + `)$`)},
	{"converted model", regexp.MustCompile(`^(converted/([^/]+-[0-9a-f]{16}\.gguf|` + unfinished + `))$`)},
	{"hashes of converted folders", regexp.MustCompile(`^(converted/hashes)/([0-9a-f]+\.source|` + unfinished + `)$`)},
	{"random model", regexp.MustCompile(`^(random/([^/]+\.gguf|` + unfinished + `))$`)},
	{"prepared weights", regexp.MustCompile(`^(images)/([0-9a-f]+\.(image|source)|` + unfinished + `)$`)},
	{"compiled GPU kernels", regexp.MustCompile(`^(pipelines)/([0-9a-f]+\.vulkan|` + unfinished + `)$`)},
	{"speeds of the CPU and an integrated GPU", regexp.MustCompile(`^(probes)/([0-9a-f]+\.json|` + unfinished + `)$`)},
	{Sidecar, regexp.MustCompile(`^(crown\.tune\.json)$`)},
}

var folders = []string{"hub", "converted", "random", "images", "pipelines", "probes"}

// unfinished matches what a killed process leaves of an atomic write.
const unfinished = `\.tmp-[A-Z2-7]+(\.lock)?`

// An Item is the files that go together, such as those of one download.
type Item struct {
	Name  string `json:"name"` // its path in the home, with slashes
	What  string `json:"what"`
	Bytes int64  `json:"bytes"` // 0 for a foreign folder, which is not entered
	files []string
}

// List returns the items in the order of their names. tuneFile is the sidecar in use, which may lie anywhere.
func List(dir, tuneFile string) ([]Item, error) {
	items := []Item{}
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return items, nil
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	sidecar, _ := os.Stat(tuneFile) // there may be none
	places := map[string]int{}
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		top, _, _ := strings.Cut(name, "/")
		switch {
		case errors.Is(err, fs.ErrNotExist): // another process has just renamed it
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case entry.IsDir() && name != "." && !slices.Contains(folders, top):
			items = append(items, Item{Name: name, What: Foreign})
			return fs.SkipDir
		case entry.IsDir() || name == "crown.tune.json.lock": // a tuner may hold that, so it always stays
			return nil
		}
		item := classify(name)
		if sidecar != nil && os.SameFile(info, sidecar) {
			item = Item{Name: name, What: Sidecar}
		}
		if _, seen := places[item.Name]; !seen {
			places[item.Name], items = len(items), append(items, item)
		}
		own := &items[places[item.Name]]
		own.Bytes, own.files = own.Bytes+info.Size(), append(own.files, name)
		return nil
	})
	slices.SortFunc(items, func(a, b Item) int { return strings.Compare(a.Name, b.Name) })
	return items, err
}

func classify(file string) Item {
	for _, kind := range kinds {
		if match := kind.paths.FindStringSubmatch(file); match != nil {
			return Item{Name: match[1], What: kind.what}
		}
	}
	return Item{Name: file, What: Foreign}
}

// Disposable reports whether Crown makes the item again when it needs it.
func (i Item) Disposable() bool { return i.What != Sidecar && i.What != Foreign }

// Choose returns the items that the names stand for. A folder's name stands for the disposable items in it.
func Choose(items []Item, names []string) ([]Item, error) {
	wanted := map[string]bool{}
	for _, given := range names {
		name, found := strings.TrimSuffix(filepath.ToSlash(given), "/"), false
		for _, item := range items {
			if item.Name == name && item.What == Foreign {
				return nil, fmt.Errorf("%q is not Crown's, so nothing was removed", given)
			}
			if item.Name == name || item.Disposable() && strings.HasPrefix(item.Name, name+"/") {
				wanted[item.Name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("`crown cache list` has no %q, so nothing was removed", given)
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item Item) bool { return !wanted[item.Name] }), nil
}

// Remove deletes the item's files, and the folders in the home that this leaves empty.
func (i Item) Remove(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for _, file := range i.files {
		if err := root.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", dir, err)
		}
		for folder := path.Dir(file); folder != "." && root.Remove(folder) == nil; {
			folder = path.Dir(folder)
		}
	}
	return nil
}
