// Package catalogue joins the CPU's descriptions, formats and instruction sets with their spaces of schedules. It says which
// variants the binary has, and makes any other for a search. Its package gpu does the like for the GPUs.
package catalogue

import (
	"fmt"
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Entry is the recipe for one variant.
type Entry struct {
	Kernel   *kernels.Kernel
	ISA      emit.ISA
	Schedule codegen.Schedule

	tag  string  // ends its name
	cost float64 // by the model, if that was asked

	races, leads abi.Classes // as in [abi.Variant], for one that the binary has
	shipped      map[string]abi.Classes
}

// jobs lists what models in the given formats can ask of a CPU.
//
// A job of a set size serves the tokens that a wider tile leaves over, or when decoding the heads that share their keys. A rare
// format or pair of codecs pads some of those instead, which keeps the binary small.
func jobs(formats []quant.Format) (all []Job) {
	add := func(k *kernels.Kernel, class abi.Classes, sizes ...int) {
		for _, size := range sizes {
			if j := (Job{k, class, size}); !slices.Contains(all, j) { // formats share their activations' kernels
				all = append(all, j)
			}
		}
	}
	for _, k := range kernels.Plain() {
		if !k.OnlyGPU() && k != kernels.Gather && k != kernels.Tally && k != kernels.Group { // the host's own code does those
			add(k, abi.Any, 0)
		}
	}
	for _, c := range kernels.Codecs() {
		add(kernels.StoreKeys(c), abi.Any, 0)
		add(kernels.StoreValues(c), abi.Any, 0)
		for _, values := range kernels.Codecs() {
			k := kernels.Attend(c, values)
			if values == c {
				add(k, abi.One, 1, 3)
			}
			add(k, abi.One, 2, 4)
			add(k, abi.Many, 0)
		}
	}
	for _, f := range formats {
		add(kernels.Quantize(f), abi.Any, 0)
		for _, class := range []abi.Classes{abi.One, abi.Few, abi.Many} {
			add(kernels.MatMul(f), class, 0)
		}
		if !f.Rare {
			add(kernels.MatMul(f), abi.Few, 2, 3, 4)
		}
		if f.CodeBits() != 0 && f.CodeBits() != 8 {
			add(kernels.Unpack(f), abi.Any, 0)
		}
	}
	return all
}

// Entries returns the variants that the binary has for models in the given formats: for each job and instruction set the
// cost model's first choice, and what a search has found on each kind of machine.
func Entries(formats []quant.Format) []Entry {
	var all []Entry
	places := map[string]int{}
	add := func(e Entry) *Entry {
		if _, ok := places[e.Name()]; !ok {
			places[e.Name()], all = len(all), append(all, e)
		}
		return &all[places[e.Name()]]
	}
	for _, isa := range emit.ISAs() {
		for _, j := range jobs(formats) {
			if !j.committed(isa) {
				continue
			}
			e := add(j.Starts(isa)[0])
			e.races |= j.Class
			if j.Size == 0 || j.Class == abi.One {
				e.leads |= j.Class
			}
			for _, found := range j.shipped(isa) {
				e := add(found.Entry)
				if e.shipped == nil {
					e.shipped = map[string]abi.Classes{}
				}
				e.races, e.shipped[found.kind] = e.races|j.Class, e.shipped[found.kind]|j.Class
			}
		}
	}
	return append(all, fixedEntries(formats)...)
}

// committed reports whether the binary has a variant of its own for the job on an instruction set.
func (j Job) committed(isa emit.ISA) bool {
	switch {
	case !j.Runs(isa):
		return false
	case isa.Name == emit.Portable:
		return j.Size == 0 && j.Kernel.Name != "Unpack"
	case isa.OnlyDot && j.Size > 0 && j.Class == abi.One: // attention for so few queries waits for memory
		return false
	case j.Class == abi.Few && j.Size > 2: // arm64's code is long, and wide registers make padding cheap
		return isa.Arch == "amd64" && (j.Size == 4 || isa.Registers == 16)
	}
	return true
}

// fixedEntries are the variants that run once for a model or a token, and would need gathers to have lanes.
func fixedEntries(formats []quant.Format) (all []Entry) {
	portable, constantShifts := emit.ISAs()[0], codegen.Schedule{}.With("weight", codegen.Unroll, 32)
	for _, f := range formats {
		all = append(all, Entry{Kernel: kernels.Repack(f), ISA: portable}, Entry{Kernel: kernels.Embed(f), ISA: portable, Schedule: constantShifts})
	}
	return all
}

// Emit lowers and prints the variant. If trace is not nil it is shown the description, then the result of each pass.
func (e Entry) Emit(trace func(stage string, k *ir.Kernel)) (emit.Source, error) {
	return emit.Recipe{Name: e.Name(), Description: e.Description(), Describe: e.Kernel.Describe, Schedule: e.Schedule, ISA: e.ISA}.Emit(trace)
}

// Row is the variant as a registry has it, given its code, but with nothing to run.
func (e Entry) Row(code emit.Source) abi.Variant {
	return abi.Variant{
		Name: e.Name(), Kernel: e.Kernel.Name, Format: e.Kernel.Format, ISA: e.ISA.Name, Schedule: e.Schedule.String(), Hash: code.Hash(),
		Steps: emit.Steps(e.Schedule), Block: e.Schedule.Block << 10, Races: e.races, Default: e.leads, Shipped: e.shipped,
	}
}

// Load compiles the variant into this process. It also returns the code.
func (e Entry) Load() (abi.Variant, emit.Source, error) {
	if err := isa.Enable(e.ISA.Name); err != nil {
		return abi.Variant{}, emit.Source{}, fmt.Errorf("variant %s: %w", e.Name(), err)
	}
	code, err := e.Emit(nil)
	if err != nil {
		return abi.Variant{}, code, err
	}
	v := e.Row(code)
	v.Run, err = native.Load(code.Bytes)
	return v, code, err
}

// ISA returns the instruction set of a name.
func ISA(name string) (emit.ISA, bool) {
	all := allISAs()
	i := slices.IndexFunc(all, func(isa emit.ISA) bool { return isa.Name == name })
	return all[max(i, 0)], i >= 0
}

func allISAs() []emit.ISA { return append(emit.ISAs(), emit.MatrixISAs()...) }
