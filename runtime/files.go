package runtime

import (
	"context"
	"io"
	"strings"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/convert"
)

// Files returns the paths of all that a model is read from: each shard of its GGUF file, and the files that this was
// converted from. A random model has none. It takes what [Pull] takes, and pulls the model first.
func Files(ctx context.Context, name string, log io.Writer) ([]string, error) {
	if name = orDefault(name); strings.HasPrefix(name, randomPrefix) {
		return nil, nil
	}
	s, err := locate(ctx, name, "", log)
	if err != nil {
		return nil, err
	}
	path, err := s.file(ctx, log)
	if err != nil {
		return nil, err
	}
	return s.files(path)
}

// files returns the source's files if it is a folder, and the shards of the GGUF file at path unless that is empty.
func (s source) files(path string) (paths []string, err error) {
	if s.folder {
		if paths, err = convert.Sources(s.path); err != nil {
			return nil, err
		}
	}
	if path == "" {
		return paths, nil
	}
	f, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	paths = append(paths, f.Paths()...)
	return paths, f.Close()
}
