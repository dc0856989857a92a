package catalogue

import (
	"errors"
	"runtime"
	"sync"

	"github.com/crown/crown/internal/compiler/emit"
)

// EmitAll emits the entries on all cores.
func EmitAll(entries []Entry) ([]emit.Source, error) {
	sources, errs := make([]emit.Source, len(entries)), make([]error, len(entries))
	var group sync.WaitGroup
	workers := runtime.GOMAXPROCS(0) // read once, as it follows a container's quota
	for first := range workers {
		group.Go(func() {
			for i := first; i < len(entries); i += workers {
				sources[i], errs[i] = entries[i].Emit(nil)
			}
		})
	}
	group.Wait()
	return sources, errors.Join(errs...)
}

// Package returns, by name, the files of a Go package that holds the entries and a registry of them.
func Package(pkg string, entries []Entry) (map[string][]byte, error) {
	sources, err := EmitAll(entries)
	if err != nil {
		return nil, err
	}
	members := make([]emit.Member, len(entries))
	for i, e := range entries {
		members[i] = emit.Member{ISA: e.ISA, Stem: e.Kernel.Name, Code: sources[i].Code, Row: e.Row(sources[i])}
		if e.Kernel.Signature == "MatMul" {
			members[i].Stem = e.Description()
		}
	}
	return emit.Package(pkg, members)
}
