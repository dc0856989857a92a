// Package gpu lists the GPUs' variants. It joins descriptions and formats with schedules that suit any of the GPU
// emitters, and that fit the smallest workgroup that Vulkan allows.
package gpu

import (
	"slices"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Entry is the recipe for one variant.
type Entry struct {
	Kernel   string
	Format   string // the weight format or activation form, if the kernel has one
	Plan     string // names the schedule, if the kernel has several
	Schedule codegen.Schedule
	Describe func(*ir.Builder)

	Races, Default abi.Classes // as in [abi.Variant]
}

// Name is unique, and is the stem of the variant's files.
func (e Entry) Name() string {
	parts := slices.DeleteFunc([]string{e.Kernel, e.Format, "gpu", e.Plan}, func(s string) bool { return s == "" })
	return strings.ToLower(strings.Join(parts, "_"))
}

// Entries returns the variants that every device can run; see [Target.Entries].
func Entries(formats ...quant.Format) []Entry { return Baseline().Entries(formats...) }

// Entries returns the variants that the device can run, for the given formats or for the built-in ones if none is
// given. Each format's MatMul has exactly one default for each class.
func (t Target) Entries(formats ...quant.Format) []Entry {
	all := []Entry{
		plain("RMSNorm", "", rowwise(), kernels.RMSNorm),
		plain("LayerNorm", "", rowwise(), kernels.LayerNorm),
		plain("Argmax", "", rowwise(), kernels.Argmax),
		plain("Add", "", elementwise(), kernels.Add),
		plain("SwiGLU", "", elementwise(), kernels.SwiGLU),
		plain("BiasGELU", "", elementwise(), kernels.BiasGELU),
		plain("BiasErfGELU", "", elementwise(), kernels.BiasErfGELU),
		plain("GeGLU", "", elementwise(), kernels.GeGLU),
		plain("ClampedGLU", "", elementwise(), kernels.ClampedGLU),
		plain("Gate", "", elementwise(), kernels.Gate),
		plain("GateRows", "", elementwise(), kernels.GateRows),
		plain("Decay", "", elementwise(), kernels.Decay),
		plain("Scale", "", elementwise(), kernels.Scale),
		plain("SoftCap", "", elementwise(), kernels.SoftCap),
		plain("Slice", "", elementwise(), kernels.Slice),
		plain("Route", "", route(), kernels.Route),
		plain("AddChosen", "", elementwise(), kernels.AddChosen),
		plain("Blend", "", elementwise(), kernels.Blend),
		plain("Tally", "", itemwise(), kernels.Tally),
		plain("Group", "", itemwise(), kernels.Group),
		plain("Convolve", "", recurrent(), kernels.Convolve),
		plain("Delta", "", recurrent(), kernels.Delta),
		plain("Gather", "", elementwise(), kernels.Gather),
		plain("Angles", "", angles(), kernels.Angles),
		plain("RopeAdjacent", "", headwise(), kernels.RopeAdjacent),
		plain("RopeHalves", "", headwise(), kernels.RopeHalves),
		plain("Merge", "", headwise(), kernels.Merge),
	}
	for _, c := range kernels.Codecs() {
		coded := func(kernel string, s codegen.Schedule, describe func(*ir.Builder, kernels.Codec)) Entry {
			return plain(kernel, c.Tag(), s, func(b *ir.Builder) { describe(b, c) })
		}
		all = append(all, coded("StoreKeys", store(), kernels.StoreKeys), coded("StoreValues", store(), kernels.StoreValues),
			coded("Attend", attend(), kernels.Attend), coded("Weigh", attend(), kernels.Weigh))
	}
	for _, prompt := range []bool{false, true} { // a device asks for its model's shape, and this one stands for them all
		e, _ := Attention(kernels.Heads{Dim: 64, Group: 4}, prompt)
		f, _ := quant.Lookup("Q4_K") // likewise for the format of its experts
		all = append(all, e, Experts(f, prompt))
	}
	if len(formats) == 0 {
		formats = quant.All()
	}
	for _, f := range formats {
		for _, e := range t.formatEntries(f) {
			if !slices.ContainsFunc(all, func(other Entry) bool { return other.Name() == e.Name() }) {
				all = append(all, e)
			}
		}
	}
	return all
}

func plain(kernel, format string, s codegen.Schedule, describe func(*ir.Builder)) Entry {
	return Entry{Kernel: kernel, Format: format, Schedule: s, Describe: describe}
}

func (t Target) formatEntries(f quant.Format) []Entry {
	form := f.Activation()
	all := append(t.matMuls(f),
		plain("Quantize", form.Name(), quantize(form), func(b *ir.Builder) { kernels.Quantize(b, form) }),
		plain("Embed", f.Name, embed(f), func(b *ir.Builder) { kernels.Embed(b, f) }),
	)
	if f.Codebook != nil { // every workgroup would write out the grid, and uploads repack on the host anyway
		return all
	}
	return append(all, plain("Repack", f.Name, repack(), func(b *ir.Builder) { kernels.Repack(b, f) }))
}

// Attention returns the variant for a shape of heads, and the most tokens that its spans may have. For a prompt,
// that is as many as keep their scores within the least shared memory that a device may have.
func Attention(h kernels.Heads, prompt bool) (e Entry, span int) {
	const queries = 12
	if h.Span = 1; prompt {
		h.Span = max(queries/h.Group, 1)
	}
	return plain("AttendBatch", h.String(), attendBatch(h), func(b *ir.Builder) { kernels.AttendBatch(b, h) }), h.Span
}

// Experts returns the variant that multiplies pairs with their experts' matrices, one by one or grouped.
func Experts(f quant.Format, grouped bool) Entry {
	name := "MatMulChosen"
	if grouped {
		name = "MatMulGrouped"
	}
	return plain(name, f.Name, chosen(f), func(b *ir.Builder) { kernels.MatMulChosen(b, f, grouped) })
}

// ForModel finds by its name a variant that only a model asks for: attention's, or its experts'.
func ForModel(name string) (e Entry, ok bool) {
	kernel, format, _ := strings.Cut(strings.TrimSuffix(name, "_gpu"), "_")
	if h, ok := kernels.ParseHeads(format); ok && h.Group > 0 && h.Group <= kernels.MaxQueries && h.Dim > 0 && h.Dim <= kernels.MaxDim {
		e, _ = Attention(h, h.Span > 1)
	} else if f, ok := quant.Lookup(format); ok {
		e = Experts(f, kernel == "matmulgrouped")
	}
	return e, e.Describe != nil && e.Name() == name
}

// Lower returns the lane program for a device. If trace is not nil it is shown the description, then the result of
// each pass.
func (e Entry) Lower(gpu codegen.GPU, trace func(stage string, k *ir.Kernel)) (*ir.Kernel, error) {
	k, err := ir.Build(e.Name(), e.Describe)
	if err != nil {
		return nil, err
	}
	if trace != nil {
		trace("description", k)
	}
	return codegen.LowerGPU(k, e.Schedule, gpu, trace)
}
