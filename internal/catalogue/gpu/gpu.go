// Package gpu joins descriptions and formats with spaces of schedules that suit any of the GPU emitters. Each space grows from
// a base that fits the smallest workgroup that Vulkan allows.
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
	Plan     string // names the base of its space, if the kernel has several
	Tag      string // spells how its schedule differs from that
	Schedule codegen.Schedule

	Races, Default abi.Classes // as in [abi.Variant]
}

// Name spells the whole schedule, as in matmul_q4_k_gpu_splitk_blocklanes4_rowtile2. It is the stem of the variant's files.
func (e Entry) Name() string {
	parts := slices.DeleteFunc([]string{e.Kernel.Name, strings.ReplaceAll(e.Kernel.Format, "+", "_"), "gpu", e.Plan, e.Tag}, func(s string) bool { return s == "" })
	return strings.ToLower(strings.Join(parts, "_"))
}

// Row is the variant as a table has it, but for the hash of its code.
func (e Entry) Row(l Language) abi.Variant {
	return abi.Variant{
		Name: e.Name(), Kernel: e.Kernel.Name, Format: e.Kernel.Format, ISA: string(l), Schedule: e.Schedule.String(), Races: e.Races, Default: e.Default,
	}
}

// Beyond gives, for a trial, numbers that take each axis whose extent a caller chooses a little past the schedule's first step.
func (e Entry) Beyond() map[string]int {
	steps := map[string]int{"column": (e.Schedule.Axes["column"].Step()/kernels.Chunk + 1) | 1} // an odd one counts chunks
	for _, axis := range []string{"row", "token", "block", "chunk"} {
		split := e.Schedule.Axes[axis]
		steps[axis] = split.Step()*max(split.Stage, 1)/max(split.Slices, 1) + 1
	}
	return steps
}

// Entries returns the variants that every device can run; see [Target.Entries].
func Entries(formats ...quant.Format) []Entry { return Baseline().Entries(formats...) }

// Entries returns the bases of the device's spaces, for the given formats or for the built-in ones if none is given. Each
// format's MatMul has exactly one default for each class, and a rare format lists only those.
func (t Target) Entries(formats ...quant.Format) []Entry {
	all := []Entry{Delta(4 * kernels.Chunk)} // whose size stands for all
	for _, k := range slices.DeleteFunc(slices.Concat(kernels.Plain(), kernels.Composed()), (*kernels.Kernel).OnlyCPU) {
		all = append(all, Entry{Kernel: k, Schedule: usual(k)})
	}
	for _, c := range kernels.Codecs() {
		for _, k := range []*kernels.Kernel{kernels.StoreKeys(c), kernels.StoreValues(c)} {
			all = append(all, Entry{Kernel: k, Schedule: usual(k)})
		}
	}
	for _, prompt := range []bool{false, true} { // a device asks for its model's shape, and this one stands for them all
		e, _ := Attention(kernels.Heads{Dim: 64, Group: 4}, prompt)
		all = append(all, e)
	}
	if t.fits(matrixTile{rows: kernels.Page, tokens: kernels.Chunk, threads: threads}, t.Matrix) {
		all = append(all, attendPrompt(kernels.Heads{Dim: 64, Group: 4, Span: 8}))
	}
	q4, _ := quant.Lookup("Q4_K") // stands for the format of a model's experts
	all = append(all, t.Experts(q4)...)
	if len(formats) == 0 {
		formats = quant.All()
		all = append(all, t.usualJoint())
	}
	for _, f := range formats {
		listed := slices.DeleteFunc(t.matMuls(f), func(e Entry) bool { return f.Rare && e.Default == 0 })
		all = append(append(all, listed...), Entry{Kernel: kernels.Embed(f), Schedule: embed(f)})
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
