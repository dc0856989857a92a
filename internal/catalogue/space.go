package catalogue

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// What the CPU's executor can run.
const (
	UnitRows  = 64 // every tile's rows divide this
	MaxTokens = 16 // in a tile
	MaxBlock  = 512 << 10
)

// Job is the calls of one kernel that share a choice of variant.
type Job struct {
	Kernel *kernels.Kernel // a matmul's staged form counts as the matmul
	Class  abi.Classes     // [abi.Any] if the kernel has no tile of tokens or queries
	Size   int             // how many of those the tile must take, or 0 if that is open
}

// A form is one description's part in a job's space, on one instruction set.
type form struct {
	*codegen.Space
	kernel *kernels.Kernel
	isa    emit.ISA
	cost   func() (func(codegen.Schedule) float64, error)
}

type formsKey struct {
	Job
	isa string
}

// knownForms saves deriving a space and counting its operations twice.
var knownForms sync.Map

// forms is empty if the instruction set has nothing of its own for the job.
func (j Job) forms(isa emit.ISA) []*form {
	forms, _ := knownForms.LoadOrStore(formsKey{j, isa.Name}, sync.OnceValue(func() []*form {
		k := j.Kernel
		switch f := k.Weights; {
		case isa.OnlyDot && !multipliesBytes(k):
			return nil
		case isa.HasMatrix():
			return j.matrixForms(isa)
		case k.Name == "MatMul" && j.Class&abi.Many != 0 && stages(isa, f):
			return []*form{j.form(k, isa), j.form(kernels.MatMulUnpacked(f), isa)}
		}
		return []*form{j.form(k, isa)}
	}))
	return forms.(func() []*form)()
}

func multipliesBytes(k *kernels.Kernel) bool {
	return k.Name == "MatMul" && k.Weights.Float == 0 || k.Name == "Attend" && (k.Heads.Keys == kernels.Q8 || k.Heads.Values == kernels.Q8)
}

// stages reports whether there is anything to gain by unpacking a format's weights ahead of their products.
func stages(isa emit.ISA, f quant.Format) bool {
	return isa.Name != emit.Portable && f.CodeBits() != 0 && f.CodeBits() != 8
}

func (j Job) form(k *kernels.Kernel, isa emit.ISA) *form {
	description, err := k.IR()
	if err != nil { // emitting the variant reports it
		return &form{&codegen.Space{}, k, isa, func() (func(codegen.Schedule) float64, error) { return nil, err }}
	}
	plain, use := plainLoops(k, isa), j.use(k, isa)
	if j.Size > 0 {
		plain = plain.With(tileOf(k).tall, codegen.Tile, j.Size)
	}
	f := &form{Space: codegen.SpaceOf(description, plain, isa.Target, registers(isa), use), kernel: k, isa: isa}
	if k.Signature == "MatMul" && j.Class == abi.Many { // fewer tokens pass the weights once or twice
		f.addBlocks()
	}
	f.cost = sync.OnceValues(func() (func(codegen.Schedule) float64, error) {
		model, err := codegen.NewModel(description, plain, isa.Target, registers(isa), use)
		if err != nil || !plain.Staged {
			return model.Cost, err
		}
		unpacking := Job{Kernel: kernels.Unpack(k.Weights), Class: abi.Any}
		staging := unpacking.form(unpacking.Kernel, isa).starts()[0].cost
		return func(s codegen.Schedule) float64 { return model.Cost(s) + staging }, nil
	})
	return f
}

func (f *form) addBlocks() { f.Add("", codegen.Block, 16, 32, 64, 128, 256, MaxBlock>>10) }

// registers is, for portable Go, what its compiler can be expected to keep a tile in.
func registers(isa emit.ISA) int { return cmp.Or(isa.Registers, 10) }

// A tile names the axes of a kernel whose variants take several tokens or queries at a time, and the buffers that it streams.
type tile struct {
	wide, tall string
	streamed   []string
}

func tileOf(k *kernels.Kernel) tile {
	return map[string]tile{
		"MatMul": {wide: "row", tall: "token", streamed: []string{"w"}},
		"Attend": {wide: "key", tall: "query", streamed: []string{"keys", "values"}},
		"Peak":   {wide: "row", tall: "token"},
		"Read":   {wide: "word", tall: "stream", streamed: []string{"x"}},
		"Unpack": {streamed: []string{"packed"}},
	}[k.Signature]
}

// prefetching returns a schedule that fetches each of the streamed buffers so many bytes ahead.
func (t tile) prefetching(s codegen.Schedule, distance int) codegen.Schedule {
	for _, buffer := range t.streamed {
		s = s.With(buffer, codegen.Prefetch, distance)
	}
	return s
}

// plainLoops is the least that a target needs to run a kernel: which axes have the lanes. It goes by their names, so a new
// element-wise kernel needs nothing here.
func plainLoops(k *kernels.Kernel, isa emit.ISA) (s codegen.Schedule) {
	along, lanes, f := []string{"lane", "column", "channel", "value", "key"}, isa.Target.Lanes, k.Weights
	if k.Signature == "MatMul" || k.Signature == "Unpack" {
		along, s.Staged = []string{"row"}, k.Name == "MatMulUnpacked"
		if lanes > 1 { // only a whole panel's rows are known to be adjacent
			s = s.With("row", codegen.Tile, quant.PanelRows/lanes)
		}
		// Shifts must be constants, and two such groups share a word of a 1-bit plane.
		if !s.Staged && f.CodeBits()%2 == 1 && f.GroupSize() < 32 && f.Groups()%2 == 0 {
			s = s.With("group", codegen.Unroll, 2)
		}
	}
	for _, axis := range k.AxesAmong(along...) {
		s = s.With(axis, codegen.Lanes, lanes)
	}
	return s
}

// use describes the executor's calls of a kernel, for a model of a common size.
func (j Job) use(k *kernels.Kernel, isa emit.ISA) codegen.Use {
	const width, headChunks = 2048, 4
	t := tileOf(k)
	use := codegen.Use{Streamed: t.streamed, Sizes: map[string]int{"chunks": width / kernels.Chunk, "width": width}}
	if k.Weights.Weights > 0 {
		use.Sizes["blocks"] = width / k.Weights.Weights
	}
	rows := []int{quant.PanelRows, 2 * quant.PanelRows, UnitRows}
	switch k.Signature {
	case "Unpack":
		use.Sizes["rows"], use.Steps = UnitRows, map[string][]int{"row": rows[:1]}
	case "MatMul":
		tokens := []int{1, 2, 3, 4, 5, 6, 7, 8, 10, 12, MaxTokens}
		if isa.Name == emit.Portable { // which must stay small, as every binary has it
			rows, tokens = []int{1}, tokens[:4]
		}
		use.Sizes["rows"], use.Sizes["tokens"], use.Panel = UnitRows, 120, quant.PanelRows
		switch {
		case j.Size > 0:
			use.Sizes["tokens"], tokens = j.Size, []int{j.Size}
		case j.Class == abi.One:
			use.Sizes["tokens"], tokens = 1, []int{1}
		case j.Class == abi.Few:
			use.Sizes["tokens"] = 8
		}
		use.Steps = map[string][]int{"row": rows, "token": tokens}
	case "Attend":
		queries := []int{1, 2, 3, 4, 6, 8, 12, 16} // each divides [kernels.MaxQueries]
		if isa.Name == emit.Portable {
			queries = queries[:1]
		}
		use.Sizes["queries"], use.Sizes["pages"], use.Sizes["chunks"] = kernels.MaxQueries, 4*kernels.SegmentPages, headChunks
		if j.Size > 0 {
			use.Sizes["queries"], queries = j.Size, []int{j.Size}
		}
		use.Steps, use.Panel = map[string][]int{"query": queries}, kernels.Chunk
	case "Delta", "Merge", "RopeAdjacent", "RopeHalves", "StoreKeys", "StoreValues":
		use.Sizes["chunks"] = headChunks
	}
	return use
}

// estimate is the cost model's, or 0 for a description that does not lower, which emitting it then reports.
func (f *form) estimate(s codegen.Schedule) float64 {
	cost, err := f.cost()
	if err != nil {
		return 0
	}
	return cost(s)
}

// worthwhile is the most that a schedule may cost, as a share of a simpler one's, to be worth its code.
const worthwhile = 0.98

// descend follows the cost model from a schedule for as long as a step gains enough to be worth its code.
func (f *form) descend(s codegen.Schedule, allowed func(codegen.Schedule) bool) (codegen.Schedule, float64) {
	for cost := f.estimate(s); ; {
		next, least := s, worthwhile*cost
		for _, other := range f.Neighbours(s) {
			if c := f.estimate(other); c < least && allowed(other) {
				next, least = other, c
			}
		}
		if next.String() == s.String() {
			return s, cost
		}
		s, cost = next, least
	}
}

// starts descends once for each width of the tile. No single step leads from a wide, short tile to a narrow, tall one.
func (f *form) starts() (all []Entry) {
	wide := tileOf(f.kernel).wide
	for _, from := range append([]codegen.Schedule{f.Base}, f.Neighbours(f.Base)...) {
		step := from.Axes[wide].Step()
		if len(all) > 0 && step == f.Base.Axes[wide].Step() {
			continue
		}
		s, cost := f.descend(from, func(s codegen.Schedule) bool { return s.Axes[wide].Step() == step })
		doublings := math.Log2(float64(step / f.Base.Axes[wide].Step()))
		all = append(all, f.entry(s, cost/math.Pow(worthwhile, doublings)))
	}
	return byCost(all)
}

func byCost(all []Entry) []Entry {
	slices.SortStableFunc(all, func(a, b Entry) int { return cmp.Compare(a.cost, b.cost) })
	return all
}

// Runs reports whether an instruction set has variants of its own for the job.
func (j Job) Runs(isa emit.ISA) bool { return len(j.forms(isa)) > 0 }

// Starts returns where a search on an instruction set begins, the cost model's first choice first. It is empty if the set
// has nothing of its own for the job.
func (j Job) Starts(isa emit.ISA) (all []Entry) {
	for _, f := range j.forms(isa) {
		all = append(all, f.starts()...)
	}
	return byCost(all)
}

// Plain returns the variant that runs the description's loops as they are written. The job must run on the set.
func (j Job) Plain(isa emit.ISA) Entry {
	f := j.forms(isa)[0]
	return f.entry(f.Base, 0)
}

// Neighbours returns the variants that differ from one in a single choice, the likeliest first. It leaves out those that
// the cost model puts far behind.
func (j Job) Neighbours(e Entry) (all []Entry) {
	const hopeless = 1.3
	for _, f := range j.forms(e.ISA) {
		if f.kernel != e.Kernel {
			continue
		}
		limit := hopeless * f.estimate(e.Schedule)
		for _, s := range f.Neighbours(e.Schedule) {
			if cost := f.estimate(s); cost <= limit {
				all = append(all, f.entry(s, cost))
			}
		}
	}
	return byCost(all)
}

// Entry returns the variant that has a schedule, or says why that is not in the job's space.
func (j Job) Entry(isa emit.ISA, s codegen.Schedule) (Entry, error) {
	forms := j.forms(isa)
	if len(forms) == 0 {
		return Entry{}, fmt.Errorf("%s has no variants of its own of %v", isa.Name, j.Kernel)
	}
	f := forms[0]
	if s.Staged {
		f = forms[len(forms)-1]
	}
	if err := f.Check(s); err != nil {
		return Entry{}, fmt.Errorf("the schedule does not suit %v on %s: %w", j.Kernel, isa.Name, err)
	}
	return f.entry(s, 0), nil
}
