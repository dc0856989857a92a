// Kernelgen writes the kernels_gen package: the source of every CPU variant, one registry of them, the kernels' typed
// calls, and in the folder gpu the code of the GPUs' main variants.
//
// Usage:
//
//	kernelgen DIR
package main

//go:generate go run . ../../kernels_gen

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: kernelgen DIR")
		os.Exit(2)
	}
	if err := run(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "kernelgen:", err)
		os.Exit(1)
	}
}

func run(dir string) error {
	if err := catalogue.CheckDefaults(); err != nil {
		return err
	}
	files, err := catalogue.Package("kernelsgen", catalogue.Entries(quant.All()))
	if err != nil {
		return err
	}
	files["calls.go"], err = catalogue.Calls("kernelsgen")
	if err != nil {
		return err
	}
	if err := emit.Write(dir, files); err != nil {
		return err
	}
	return writeShaders(filepath.Join(dir, "gpu"))
}

// shownFormat is that of most files that people run.
const shownFormat = "Q4_K"

// writeShaders makes a change to the base of a GPU's space show in a diff: in its code if it is a default for the shown format and
// a plain cache, and otherwise in its hash. Nothing loads these files, since a device emits its own variants for its own features.
func writeShaders(dir string) error {
	files := map[string][]byte{"hashes.txt": []byte(emit.Header)}
	for _, language := range []gpu.Language{gpu.SPIRV, gpu.PTX, gpu.MSL} {
		target, shown := gpu.Usual(language), map[string]bool{}
		format, _ := quant.Lookup(shownFormat)
		for _, e := range target.Entries(format) {
			shown[e.Name()] = (e.Races == 0 || e.Default != 0) && e.Kernel.Codec == kernels.F16 && e.Kernel.Signature != "MatMulGrouped"
		}
		for _, e := range target.Entries() {
			shader, err := e.Emit(target, nil)
			if err != nil {
				return err
			}
			if name := e.Name() + language.Extension(); shown[e.Name()] {
				files[name] = shader.Code
			} else {
				files["hashes.txt"] = fmt.Appendf(files["hashes.txt"], "%s %s\n", shader.Hash, name)
			}
		}
	}
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o777)); err != nil {
		return err
	}
	for name, data := range files {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o666); err != nil {
			return err
		}
	}
	return nil
}
