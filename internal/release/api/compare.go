package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"maps"
	"slices"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/txtar"
)

// A snapshot imports the module's packages from an archive of declarations, and all others as they are compiled.
type snapshot struct {
	*module
	sources map[string][]byte
	checked map[string]*types.Package
}

// Import implements [types.Importer].
func (s snapshot) Import(path string) (*types.Package, error) {
	if !s.owns(path) {
		return s.compiled.Import(path)
	}
	if p := s.checked[path]; p != nil {
		return p, nil
	}
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, path, string(s.sources[path]), parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	s.checked[path], err = (&types.Config{Importer: s, IgnoreFuncBodies: true}).Check(path, positions, []*ast.File{file}, nil)
	return s.checked[path], err
}

func (m *module) parse(archive []byte) (map[string]*types.Package, error) {
	s := snapshot{m, map[string][]byte{}, map[string]*types.Package{}}
	for _, f := range txtar.Parse(archive).Files {
		s.sources[f.Name] = f.Data
	}
	if len(s.sources) == 0 {
		return nil, errors.New("the baseline has no package")
	}
	for path := range s.sources {
		if _, err := s.Import(path); err != nil {
			return nil, err
		}
	}
	return s.checked, nil
}

// breaks returns the incompatible changes between two archives of declarations.
func (m *module) breaks(released, present []byte) (found []string, err error) {
	before, err := m.parse(released)
	if err != nil {
		return nil, err
	}
	after, err := m.parse(present)
	if err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(before)) {
		if after[path] == nil {
			found = append(found, path+": removed")
			continue
		}
		for _, change := range apidiff.Changes(before[path], after[path]).Changes {
			if !change.Compatible {
				found = append(found, fmt.Sprintf("%s: %s", path, change.Message))
			}
		}
	}
	return found, nil
}
