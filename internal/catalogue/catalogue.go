// Package catalogue lists the CPU's variants. With its package gpu, it is the one place that joins descriptions, formats,
// instruction sets and schedules.
package catalogue

import (
	"slices"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Entry is the recipe for one variant.
type Entry struct {
	Kernel   *kernels.Kernel
	ISA      emit.ISA
	Schedule codegen.Schedule

	tile tile // if the kernel has several
}

// Name is unique, and is also the variant's symbol and the stem of its files.
func (e Entry) Name() string {
	return join(e.Kernel.Name, e.Kernel.Format, e.ISA.Name, e.tile.tag(e.ISA))
}

// Description is the name that the variants of one description share.
func (e Entry) Description() string { return join(e.Kernel.Name, e.Kernel.Format) }

func join(parts ...string) string {
	return strings.ToLower(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "_"))
}

// Entries returns every variant that models in the given formats can use.
func Entries(formats []quant.Format) []Entry {
	var all []Entry
	seen := map[string]bool{} // formats share their activations' kernels, and their probes
	for _, isa := range emit.ISAs() {
		all = append(all, plainEntries(isa)...)
		for _, f := range formats {
			for _, e := range append(FormatEntries(isa, f), probeEntries(isa, f)...) {
				if name := e.Name(); !seen[name] {
					all, seen[name] = append(all, e), true
				}
			}
		}
	}
	return all
}

// plainEntries are the variants that depend on no format.
func plainEntries(isa emit.ISA) (all []Entry) {
	if isa.OnlyDot {
		return nil
	}
	for _, k := range kernels.Plain() {
		switch k {
		case kernels.Gather, kernels.Tally, kernels.Group: // the host's own code does that
		case kernels.Delta:
			all = append(all, Entry{Kernel: k, ISA: isa, Schedule: delta(isa)})
		default:
			all = append(all, alongRows(isa, k))
		}
	}
	for _, c := range kernels.Codecs() {
		all = append(all, alongRows(isa, kernels.StoreKeys(c)), alongRows(isa, kernels.StoreValues(c)))
		for _, t := range attendTiles(isa) {
			all = append(all, Entry{kernels.Attend(c), isa, attend(isa, t), t}, Entry{kernels.AttendValues(c), isa, attendValues(isa, t), t})
		}
	}
	return all
}

// FormatEntries returns the variants that a weight format needs on an instruction set.
func FormatEntries(isa emit.ISA, f quant.Format) (all []Entry) {
	if isa.Name == emit.Portable { // these run once for a model or a token, and would need gathers
		all = append(all, Entry{Kernel: kernels.Repack(f), ISA: isa}, Entry{Kernel: kernels.Embed(f), ISA: isa, Schedule: embed()})
	}
	if !isa.OnlyDot {
		all = append(all, alongRows(isa, kernels.Quantize(f)))
	}
	for _, t := range matMulTiles(isa, f) {
		all = append(all, Entry{kernels.MatMul(f), isa, packedMatMul(isa, t, f), t})
	}
	staged := unpackedTiles(isa, f)
	for _, t := range staged {
		all = append(all, Entry{kernels.MatMulUnpacked(f), isa, matMul(isa, t, f), t})
	}
	if len(staged) > 0 && !isa.OnlyDot {
		all = append(all, Entry{Kernel: kernels.Unpack(f), ISA: isa, Schedule: unpack(isa)})
	}
	return all
}

// Emit lowers and prints the variant. If trace is not nil it is shown the description, then the result of each pass.
func (e Entry) Emit(trace func(stage string, k *ir.Kernel)) (emit.Source, error) {
	return emit.Recipe{Name: e.Name(), Description: e.Description(), Describe: e.Kernel.Describe, Schedule: e.Schedule, ISA: e.ISA}.Emit(trace)
}
