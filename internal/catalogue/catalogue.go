// Package catalogue lists the CPU's variants. With its package gpu, it is the one place that joins descriptions, formats,
// instruction sets and schedules.
package catalogue

import (
	"slices"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/emit"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Entry is the recipe for one variant.
type Entry struct {
	Kernel   string
	Format   string // the weight format or activation form, if the kernel has one
	ISA      emit.ISA
	Schedule codegen.Schedule
	Describe func(*ir.Builder)

	tile tile // if the kernel has several
}

// Name is unique, and is also the variant's symbol and the stem of its files.
func (e Entry) Name() string { return join(e.Kernel, e.Format, e.ISA.Name, e.tile.tag(e.ISA)) }

// Description is the name that the variants of one description share.
func (e Entry) Description() string { return join(e.Kernel, e.Format) }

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
	for _, k := range []struct {
		name     string
		describe func(*ir.Builder)
	}{
		{"RMSNorm", kernels.RMSNorm}, {"LayerNorm", kernels.LayerNorm},
		{"Add", kernels.Add}, {"SwiGLU", kernels.SwiGLU}, {"GeGLU", kernels.GeGLU}, {"ClampedGLU", kernels.ClampedGLU},
		{"BiasGELU", kernels.BiasGELU}, {"BiasErfGELU", kernels.BiasErfGELU},
		{"Gate", kernels.Gate}, {"GateRows", kernels.GateRows}, {"Decay", kernels.Decay},
		{"Scale", kernels.Scale}, {"SoftCap", kernels.SoftCap}, {"Slice", kernels.Slice}, {"Argmax", kernels.Argmax},
		{"Route", kernels.Route}, {"AddChosen", kernels.AddChosen}, {"Blend", kernels.Blend}, {"Convolve", kernels.Convolve},
		{"Angles", kernels.Angles}, {"RopeAdjacent", kernels.RopeAdjacent}, {"RopeHalves", kernels.RopeHalves},
		{"Merge", kernels.Merge},
	} {
		all = append(all, Entry{Kernel: k.name, ISA: isa, Schedule: rowwise(isa), Describe: k.describe})
	}
	all = append(all, Entry{Kernel: "Delta", ISA: isa, Schedule: delta(isa), Describe: kernels.Delta})
	for _, c := range kernels.Codecs() {
		add := func(kernel string, t tile, s codegen.Schedule, describe func(*ir.Builder, kernels.Codec)) {
			all = append(all, Entry{kernel, c.Tag(), isa, s, func(b *ir.Builder) { describe(b, c) }, t})
		}
		add("StoreKeys", tile{}, rowwise(isa), kernels.StoreKeys)
		add("StoreValues", tile{}, rowwise(isa), kernels.StoreValues)
		for _, t := range attendTiles(isa) {
			add("Attend", t, attend(isa, t, "keys"), kernels.Attend)
			add("Weigh", t, attend(isa, t, "values"), kernels.Weigh)
		}
	}
	return all
}

// FormatEntries returns the variants that a weight format needs on an instruction set.
func FormatEntries(isa emit.ISA, f quant.Format) (all []Entry) {
	add := func(kernel, format string, t tile, s codegen.Schedule, describe func(*ir.Builder)) {
		all = append(all, Entry{kernel, format, isa, s, describe, t})
	}
	if isa.Name == emit.Portable { // these run once for a model or a token, and would need gathers
		add("Repack", f.Name, tile{}, codegen.Schedule{}, func(b *ir.Builder) { kernels.Repack(b, f) })
		add("Embed", f.Name, tile{}, embed(), func(b *ir.Builder) { kernels.Embed(b, f) })
	}
	if form := f.Activation(); !isa.OnlyDot {
		add("Quantize", form.Name(), tile{}, quantize(isa), func(b *ir.Builder) { kernels.Quantize(b, form) })
	}
	for _, t := range matMulTiles(isa, f) {
		add("MatMul", f.Name, t, packedMatMul(isa, t, f), func(b *ir.Builder) { kernels.MatMul(b, f) })
	}
	staged := unpackedTiles(isa, f)
	for _, t := range staged {
		add("MatMulUnpacked", f.Name, t, matMul(isa, t), func(b *ir.Builder) { kernels.MatMul(b, f.Unpacked()) })
	}
	if len(staged) > 0 && !isa.OnlyDot {
		add("Unpack", f.Name, tile{}, unpack(isa), func(b *ir.Builder) { kernels.Unpack(b, f) })
	}
	return all
}

// Emit lowers and prints the variant. If trace is not nil it is shown the description, then the result of each pass.
func (e Entry) Emit(trace func(stage string, k *ir.Kernel)) (emit.Source, error) {
	return emit.Recipe{Name: e.Name(), Description: e.Description(), Describe: e.Describe, Schedule: e.Schedule, ISA: e.ISA}.Emit(trace)
}
