package override

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/dispatch"
	kernelsgen "github.com/crown/crown/kernels_gen"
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

// Dump is a variant's file. Assembly starts with the legend of its arguments.
func Dump(isa emit.ISA, src emit.Source) string {
	return strings.TrimPrefix(src.Legend+"\n", "\n") + isa.Preamble("kernels") + "\n" + src.Code
}

// dumpHead is what a dump has before the code that the variant's hash covers.
var dumpHead = regexp.MustCompile(`^((//.*)?\n)*#include "textflag.h"\n\n`)

// hashOfDump is the variant's hash if the assembly is unedited. Going by that spares the runtime the CPU's generators.
func hashOfDump(text []byte) string { return hash(text[len(dumpHead.Find(text)):]) }

// Linked returns the binary's own variant of a name.
func Linked(name string) (abi.Variant, bool) {
	all := kernelsgen.Variants()
	i := slices.IndexFunc(all, func(v abi.Variant) bool { return v.Name == name })
	return all[max(i, 0)], i >= 0
}

// offer makes the variant of a file a candidate for each of the tunables whose space has it, and takes the file if there
// is such a tunable. It is the generated code that is checked.
func (s *Set) offer(f File, tunables []*dispatch.Tunable) error {
	for _, t := range tunables {
		if t.Table.Compiles() {
			continue
		}
		v, _, err := t.Variant(f.Variant)
		if errors.Is(err, dispatch.ErrNoVariant) {
			continue
		}
		if err == nil && s.Taken(asm, f.Variant) == nil {
			err = t.Table.Check(v)
		}
		if err == nil {
			err = s.Replace(context.Background(), []*abi.Variant{v}) // the assembler takes milliseconds
		}
		if err != nil {
			return Error{err}
		}
	}
	return nil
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
	return &Taken{File: f, Edited: hashOfDump(text) != generatedHash, Code: code, run: run}, nil
}
