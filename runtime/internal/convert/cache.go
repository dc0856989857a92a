package convert

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/crown/crown/internal/atomicfile"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/mix"
	"github.com/crown/crown/runtime/internal/safetensors"
)

// version is part of every cached file's key. Raise it with any change to the bytes that Folder writes.
const version = 2

// Cached returns the path of the folder's conversion under cacheDir, and makes it first if it is absent, damaged
// or older than a change to the folder. A new conversion replaces the earlier ones of that folder and mix, and is
// announced on log, which may be nil.
func Cached(ctx context.Context, dir string, m mix.Mix, cacheDir string, log io.Writer) (ggufPath string, err error) {
	if _, err := readConfig(dir); err != nil {
		return "", err
	}
	key, err := identity(dir)
	if err != nil {
		return "", err
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	where := sha256.Sum256([]byte(abs))
	family := fmt.Sprintf("%.64s-%v-%x-", notInKey.ReplaceAllString(modelName(dir), "-"), m, where[:6])
	name := family + key + ".gguf"
	path := filepath.Join(cacheDir, name)
	if f, err := gguf.Open(path); err == nil {
		return path, f.Close()
	}

	if log != nil {
		_, _ = fmt.Fprintf(log, "converting %s to %v, once\n", modelName(dir), m)
	}
	err = atomicfile.Write(path, func(w io.Writer) error {
		if err := Folder(ctx, dir, m, w); err != nil {
			return err
		}
		if after, err := identity(dir); err != nil || after != key {
			return fmt.Errorf("%s: changed while it was being converted: try again when it is complete", dir)
		}
		return nil
	})
	if err != nil {
		return "", err
	}

	// An outdated file that cannot be removed only takes up room.
	entries, _ := os.ReadDir(cacheDir)
	for _, e := range entries {
		if old := e.Name(); old != name && strings.HasPrefix(old, family) && strings.HasSuffix(old, ".gguf") {
			_ = os.Remove(filepath.Join(cacheDir, old))
		}
	}
	return path, nil
}

// identity hashes each source's name, size, time and last bytes. Those bytes tell apart two fine-tunes of one model,
// or two small files, on file systems that give every file the same time.
func identity(dir string) (string, error) {
	paths, err := safetensors.Files(dir)
	if err != nil {
		return "", err
	}
	pooling, err := poolingFile(dir)
	if err != nil {
		return "", err
	}
	for _, name := range append([]string{pooling}, sideFiles...) {
		if name != "" && exists(dir, name) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	h := sha256.New()
	h.Write(fmt.Appendln(nil, version))
	for _, path := range paths {
		if err := fingerprint(h, path); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:8]), nil
}

func fingerprint(w io.Writer, path string) (err error) {
	const sample = 1 << 16
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, "%q %d %d\n", info.Name(), info.Size(), info.ModTime().UnixNano()); err != nil {
		return err
	}
	_, err = io.Copy(w, io.NewSectionReader(f, max(0, info.Size()-sample), sample))
	return err
}
