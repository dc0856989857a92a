// Api fails if the module's exported Go API has broken since the last release. With -write, it takes the present API as released.
//
// A clone may have no tags, and export data changes with Go's version, so the release is kept as Go declarations with no
// bodies. The present API is put in the same form, and apidiff compares the two.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
)

const baseline = "internal/release/baseline/api.txt"

func main() {
	write := flag.Bool("write", false, "rewrite "+baseline)
	flag.Parse()
	if err := run(*write); err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

func run(write bool) error {
	m, err := load(".")
	if err != nil {
		return err
	}
	present, err := m.declarations()
	if err != nil {
		return err
	}
	if write {
		if err := os.WriteFile(baseline, present, 0o666); err != nil {
			return err
		}
	}
	released, err := os.ReadFile(baseline)
	if err != nil {
		return err
	}
	found, err := m.breaks(released, present)
	if len(found) > 0 {
		return fmt.Errorf("these break the last release; undo them, or accept them with `make baseline`:\n  %s", strings.Join(found, "\n  "))
	}
	return err
}

// A module is the compiled packages of a checkout.
type module struct {
	path     string
	public   []*types.Package
	compiled types.Importer
}

type listed struct {
	ImportPath, Name, Export string
	DepOnly                  bool
	Module                   struct{ Path string }
}

// list names one platform, so that the baseline is the same from any machine.
func list(dir, pattern string) (all []listed, err error) {
	cmd := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Name,Export,DepOnly,Module", pattern)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	cmd.Env = append(cmd.Environ(), "GOOS=linux", "GOARCH=amd64")
	out, err := cmd.Output()
	for d := json.NewDecoder(bytes.NewReader(out)); err == nil && d.More(); {
		all = append(all, listed{})
		err = d.Decode(&all[len(all)-1])
	}
	return all, err
}

// load uses the standard importer, which always reads what its own compiler writes.
func load(dir string) (*module, error) {
	all, err := list(dir, "./...")
	if err != nil {
		return nil, err
	}
	exports := map[string]string{}
	for _, p := range all {
		exports[p.ImportPath] = p.Export
	}
	m := &module{compiled: importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" { // only the release imports it
			more, err := list(dir, path)
			if err != nil {
				return nil, err
			}
			exports[path] = more[len(more)-1].Export
		}
		return os.Open(exports[path])
	})}
	for _, p := range all {
		if p.DepOnly || p.Name == "main" || p.Export == "" || isInternal(p.ImportPath) {
			continue
		}
		compiled, err := m.compiled.Import(p.ImportPath)
		if err != nil {
			return nil, err
		}
		m.path, m.public = p.Module.Path, append(m.public, compiled)
	}
	if m.public == nil {
		return nil, errors.New("there is no public package here: run this in the module's top folder")
	}
	return m, nil
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

func (m *module) owns(path string) bool { return strings.HasPrefix(path+"/", m.path+"/") }
