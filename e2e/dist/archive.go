package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"path"
	"testing/fstest"
	"time"
)

// stamp is every file's time, so that an archive does not depend on when it was made. Zip has none before 1980.
var stamp = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// pack returns an archive with the files in one folder, and its name.
func pack(folder string, files map[string][]byte, asZip bool) (name string, archive []byte, err error) {
	tree := fstest.MapFS{}
	for name, data := range files {
		file := &fstest.MapFile{Data: data, Mode: 0o644, ModTime: stamp}
		if name == "crown" || name == "crown.exe" {
			file.Mode = 0o755
		}
		name = path.Join(folder, name)
		tree[name] = file
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) { // which would otherwise be read-only
			tree[dir] = &fstest.MapFile{Mode: fs.ModeDir | 0o755, ModTime: stamp}
		}
	}
	var out bytes.Buffer
	if asZip {
		w := zip.NewWriter(&out)
		err = errors.Join(w.AddFS(tree), w.Close())
		return folder + ".zip", out.Bytes(), err
	}
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	err = errors.Join(w.AddFS(tree), w.Close(), compressed.Close())
	return folder + ".tar.gz", out.Bytes(), err
}
