// Package gguf reads and writes GGUF, the container in which llama.cpp keeps a model's metadata and tensors.
//
// It reads versions 2 and 3 in little-endian byte order and writes version 3. It knows how large each tensor type's
// blocks are, but not what is in them. A model that is split over several files reads as one.
package gguf

import (
	"errors"
	"fmt"
	"slices"

	"github.com/crown/crown/internal/sys/mmap"
)

const (
	magic            = "GGUF"
	version          = 3
	maxDims          = 4
	alignmentKey     = "general.alignment"
	defaultAlignment = 32
)

// A Tensor is a named array of weights.
type Tensor struct {
	Name string
	Type Type
	Dims []int  // innermost first: a matrix is [columns, rows]
	Data []byte // from Open: read-only, and valid until the File is closed
}

// A File is a model's metadata and tensors. One made as a literal is a model held in memory.
type File struct {
	Path    string // of a split model, its first shard's
	Meta    Metadata
	Tensors []Tensor // in the file's order

	paths    []string
	mappings []*mmap.File
}

// Open maps the file at path and checks its header, without reading the tensors' data.
// Metadata, names and dimensions are copies that stay valid after Close. As with any mapping, reading Data that the
// file has since lost crashes the process.
//
// Given any shard of a split model, such as name-00002-of-00003.gguf, it returns the whole model: the tensors of all
// the shards, and the metadata without the keys that describe the split.
func Open(path string) (*File, error) {
	f, err := openOne(path)
	if err != nil || f.Meta.shard().count < 2 {
		return f, err
	}
	_ = f.Close() // it was only read
	return openShards(path, f.Meta.shard())
}

func openOne(path string) (*File, error) {
	mapping, err := mmap.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{Path: path, paths: []string{path}, mappings: []*mmap.File{mapping}}
	if err := mmap.Guard(func() (err error) { f.Meta, f.Tensors, err = parse(mapping.Data); return err }); err != nil {
		_ = mapping.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

// Paths returns the files that the model was read from: one, or a split model's shards in order, or none for a model
// held in memory.
func (f *File) Paths() []string { return slices.Clone(f.paths) }

// Tensor returns the tensor with the given name.
func (f *File) Tensor(name string) (Tensor, bool) {
	for i := range f.Tensors {
		if f.Tensors[i].Name == name {
			return f.Tensors[i], true
		}
	}
	return Tensor{}, false
}

// Close unmaps the file, after which no slice of a tensor's Data may be read. A second call does nothing,
// and neither does closing a File held in memory.
func (f *File) Close() (err error) {
	if f.mappings == nil {
		return nil
	}
	for i := range f.Tensors {
		f.Tensors[i].Data = nil
	}
	for _, m := range f.mappings {
		err = errors.Join(err, m.Close())
	}
	return err
}

// padding returns the bytes from offset to the next multiple of alignment, a power of two.
func padding(offset, alignment int) int { return -offset & (alignment - 1) }
