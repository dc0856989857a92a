// Package emit turns descriptions, schedules and instruction sets into the files of a Go package with a registry.
// It serves Crown's own catalogue and a user's kernels alike, and so knows neither.
package emit

import (
	"fmt"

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
	OnlyDot   bool // it adds just a dot product to another, whose other kernels it shares
	Registers int  // for vectors

	emit func(name string, k *ir.Kernel) (Source, error)
}

// ISAs returns the instruction sets, each architecture's from the least up.
func ISAs() []ISA {
	x86 := func(name string, registers int, isa avogen.ISA) ISA {
		return ISA{name, "amd64", isa.Target(), isa.VNNI, registers, assembly(isa.Encode)}
	}
	arm := func(name string, isa arm64.ISA) ISA {
		return ISA{name, "arm64", isa.Target(), isa.SDOT, 32, assembly(isa.Encode)}
	}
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

// Emit prints a lane program that was lowered for the instruction set's target.
func (isa ISA) Emit(name string, k *ir.Kernel) (Source, error) { return isa.emit(name, k) }

func assembly(encode func(string, *ir.Kernel) (*machine.Function, error)) func(string, *ir.Kernel) (Source, error) {
	return func(name string, k *ir.Kernel) (Source, error) {
		f, err := encode(name, k)
		if err != nil {
			return Source{}, err
		}
		p := f.Program
		return Source{Code: f.Text, Machine: p.String(), Legend: p.Legend(k), Bytes: f.Bytes, InnerSpills: p.InnerSpills()}, nil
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
