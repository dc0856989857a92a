// Package emit turns descriptions, schedules and instruction sets into the files of a Go package with a registry.
// It serves Crown's own catalogue and a user's kernels alike, and so knows neither.
package emit

import (
	"fmt"
	"slices"

	"github.com/crown/crown/avogen"
	"github.com/crown/crown/avogen/arm64"
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/ir"
)

// Portable is the name of the instruction set that is plain Go.
const Portable = "portable"

// ISA is an instruction set, with its emitter.
type ISA struct {
	Name      string
	Arch      string // a GOARCH, or empty for all
	Target    codegen.Target
	OnlyDot   bool  // it adds just a dot product to another, whose other kernels it shares
	Adds      ir.Op // if not 0, the one op that it adds to a lesser set
	Registers int   // for vectors

	emit func(name string, k *ir.Kernel) (Source, error)
}

// ISAs returns the instruction sets, each architecture's from the least up.
func ISAs() []ISA {
	return []ISA{
		{Name: Portable, Target: codegen.Portable(), emit: func(name string, k *ir.Kernel) (Source, error) {
			code, err := codegen.Go(name, k)
			return Source{Code: code}, err
		}},
		x86("avx2", 16, avogen.ISA{}),
		x86("avxvnni", 16, avogen.ISA{VNNI: true}),
		x86("avx512", 32, avogen.ISA{AVX512: true}),
		x86("avx512vnni", 32, avogen.ISA{AVX512: true, VNNI: true}),
		arm("neon", arm64.ISA{}),
		arm("sdot", arm64.ISA{SDOT: true}),
	}
}

// MatrixISAs returns the sets that add a matrix unit to the highest of their architecture's [ISAs]. No binary has their
// variants: only a search compiles them.
func MatrixISAs() []ISA {
	return []ISA{
		x86("amx", 32, avogen.ISA{AVX512: true, VNNI: true, AMX: true}),
		arm("i8mm", arm64.ISA{SDOT: true, I8MM: true}),
	}
}

// HasMatrix reports whether the set is one of the [MatrixISAs].
func (isa ISA) HasMatrix() bool { return isa.Target.Matrix != ir.Shape{} }

// Emit prints a lane program that was lowered for the instruction set's target.
func (isa ISA) Emit(name string, k *ir.Kernel) (Source, error) { return isa.emit(name, k) }

// UserISAs is [ISAs] with the sets that only users' kernels have a use for.
func UserISAs() []ISA {
	all := ISAs()
	at := slices.IndexFunc(all, func(isa ISA) bool { return isa.Name == "avx512vnni" })
	return slices.Insert(all, at+1, x86("avx512popcnt", 32, avogen.ISA{AVX512: true, VNNI: true, PopCount: true}))
}

func x86(name string, registers int, isa avogen.ISA) ISA {
	set := ISA{Name: name, Arch: "amd64", Target: isa.Target(), Registers: registers, emit: assembly(isa.Encode)}
	switch {
	case isa.PopCount:
		set.Adds = ir.OpPopCount
	case isa.VNNI:
		set.Adds, set.OnlyDot = ir.OpDot4, true
	}
	return set
}

func arm(name string, isa arm64.ISA) ISA {
	set := ISA{Name: name, Arch: "arm64", Target: isa.Target(), Registers: 32, emit: assembly(isa.Encode)}
	if isa.SDOT {
		set.Adds, set.OnlyDot = ir.OpDot4, true
	}
	return set
}

// Serves reports whether a lane program has a use for the set. If not, its code would repeat that of a lesser set.
func (isa ISA) Serves(lowered *ir.Kernel) bool {
	for n := range ir.Walk(lowered.Body) {
		if n.Op == isa.Adds {
			return true
		}
	}
	return isa.Adds == 0
}

func assembly(encode func(string, *ir.Kernel) (*machine.Function, error)) func(string, *ir.Kernel) (Source, error) {
	return func(name string, k *ir.Kernel) (Source, error) {
		f, err := encode(name, k)
		if err != nil {
			return Source{}, err
		}
		p := f.Program
		return Source{
			Code: f.Text, Machine: p.String(), Legend: p.Legend(k), Bytes: f.Bytes, InnerSpills: p.InnerSpills(), spillBytes: p.SpillBytes(),
		}, nil
	}
}

// goImports are those that [codegen.Go] counts on.
const goImports = `import (
	"unsafe"

	"github.com/crown/crown/codegen/abi"
)
`

// Preamble is what must come before the instruction set's code in a file of the named package.
func (isa ISA) Preamble(pkg string) string {
	if isa.Arch == "" {
		return fmt.Sprintf("package %s\n\n%s", pkg, goImports)
	}
	return "#include \"textflag.h\"\n"
}
