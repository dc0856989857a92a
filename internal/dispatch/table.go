package dispatch

import (
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/tune/sidecar"
)

// Key names a tunable on a device.
type Key struct {
	Kernel, Format string
	Class          abi.Classes // just one
}

// ClassOf is the class of a call with n tokens or queries.
func ClassOf(n int) abi.Classes {
	switch {
	case n == 1:
		return abi.One
	case n <= abi.MaxFew:
		return abi.Few
	}
	return abi.Many
}

var classNames = map[abi.Classes]string{abi.One: "one", abi.Few: "few", abi.Many: "many"}

// String is the key in a sidecar, such as "MatMul/Q4_0/one".
func (k Key) String() string {
	return strings.ReplaceAll(k.Kernel+"/"+k.Format+"/"+classNames[k.Class], "//", "/")
}

// Source is why a variant is selected.
type Source int

// The sources, of which a later one overrules an earlier.
const (
	ByDefault Source = iota
	Crowned
	Pinned
)

// Tunable is a choice among variants that do the same work.
type Tunable struct {
	Key
	Table             *Table
	Candidates        []*abi.Variant
	Default, Selected *abi.Variant
	Source            Source
}

// Candidate returns the one of that name, or nil.
func (t *Tunable) Candidate(name string) *abi.Variant { return named(t.Candidates, name) }

// Select makes one of the candidates serve. A GPU first checks it, as it does its defaults.
func (t *Tunable) Select(v *abi.Variant) error {
	if t.Table.Compiles() {
		if err := t.Table.Check(v); err != nil {
			return err
		}
	}
	t.Selected = v
	return nil
}

// Knob is one of the runtime's numbers that changes only its speed.
type Knob struct {
	Name    string      // its key in a sidecar, such as "threads/one"
	Class   abi.Classes // of the passes that it bears on
	Values  []int       // that are worth a race
	Table   *Table
	Default int
	Value   *int // nil unless a model leaves it to the tuner; may be changed between passes
}

// Table is what may be tuned on a device, for every model. Each loaded model has a table of its own.
type Table struct {
	Box      sidecar.Box    // that a crown holds for
	Variants []*abi.Variant // all of the device's, whether it may run them or not
	Tunables []*Tunable     // by name
	Knobs    []*Knob

	BesideGPU bool // it is the CPU of a box whose models run on a GPU

	Needs  func(Key) bool           // whether the model can use a tunable
	Emit   func(*abi.Variant) error // gives a GPU's variant its hash; nil for a CPU, whose code is in the binary
	Verify func(*abi.Variant) error // compares a variant with the interpreter

	failed []*abi.Variant
}

// ForCPU returns the table of this CPU, held to some instruction sets, with a team of so many threads.
func ForCPU(sets []string, threads int) *Table {
	t := &Table{Box: isa.Box(sets), Verify: func(v *abi.Variant) error { return verify.Variant(*v, 2) }}
	all := kernelsgen.Variants()
	for i := range all {
		t.Variants = append(t.Variants, &all[i])
	}
	t.addTunables(t.Runnable())
	physical, logical := cores.Physical(), cores.Logical()
	t.addKnob("chunk-bytes/one", abi.One, 256<<10, 1<<20, 2<<20)
	t.addKnob("chunk-bytes/many", abi.Many, 64<<10, 128<<10, 256<<10, 512<<10)
	t.addKnob("threads/one", abi.One, physical/4, physical/2, physical*3/4, physical, threads)
	t.addKnob("threads/many", abi.Many, logical/2, logical*3/4, logical)
	t.addKnob("micro-batch", abi.Many, microBatches...)
	return t
}

var microBatches = []int{settings.UsualMicroBatch / 4, settings.UsualMicroBatch / 2, settings.UsualMicroBatch}

// ForGPU returns the table of a GPU. It emits and checks a variant only when it must.
func ForGPU(box sidecar.Box, l gpu.Language, entries []gpu.Entry, emit func(gpu.Entry) (hash string, err error), check func(gpu.Entry) error) *Table {
	t := &Table{Box: box}
	for _, e := range entries {
		t.Variants = append(t.Variants, &abi.Variant{
			Name: e.Name(), Kernel: e.Kernel.Name, Format: e.Kernel.Format, ISA: string(l), Races: e.Races, Default: e.Default,
		})
	}
	t.Emit = func(v *abi.Variant) (err error) {
		v.Hash, err = emit(entries[slices.Index(t.Variants, v)])
		return err
	}
	t.Verify = func(v *abi.Variant) error { return check(entries[slices.Index(t.Variants, v)]) }
	t.addTunables(t.Variants)
	t.addKnob("micro-batch", abi.Many, microBatches...)
	return t
}

// Runnable returns the variants that a CPU may run, those of the highest instruction set first.
func (t *Table) Runnable() (all []*abi.Variant) {
	for _, set := range slices.Backward(t.Box.Features) {
		all = append(all, slices.DeleteFunc(slices.Clone(t.Variants), func(v *abi.Variant) bool { return v.ISA != set })...)
	}
	return all
}

// addTunables takes variants in order of preference. A matmul of unpacked weights stands in for the plain one.
func (t *Table) addTunables(variants []*abi.Variant) {
	candidates := map[Key][]*abi.Variant{}
	for _, v := range variants {
		for class := range classNames {
			if (v.Races|v.Default)&class != 0 {
				key := Key{strings.TrimSuffix(v.Kernel, "Unpacked"), v.Format, class}
				candidates[key] = append(candidates[key], v)
			}
		}
	}
	for key, all := range candidates {
		i := slices.IndexFunc(all, func(v *abi.Variant) bool { return isa.Favours(v.Name) })
		if i < 0 {
			i = slices.IndexFunc(all, func(v *abi.Variant) bool { return v.Default&key.Class != 0 })
		}
		if i < 0 {
			continue
		}
		standard := all[i]
		if standard.ISA != "portable" { // portable Go cannot win against assembly
			all = slices.DeleteFunc(all, func(v *abi.Variant) bool { return v.ISA == "portable" })
		}
		t.Tunables = append(t.Tunables, &Tunable{Key: key, Table: t, Candidates: all, Default: standard, Selected: standard})
	}
	slices.SortFunc(t.Tunables, func(a, b *Tunable) int { return strings.Compare(a.String(), b.String()) })
}

func (t *Table) addKnob(name string, class abi.Classes, values ...int) {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	values = slices.DeleteFunc(values, func(n int) bool { return n == 0 })
	t.Knobs = append(t.Knobs, &Knob{Name: name, Class: class, Values: values, Table: t})
}

// Bind leaves a model's number to the tuner, if its passes of up to so many tokens have a use for it.
// Its present value is the default.
func (t *Table) Bind(name string, value *int, tokens int) {
	if k := t.knob(name); k.Class <= ClassOf(tokens) {
		k.Default, k.Value = *value, value
	}
}

// Tunable returns the one with that key, or nil.
func (t *Table) Tunable(key Key) *Tunable {
	return find(t.Tunables, func(other *Tunable) bool { return other.Key == key })
}

func (t *Table) knob(name string) *Knob {
	return find(t.Knobs, func(k *Knob) bool { return k.Name == name })
}

// Compiles reports whether the device's driver compiles the variants, so that each is checked before it serves.
func (t *Table) Compiles() bool { return t.Emit != nil }

// Has reports whether the variant's code can be had for the device. If so, the variant has its hash.
func (t *Table) Has(v *abi.Variant) bool { return !t.Compiles() || t.Emit(v) == nil }

// Check compares a variant with the interpreter.
func (t *Table) Check(v *abi.Variant) error {
	err := t.Verify(v)
	if err != nil {
		t.failed = append(t.failed, v)
	}
	return err
}

// Failed reports whether a check has found the variant wrong.
func (t *Table) Failed(v *abi.Variant) bool { return slices.Contains(t.failed, v) }

func named(variants []*abi.Variant, name string) *abi.Variant {
	return find(variants, func(v *abi.Variant) bool { return v.Name == name })
}

func find[T any](all []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i]
	}
	return nil
}
