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
	Kernel   *kernels.Kernel
	Plan     string // names the schedule, if the kernel has several
	Schedule codegen.Schedule

	Races, Default abi.Classes // as in [abi.Variant]
}

// Name is unique, and is the stem of the variant's files.
func (e Entry) Name() string {
	parts := slices.DeleteFunc([]string{e.Kernel.Name, e.Kernel.Format, "gpu", e.Plan}, func(s string) bool { return s == "" })
	return strings.ToLower(strings.Join(parts, "_"))
}

// Entries returns the variants that every device can run; see [Target.Entries].
func Entries(formats ...quant.Format) []Entry { return Baseline().Entries(formats...) }

// Entries returns the variants that the device can run, for the given formats or for the built-in ones if none is
// given. Each format's MatMul has exactly one default for each class.
func (t Target) Entries(formats ...quant.Format) []Entry {
	var all []Entry
	for _, k := range kernels.Plain() {
		all = append(all, Entry{Kernel: k, Schedule: usual(k)})
	}
	for _, c := range kernels.Codecs() {
		for _, k := range []*kernels.Kernel{kernels.StoreKeys(c), kernels.StoreValues(c)} {
			all = append(all, Entry{Kernel: k, Schedule: usual(k)})
		}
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
		all = append(append(all, t.matMuls(f)...), Entry{Kernel: kernels.Embed(f), Schedule: embed(f)})
		if k := kernels.Quantize(f); !slices.ContainsFunc(all, func(e Entry) bool { return e.Kernel == k }) {
			all = append(all, Entry{Kernel: k, Schedule: quantize(f.Activation())})
		}
	}
	return all
}

// Attention returns the variant for a shape of heads, and the most tokens that its spans may have. For a prompt,
// that is as many as keep their scores within the least shared memory that a device may have.
func Attention(h kernels.Heads, prompt bool) (e Entry, span int) {
	const queries = 12
	if h.Span = 1; prompt {
		h.Span = max(queries/h.Group, 1)
	}
	return Entry{Kernel: kernels.AttendBatch(h), Schedule: attendBatch(h)}, h.Span
}

// Experts returns the variant that multiplies pairs with their experts' matrices, one by one or grouped.
func Experts(f quant.Format, grouped bool) Entry {
	if grouped {
		return Entry{Kernel: kernels.MatMulGrouped(f), Schedule: expertMatMul(f)}
	}
	return Entry{Kernel: kernels.MatMulExperts(f), Schedule: expertMatMul(f)}
}

// ForModel finds by its name a variant that only a model asks for: attention's, or its experts'.
func ForModel(name string) (e Entry, ok bool) {
	kernel, format, _ := strings.Cut(strings.TrimSuffix(name, "_gpu"), "_")
	if h, ok := kernels.ParseHeads(format); ok && h.Group > 0 && h.Group <= kernels.MaxQueries && h.Dim > 0 && h.Dim <= kernels.MaxDim {
		e, _ = Attention(h, h.Span > 1)
	} else if f, ok := quant.Lookup(format); ok {
		e = Experts(f, kernel == "matmulgrouped")
	}
	return e, e.Kernel != nil && e.Name() == name
}

// Lower returns the lane program for a device. If trace is not nil it is shown the description, then the result of
// each pass.
func (e Entry) Lower(gpu codegen.GPU, trace func(stage string, k *ir.Kernel)) (*ir.Kernel, error) {
	k, err := ir.Build(e.Name(), e.Kernel.Describe)
	if err != nil {
		return nil, err
	}
	if trace != nil {
		trace("description", k)
	}
	return codegen.LowerGPU(k, e.Schedule, gpu, trace)
}
