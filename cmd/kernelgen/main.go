// Kernelgen writes the kernels_gen package: the source of every variant in the catalogue, and one registry of them.
//
// Usage:
//
//	kernelgen DIR
package main

//go:generate go run . ../../kernels_gen

import (
	"fmt"
	"os"
	"strings"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/emit"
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
	files, err := catalogue.Package("kernelsgen", catalogue.Entries(quant.All()))
	if err != nil {
		return err
	}
	if err := addShaders(files); err != nil {
		return err
	}
	return emit.Write(dir, files)
}

// addShaders lists the GPU's variants, so that a change to one shows in a diff. A device emits its own when it needs
// them, so these are only the lane programs, with the hash of their code in each language.
func addShaders(files map[string][]byte) error {
	for _, e := range gpu.Entries() {
		shader, err := e.Emit(gpu.Baseline(), nil)
		if err != nil {
			return err
		}
		text := fmt.Appendf(nil, "%s// SPIR-V %s\n", emit.Header, shader.Hash)
		for _, language := range []gpu.Language{gpu.PTX, gpu.MSL} {
			other, err := e.Emit(gpu.Usual(language), nil)
			if err != nil {
				return err
			}
			text = fmt.Appendf(text, "// %s %s\n", strings.ToUpper(string(language)), other.Hash)
		}
		files["gpu_"+e.Name()+".ir"] = fmt.Append(text, shader.Program)
	}
	return nil
}
