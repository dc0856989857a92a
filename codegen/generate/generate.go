// Package generate writes a Go package that holds variants of your own kernels: portable Go, and assembly for each
// instruction set of amd64 and arm64. Call it from a small program under `go generate`, and give what it wrote to
// [github.com/crown/crown/tune.Variants], which finds the fastest.
package generate

import (
	"errors"
	"fmt"
	"go/token"
	"regexp"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
)

// Kernel is a description, with the schedules that are worth a race.
type Kernel struct {
	// Name is a letter, then letters, digits and underscores. It starts the names of the kernel's variants and files.
	Name string
	// Describe says what the kernel computes, as for [ir.Build].
	Describe func(*ir.Builder)
	// Schedules lists the candidates for a target whose registers have this many lanes: 1 for portable Go, 4 for arm64,
	// 8 for AVX2 and 16 for AVX-512. Put the likeliest first, since a race keeps it unless another is clearly faster.
	Schedules func(lanes int) []codegen.Schedule
}

// Package writes the package named pkg into dir. That package exports one function,
//
//	func Variants() []abi.Variant
//
// which has a variant for each kernel, instruction set and schedule. An instruction set that adds only a product of
// bytes gets just the variants that use it.
//
// Show the notes to the user. There is a line for each variant that overflows the registers, and for each that is left
// out because its target cannot run the schedule. It is an error if that leaves a kernel without portable Go.
//
// Package removes the generated files that dir had before, and touches no others. If a kernel is at fault it writes nothing.
func Package(dir, pkg string, kernels ...Kernel) (notes []string, err error) {
	if !token.IsIdentifier(pkg) || pkg == "_" {
		return nil, fmt.Errorf("%q is not a name for a Go package", pkg)
	}
	if len(kernels) == 0 {
		return nil, errors.New("there are no kernels to generate")
	}
	g, taken := &generator{recipes: map[string]string{}}, map[string]bool{}
	for _, k := range kernels {
		switch {
		case !identifier.MatchString(k.Name):
			return nil, fmt.Errorf("kernel %q: a name is a letter, then letters, digits and underscores", k.Name)
		case taken[strings.ToLower(k.Name)]:
			return nil, fmt.Errorf("two kernels are named %s, in upper or lower case", k.Name)
		case k.Describe == nil || k.Schedules == nil:
			return nil, fmt.Errorf("kernel %s needs both Describe and Schedules", k.Name)
		}
		taken[strings.ToLower(k.Name)] = true
		if err := g.kernel(k); err != nil {
			return nil, err
		}
	}
	files, err := emit.Package(pkg, g.members)
	if err != nil {
		return nil, err
	}
	return g.notes, emit.Write(dir, files)
}

var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
