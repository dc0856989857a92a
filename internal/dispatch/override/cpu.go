package override

import (
	"bytes"
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/native"
)

// Replace makes each variant that has a file run it. It assembles them on all cores. A variant keeps its name and hash,
// so that crowns still match.
func (s *Set) Replace(ctx context.Context, variants []*abi.Variant) error {
	loaded, errs := make([]*Taken, len(variants)), make([]error, len(variants))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, v := range variants {
		files := s.filesOf(key{asm, v.Name})
		loaded[i] = s.Taken(asm, v.Name)
		if loaded[i] == nil && len(files) > 0 {
			group.Go(func() error {
				loaded[i], errs[i] = s.load(ctx, files[0], v.Hash)
				return errs[i]
			})
		}
	}
	if group.Wait() != nil {
		return cmp.Or(ctx.Err(), cmp.Or(errs...)) // the first in order, not in time
	}
	for i, t := range loaded {
		if t != nil {
			variants[i].Run = s.take(t).run
		}
	}
	return nil
}

// isDumpOf reports whether assembly is unedited. Going by the variant's hash spares the runtime the CPU's generators.
func isDumpOf(text []byte, generatedHash string) bool {
	const preamble = "#include \"textflag.h\"\n\n" // which the hash does not cover
	return hash(bytes.TrimPrefix(text, []byte(preamble))) == generatedHash
}

func (s *Set) load(ctx context.Context, f File, generatedHash string) (*Taken, error) {
	text, err := f.read()
	if err != nil {
		return nil, err
	}
	code, err := s.toolchain.assemble(ctx, f.Path, text)
	if err != nil {
		return nil, err
	}
	run, err := native.Load(code)
	if err != nil {
		return nil, Errorf("%s: %w", f.Path, err)
	}
	return &Taken{File: f, Edited: !isDumpOf(text, generatedHash), Code: code, run: run}, nil
}
