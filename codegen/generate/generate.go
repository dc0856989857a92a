// Package generate writes a Go package that has a typed function for each of your own kernels, with portable Go and
// assembly for each instruction set of amd64 and arm64 behind it. Call it from a small program under `go generate`.
package generate

import (
	"cmp"
	"errors"
	"fmt"
	"go/token"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
)

// Kernel is a description and its name.
type Kernel struct {
	// Name is a letter, then letters, digits and underscores. With its first letter in upper case, it is the function's.
	Name string
	// Describe says what the kernel computes, as for [ir.Build].
	Describe func(*ir.Builder)
	// Schedules may be nil, and the cost model then picks a schedule for each instruction set. Otherwise it lists the
	// candidates for a target whose registers have this many lanes: 1 for portable Go, 4 for arm64, 8 for AVX2 and 16 for
	// AVX-512. Put the likeliest first: the function runs the first that has no Sizes, and a race keeps the first unless
	// another is clearly faster.
	Schedules func(lanes int) []codegen.Schedule
}

// Package writes the package named pkg into dir. For a kernel Gemm, that package exports:
//
//	func Gemm(a, b, c []float32, m, n, k int) error // the description's buffers, and then its parameters
//	func (Options) Gemm(a, b, c []float32, m, n, k int) error
//	var GemmKernel *launch.Kernel
//
// A slice is of its buffer's elements, with uint16 for the 16-bit floats and uint64 for I64, or of bytes if they are mixed.
// The function takes any size. It first checks that the call stays inside its slices, and to that end it scans any
// indexes that the kernel loads from an input. It is an error here if an index comes from elsewhere and nothing bounds it.
//
// The package also exports
//
//	func Variants() []abi.Variant
//
// which has a variant for each kernel, instruction set and schedule. An instruction set that adds only a product of
// bytes, or a count of bits, gets just the variants that use it.
//
// Show the notes to the user. There is a line for each variant that is left out because its target cannot run it, and for
// each of your own schedules that overflows the registers. It is an error if a kernel is left without portable Go.
//
// Package removes the generated files that dir had before, and touches no others. If a kernel is at fault it writes nothing.
func Package(dir, pkg string, kernels ...Kernel) (notes []string, err error) {
	if !token.IsIdentifier(pkg) || pkg == "_" {
		return nil, fmt.Errorf("%q is not a name for a Go package", pkg)
	}
	if len(kernels) == 0 {
		return nil, errors.New("there are no kernels to generate")
	}
	var all []*analysed
	var jobs []*job
	taken := map[string]bool{}
	for _, k := range kernels {
		switch {
		case !identifier.MatchString(k.Name):
			return nil, fmt.Errorf("kernel %q: a name is a letter, then letters, digits and underscores", k.Name)
		case taken[strings.ToLower(k.Name)]:
			return nil, fmt.Errorf("two kernels are named %s, in upper or lower case", k.Name)
		case k.Describe == nil:
			return nil, fmt.Errorf("kernel %s has no Describe", k.Name)
		}
		taken[strings.ToLower(k.Name)] = true
		a, err := analyse(k)
		if err != nil {
			return nil, err
		}
		more, err := a.jobs()
		if err != nil {
			return nil, err
		}
		all, jobs = append(all, a), append(jobs, more...)
	}
	members, notes, err := runAll(jobs)
	if err != nil {
		return nil, err
	}
	files, err := emit.Package(pkg, members)
	if err != nil {
		return nil, err
	}
	typed, renamed, err := functions(pkg, all)
	if err != nil {
		return nil, err
	}
	files["functions.go"] = typed
	return append(notes, renamed...), emit.Write(dir, files)
}

// runAll runs the jobs on every core, and gathers their results in order.
func runAll(jobs []*job) (members []emit.Member, notes []string, _ error) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	errs := make([]error, len(jobs))
	for i, j := range jobs {
		group.Go(func() error {
			errs[i] = j.run()
			return errs[i]
		})
	}
	if group.Wait() != nil {
		return nil, nil, cmp.Or(errs...)
	}
	recipes := map[string]string{}
	for _, j := range jobs {
		for _, m := range j.members {
			recipe := fmt.Sprintf("%s under {%s}", j.Name, m.Row.Schedule)
			if other, seen := recipes[m.Row.Name]; seen {
				return nil, nil, fmt.Errorf("%s and %s would both be named %s", other, recipe, m.Row.Name)
			}
			recipes[m.Row.Name] = recipe
		}
		members, notes = append(members, j.members...), append(notes, j.notes...)
	}
	return members, notes, nil
}

var identifier = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)
