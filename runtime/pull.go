package runtime

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/crown/crown/internal/atomicfile"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/convert"
	"github.com/crown/crown/runtime/internal/hub"
	"github.com/crown/crown/runtime/internal/mix"
	"github.com/crown/crown/runtime/internal/quantize/recode"
	"github.com/crown/crown/runtime/internal/synth"
)

// DefaultModel is the model that an empty name stands for. A later release may choose a better one.
const DefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

const (
	defaultType  = "Q8_0"
	randomPrefix = "random:"
	randomSeed   = 1
)

// Pull returns the path of a model's GGUF file, after downloading and converting what it must. Progress goes to log,
// which may be nil. The name is one of
//
//	path/to/file.gguf       or any shard of a split model
//	path/to/folder[:TYPE]   safetensors, converted once, to Q8_0 (BERT to F16) unless TYPE says otherwise
//	owner/repo[:TYPE]       on the Hugging Face hub: the GGUF file with TYPE in its name, or else safetensors
//	random:SHAPE[:TYPE]     seeded random weights in a published model's shapes, such as random:llama-3.2-1b:Q4_K_M
//	random:tiny-ARCH[:TYPE] the same in a few narrow layers, for tests, such as random:tiny-qwen3
func Pull(ctx context.Context, name string, log io.Writer) (path string, err error) {
	name = orDefault(name)
	if strings.HasPrefix(name, randomPrefix) {
		return writeRandom(name)
	}
	s, err := locate(ctx, name, "", log)
	if err != nil {
		return "", err
	}
	return s.file(ctx, log)
}

// A source is a model on this machine.
type source struct {
	path   string
	folder bool   // of safetensors; otherwise a GGUF file
	quant  string // what followed the name's colon
}

// locate finds a model that is not random. If the name has no type, usual is the one to look for on the hub.
func locate(ctx context.Context, name, usual string, log io.Writer) (source, error) {
	s := source{path: name}
	info, err := os.Stat(s.path)
	if i := strings.LastIndexByte(name, ':'); err != nil && i > len(filepath.VolumeName(name)) {
		s.path, s.quant = name[:i], name[i+1:]
		info, err = os.Stat(s.path)
	}
	switch {
	case err == nil && !info.IsDir() && s.quant != "":
		return s, fmt.Errorf("%s is a file, whose types are fixed: leave out :%s", s.path, s.quant)
	case err != nil && (!hub.IsRepo(s.path) || strings.EqualFold(filepath.Ext(s.path), ".gguf")):
		return s, fmt.Errorf("%w; a model is a GGUF file, a safetensors folder or a hub name (owner/repo)", err)
	case err != nil:
		if s.path, err = download(ctx, s.path, cmp.Or(s.quant, usual), log); err != nil {
			return s, err
		}
		if info, err = os.Stat(s.path); err != nil {
			return s, err
		}
	}
	s.folder = info.IsDir()
	return s, nil
}

// file returns the path of the source as GGUF.
func (s source) file(ctx context.Context, log io.Writer) (string, error) {
	if !s.folder {
		return s.path, nil
	}
	usual := defaultType
	if convert.IsBERT(s.path) { // in Q8_0, MiniLM's cosine with the reference falls to 0.998
		usual = "F16"
	}
	types, err := mix.ParseEncodable(cmp.Or(s.quant, usual))
	if err != nil {
		return "", err
	}
	home, err := settings.Home.Value()
	if err != nil {
		return "", err
	}
	return convert.Cached(ctx, s.path, types, filepath.Join(home, "converted"), log)
}

// QuantizeOptions says how to run [Quantize].
type QuantizeOptions struct {
	// AllowRequantize accepts weights that are quantized already, whose errors then add to the new ones.
	AllowRequantize bool

	Log io.Writer // gets progress and warnings; nil for none
}

// Quantize writes a model to the GGUF file at out, with the tensor types that llama-quantize chooses for quant, such as
// "Q4_K_M". It uses every core and little memory, and the bytes are the same on any machine. The file appears only once
// it is whole, and may not be one of the model's own.
//
// See [Pull] for what name may be. Here a name with no TYPE means the model's unquantized weights.
func Quantize(ctx context.Context, name, out, quant string, options QuantizeOptions) error {
	types, err := mix.ParseEncodable(quant)
	if err != nil {
		return err
	}
	var s source
	if name = orDefault(name); strings.HasPrefix(name, randomPrefix) {
		shape, own, _ := strings.Cut(strings.TrimPrefix(name, randomPrefix), ":")
		s.path, err = writeRandom(randomPrefix + shape + ":" + cmp.Or(own, "F16"))
	} else {
		s, err = locate(ctx, name, hub.Unquantized, options.Log)
	}
	if err != nil {
		return err
	}
	job := recode.Job{Mix: types, Out: out, AllowRequantize: options.AllowRequantize, Log: cmp.Or(options.Log, io.Discard)}
	if s.folder {
		if err := job.SpareFolder(s.path); err != nil {
			return err
		}
		if s.quant == "" {
			return job.Folder(ctx, s.path)
		}
	}
	path, err := s.file(ctx, options.Log)
	if err != nil {
		return err
	}
	return job.File(ctx, path)
}

func orDefault(name string) string {
	fromEnv, _ := settings.Model.Value() // any text is a path
	return cmp.Or(name, fromEnv, DefaultModel)
}

func download(ctx context.Context, repo, quant string, log io.Writer) (string, error) {
	options, err := hub.DefaultOptions()
	if err != nil {
		return "", err
	}
	options.Progress = log
	return hub.Fetch(ctx, repo, quant, options)
}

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

// openFile makes a random model in memory, so that a benchmark leaves nothing behind, unless it is to be streamed.
func openFile(ctx context.Context, name string, o Options) (*gguf.File, error) {
	if name = orDefault(name); strings.HasPrefix(name, randomPrefix) && o.MoEStream != "on" {
		shape, types, err := parseRandom(name)
		if err != nil {
			return nil, err
		}
		return synth.Build(shape, types, randomSeed)
	}
	path, err := Pull(ctx, name, o.Log)
	if err != nil {
		return nil, err
	}
	return gguf.Open(path)
}
