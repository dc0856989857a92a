package catalogue

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// MatrixEntries returns where the searches on a matrix unit's instruction set begin, for every format. Any other set has none.
func MatrixEntries(set string) (all []Entry) {
	if isa, _ := ISA(set); isa.HasMatrix() {
		for _, j := range jobs(quant.All()) {
			all = append(all, j.Starts(isa)...)
		}
	}
	return all
}

// WantsMatrix reports whether a matmul's schedule, as text, is for a matrix unit.
func WantsMatrix(schedule string) bool {
	s, err := codegen.ParseSchedule(schedule)
	return err == nil && s.Axes["weight"].Matrix
}

// matrixForms is a quantized matmul's space on a matrix unit, which serves only prefill.
func (j Job) matrixForms(isa emit.ISA) (all []*form) {
	if j.Kernel.Name != "MatMul" || j.Class != abi.Many {
		return nil
	}
	staged := stages(isa, j.Kernel.Weights)
	if !staged || !isa.Target.Tiles { // tiles are filled from memory, where each code must have its byte
		all = append(all, j.matrixForm(j.Kernel, isa))
	}
	if staged {
		all = append(all, j.matrixForm(kernels.MatMulUnpacked(j.Kernel.Weights), isa))
	}
	return all
}

// matrixForm starts from the tallest tile, which shares the work on the weights among the most tokens. The cost model
// knows no matrix unit, so it ranks these schedules all alike and leaves them to the race.
func (j Job) matrixForm(k *kernels.Kernel, isa emit.ISA) *form {
	description, err := k.IR()
	if err != nil {
		return j.form(k, isa)
	}
	tokens := []int{4, 6, 8}
	if isa.Target.Tiles {
		tokens = []int{8, 12, MaxTokens}
	}
	base := plainLoops(k, isa).With("weight", codegen.Matrix, 1).With("token", codegen.Tile, tokens[len(tokens)-1])
	use := j.use(k, isa)
	use.Steps["token"] = tokens
	f := &form{Space: codegen.SpaceOf(description, base, isa.Target, registers(isa), use), kernel: k, isa: isa}
	f.addBlocks()
	f.cost = func() (func(codegen.Schedule) float64, error) {
		return func(codegen.Schedule) float64 { return 0 }, nil
	}
	return f
}
