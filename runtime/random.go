package runtime

import (
	"cmp"
	"io"
	"path/filepath"
	"strings"

	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/mix"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

// A random model has seeded weights in a published model's shapes, and times as the trained one does.
const (
	randomPrefix = "random:"
	randomSeed   = 1
)

func parseRandom(name string) (synth.Shape, string, error) {
	shapeName, quant, _ := strings.Cut(strings.TrimPrefix(name, randomPrefix), ":")
	shape, err := synth.Lookup(shapeName)
	if err != nil {
		return shape, "", err
	}
	types, err := mix.Parse(cmp.Or(quant, defaultType))
	return shape, types.String(), err
}

// writeRandom keeps a random model as a file, for another program to read.
func writeRandom(name string) (string, error) {
	shape, types, err := parseRandom(name)
	if err != nil {
		return "", err
	}
	home, err := settings.Home.Value()
	if err != nil {
		return "", err
	}
	path := filepath.Join(home, "random", shape.Name+"-"+types+".gguf")
	if f, err := gguf.Open(path); err == nil {
		return path, f.Close()
	}
	return path, atomicfile.Write(path, func(w io.Writer) error { return synth.Write(w, shape, types, randomSeed) })
}
