package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"time"
)

// stamp is every file's time, so that an archive does not depend on when it was made. Zip has none before 1980.
var stamp = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// pack returns an archive with the files in one folder, and its name.
func pack(folder string, files map[string][]byte, asZip bool) (name string, archive []byte, err error) {
	var out bytes.Buffer
	if asZip {
		w := zip.NewWriter(&out)
		err = writeAll(files, func(name string, mode fs.FileMode) (io.Writer, error) {
			header := &zip.FileHeader{Name: folder + "/" + name, Method: zip.Deflate, Modified: stamp}
			header.SetMode(mode)
			return w.CreateHeader(header)
		})
		err = errors.Join(err, w.Close())
		return folder + ".zip", out.Bytes(), err
	}
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	err = writeAll(files, func(name string, mode fs.FileMode) (io.Writer, error) {
		return w, w.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: int64(mode), Size: int64(len(files[name])), ModTime: stamp})
	})
	err = errors.Join(err, w.Close(), compressed.Close())
	return folder + ".tar.gz", out.Bytes(), err
}

func writeAll(files map[string][]byte, create func(name string, mode fs.FileMode) (io.Writer, error)) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		mode := fs.FileMode(0o644)
		if name == "crown" || name == "crown.exe" {
			mode = 0o755
		}
		w, err := create(name, mode)
		if err != nil {
			return err
		}
		if _, err := w.Write(files[name]); err != nil {
			return err
		}
	}
	return nil
}
