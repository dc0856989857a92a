package emit

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"unsafe"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/ir"
)

// Recipe is all that a variant's code is made from.
type Recipe struct {
	Name        string // the variant's, which is also its symbol
	Description string // the name that the variants of one description share
	Describe    func(*ir.Builder)
	Schedule    codegen.Schedule
	ISA         ISA
}

var punctuation = regexp.MustCompile(`\W+`)

// VariantName names a variant of a user's kernel, for an instruction set or a GPU's language. It spells the schedule out,
// so that a race's log says what won.
func VariantName(kernel, set string, s codegen.Schedule) string {
	words := strings.NewReplacer("(", "", ")", "").Replace(s.String())
	return strings.ToLower(kernel) + "_" + set + "_" + punctuation.ReplaceAllString(words, "_")
}

// Source is a variant as text, and as machine code.
type Source struct {
	Code string // a function in Go or in Go's assembly

	// The rest is set only for assembly.
	Machine     string // the machine list
	Legend      string // lines of comment that say what each offset of the argument block holds
	Bytes       []byte // what Go's assembler makes of Code, which runs at any address
	InnerSpills int    // how many instructions of the innermost loops load or store a spilled value

	spillBytes int // how much of the argument block's spill area it uses
	program    *ir.Kernel
}

// Hash identifies the code.
func (s Source) Hash() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(s.Code))) }

// Spills is how many values did not fit the registers.
func (s Source) Spills() (n int) {
	if _, count, ok := strings.Cut(s.Machine, " spills="); ok {
		_, _ = fmt.Sscan(count, &n)
	}
	return n
}

// Emit lowers and prints the variant. If trace is not nil it is shown the description, then the result of each pass.
func (r Recipe) Emit(trace func(stage string, k *ir.Kernel)) (Source, error) {
	k, err := ir.Build(r.Description, r.Describe)
	if err != nil {
		return Source{}, fmt.Errorf("variant %s: %w", r.Name, err)
	}
	return r.EmitFrom(k, trace)
}

// EmitFrom is [Recipe.Emit] for a description that is built already.
func (r Recipe) EmitFrom(description *ir.Kernel, trace func(stage string, k *ir.Kernel)) (src Source, err error) {
	if trace != nil {
		trace("description", description)
	}
	program, err := codegen.Lower(description, r.Schedule, r.ISA.Target, trace)
	if err == nil {
		src, err = r.ISA.emit(r.Name, program)
	}
	if err != nil {
		return src, fmt.Errorf("variant %s: %w", r.Name, err)
	}
	src.Code, src.program = fmt.Sprintf("// %s: %v\n%s", r.Name, r.Schedule, src.Code), program
	return src, nil
}

// Variant returns all but the code of a variant that package launch can run. The recipe's target is Exact.
func (r Recipe) Variant(description *ir.Kernel, src Source) abi.Variant {
	v := abi.Variant{
		Name: r.Name, Kernel: r.Description, ISA: r.ISA.Name, Schedule: r.Schedule.String(), Sizes: r.Schedule.Sizes,
		Hash: contract.Stamp(src.Hash(), description), Workspace: src.program.Workspace(),
	}
	switch scratch := src.program.ScratchSize(); {
	case scratch > 0:
		v.Footprint = int(unsafe.Offsetof(abi.Args{}.Scratch)) + scratch
	case src.spillBytes > 0:
		v.Footprint = int(unsafe.Offsetof(abi.Args{}.Spill)) + src.spillBytes
	default:
		v.Footprint = int(unsafe.Offsetof(abi.Args{}.Params)) + 8*len(src.program.Params)
	}
	if len(src.program.Params) > len(description.Params) {
		v.Grain = r.Schedule.Axes[description.Shared().Loop.Axis].Step()
	}
	return v
}

// Steps gives what each axis's extent must be a multiple of, if more than 1.
func Steps(s codegen.Schedule) map[string]int {
	steps := map[string]int{}
	for axis, split := range s.Axes {
		if split.Step() > 1 {
			steps[axis] = split.Step()
		}
	}
	return steps
}
