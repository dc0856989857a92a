// Package safetensors maps the weights of a Hugging Face model folder, held in one file or in indexed shards.
package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/internal/sys/textfile"
	"github.com/crown/crown/runtime/internal/weights/quantize"
	"github.com/crown/crown/runtime/internal/weights/sniff"
)

const (
	singleName = "model.safetensors"
	indexName  = "model.safetensors.index.json"
)

// A Tensor is a row-major array in a mapped file. It may have any type, because checkpoints carry masks and other
// buffers that nobody reads, but only one that passes CheckFloat can be decoded.
type Tensor struct {
	Name  string
	DType string // as the file spells it: "BF16"
	Shape []int  // outermost first: a matrix is [rows, columns]
	Data  []byte // read-only, and valid until the Folder is closed
}

// CheckFloat returns an error unless the tensor is F32, F16 or BF16.
func (t Tensor) CheckFloat() error {
	if quantize.FloatDecoders[t.DType] == nil {
		return fmt.Errorf("tensor %q has type %q, but only F32, F16 and BF16 are supported: use the unquantized model", t.Name, t.DType)
	}
	return nil
}

// Decode fills dst with the elements from index start on. The tensor must pass CheckFloat and hold that range.
func (t Tensor) Decode(dst []float32, start int) {
	quantize.FloatDecoders[t.DType](dst, t.span(start, len(dst)))
}

// Release drops the resident pages of n elements from index start on. They are read again on demand.
func (t Tensor) Release(start, n int) { mmap.Release(t.span(start, n)) }

func (t Tensor) span(start, n int) []byte {
	size := elementBytes[t.DType]
	return t.Data[start*size : (start+n)*size]
}

// A Folder is a model's tensors, from all of its files.
type Folder struct {
	Tensors map[string]Tensor
	files   []*mmap.File
	paths   []string
}

// Files returns the sorted paths of the files that hold the folder's tensors.
func Files(dir string) ([]string, error) {
	paths, _, err := locate(dir)
	return paths, err
}

// Open maps the folder's files and checks their headers, without reading the tensors' data.
func Open(dir string) (*Folder, error) {
	paths, index, err := locate(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{Tensors: map[string]Tensor{}}
	for _, path := range paths {
		if err := f.add(path); err != nil {
			return nil, errors.Join(err, f.Close())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(index)) {
		if _, ok := f.Tensors[name]; !ok {
			err := fmt.Errorf("%s: lacks tensor %q, which %s puts there: download the folder again",
				filepath.Join(dir, index[name]), name, indexName)
			return nil, errors.Join(err, f.Close())
		}
	}
	return f, nil
}

// CheckFile checks one file's header, and that the file is as long as that says.
func CheckFile(path string) error {
	f := &Folder{Tensors: map[string]Tensor{}}
	return errors.Join(f.add(path), f.Close())
}

func (f *Folder) add(path string) error {
	file, err := mmap.Open(path)
	if err != nil {
		return err
	}
	f.files, f.paths = append(f.files, file), append(f.paths, path)
	var tensors []Tensor
	if err := mmap.Guard(func() (err error) { tensors, err = parse(file.Data); return err }); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	for _, t := range tensors {
		if _, ok := f.Tensors[t.Name]; ok {
			return fmt.Errorf("%s: tensor %q is also in an earlier shard: the shards are from different saves", path, t.Name)
		}
		f.Tensors[t.Name] = t
	}
	return nil
}

// Reading calls read, and fails if one of the files shrinks meanwhile. See [mmap.Reading].
func (f *Folder) Reading(read func() error) error { return mmap.Reading(f.paths, read) }

// Close unmaps the files, after which no tensor may be read.
func (f *Folder) Close() error {
	var errs []error
	for _, file := range f.files {
		errs = append(errs, file.Close())
	}
	return errors.Join(errs...)
}

// locate returns the weight files and, for a sharded model, the file name that the index gives for each tensor.
func locate(dir string) (paths []string, index map[string]string, err error) {
	single := filepath.Join(dir, singleName)
	if _, err := os.Stat(single); !errors.Is(err, fs.ErrNotExist) {
		return []string{single}, nil, err
	}
	indexPath := filepath.Join(dir, indexName)
	index, err = ReadIndex(indexPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, noWeights(dir)
	} else if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(index))) {
		if !filepath.IsLocal(name) {
			return nil, nil, fmt.Errorf("%s: names the shard %q, which is outside the folder", indexPath, name)
		}
		path := filepath.Join(dir, name)
		// Later errors print the path as it is, so it must not be able to break their line.
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, nil, fmt.Errorf("%s: the shard %q is missing: the download is incomplete", dir, name)
		}
		paths = append(paths, path)
	}
	return paths, index, nil
}

// ReadIndex returns the name of the shard that holds each tensor.
func ReadIndex(path string) (map[string]string, error) {
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	if err := sniff.Check([]byte(text)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := json.Unmarshal([]byte(text), &index); err != nil {
		return nil, fmt.Errorf("%s: not a valid index (%w): download it again", path, err)
	}
	if len(index.WeightMap) == 0 {
		return nil, fmt.Errorf("%s: its weight_map lists no tensors: download it again", path)
	}
	return index.WeightMap, nil
}

// noWeights explains a folder that has neither the single file nor the index.
func noWeights(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	hint := "download the model's weights into it"
	for _, e := range entries {
		switch name := e.Name(); {
		case strings.HasSuffix(name, ".safetensors") && strings.Contains(name, "-of-"):
			return fmt.Errorf("%s: has the shard %q but no %s: the download is incomplete", dir, name, indexName)
		case strings.HasPrefix(name, "pytorch_model"):
			hint = "PyTorch checkpoints are not supported, so save the model as safetensors"
		}
	}
	return fmt.Errorf("%s: has no %s or %s: %s", dir, singleName, indexName, hint)
}
