package dispatch

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/tune/sidecar"
)

// GPU is a GPU's table, with the recipe for each of its variants.
type GPU struct {
	*Table
	target  gpu.Target
	recipes map[string]gpu.Entry // by name
}

// ForGPU returns the table of a GPU, with a tunable for each class that an entry is the default of. It emits and checks a
// variant only when it must.
func ForGPU(box sidecar.Box, target gpu.Target, entries []gpu.Entry, emit func(gpu.Entry) (hash string, err error), check func(gpu.Entry) error) *GPU {
	g := &GPU{&Table{Box: box}, target, map[string]gpu.Entry{}}
	g.Emit = func(v *abi.Variant) (err error) {
		v.Hash, err = emit(g.Recipe(v))
		return err
	}
	g.Verify = func(v *abi.Variant) error { return check(g.Recipe(v)) }
	g.derive = g.deriveKey
	for _, e := range entries {
		g.list(e)
		for class := abi.One; class <= abi.Many; class <<= 1 {
			if e.Races == 0 || e.Default&class != 0 {
				g.Add(e, class)
			}
		}
	}
	g.addKnob("micro-batch", abi.Many, microBatches...)
	return g
}

// Recipe returns that of one of the table's variants.
func (g *GPU) Recipe(v *abi.Variant) gpu.Entry { return g.recipes[v.Name] }

// FewPairs is the most pairs that the experts of a MatMulGrouped have on average.
const FewPairs = 8

// GPUKey names the tunable of a kernel's calls of a class. Attention and the experts' matmuls have a kernel for decoding and
// another for a prompt, and their tiles are of a set size.
func GPUKey(k *kernels.Kernel, class abi.Classes) Key {
	key := Key{Kernel: k.Name, Format: k.Format, Class: abi.Any}
	switch k.Name {
	case "MatMul":
		key.Class = class
	case "MatMulExperts":
		key.Class, key.Size = abi.One, 1
	case "MatMulGrouped":
		key.Class, key.Size = abi.Many, FewPairs
	case "MatMulGroupedMany":
		key.Class, key.Size = abi.Many, FewPairs+1
	case "AttendPrompt":
		key.Class, key.Size = abi.Many, k.Heads.Queries()
	case "AttendBatch":
		key.Class, key.Size = abi.Many, k.Heads.Span*k.Heads.Group
		if k.Heads.Span == 1 {
			key.Class = abi.One
		}
	}
	return key
}

// Add returns the tunable of an entry's kernel and a class. If the table lacks that, the entry becomes its default.
func (g *GPU) Add(e gpu.Entry, class abi.Classes) *Tunable {
	return g.add(GPUKey(e.Kernel, class), gpu.Shape{}, func() gpu.Entry { return e })
}

// MatMul returns the tunable of a matmul's calls of a class and a shape, and adds it if the table lacks it.
func (g *GPU) MatMul(k *kernels.Kernel, class abi.Classes, shape gpu.Shape) *Tunable {
	key := GPUKey(k, class)
	key.Size, key.Rows, key.Columns = shape.Tokens, shape.Rows, shape.Columns
	return g.add(key, shape, func() gpu.Entry { return g.target.MatMul(k, class, shape) })
}

func (g *GPU) add(key Key, shape gpu.Shape, standard func() gpu.Entry) *Tunable {
	if t := g.Tunable(key); t != nil {
		return t
	}
	e := standard()
	space := gpuSpace{g, sync.OnceValues(func() (*gpu.Space, error) { return g.target.SpaceAt(e, key.Class, shape) })}
	v := g.list(space.shippedOr(e, key))
	t := &Tunable{Key: key, Table: g.Table, Space: space, Candidates: []*abi.Variant{v}, Default: v, Selected: v}
	at, _ := slices.BinarySearchFunc(g.Tunables, key.String(), func(t *Tunable, key string) int { return strings.Compare(t.String(), key) })
	g.Tunables = slices.Insert(g.Tunables, at, t)
	return t
}

// deriveKey adds the tunable of a key that only a model would have asked for.
func (g *GPU) deriveKey(key string) {
	parts := strings.SplitN(strings.ToLower(key), "/", 3)
	switch e, ok := g.target.Base(strings.Join(parts[:min(len(parts), 2)], "_")); {
	case !ok:
	case e.Races == 0:
		g.Add(e, abi.Any)
	case len(parts) == 3:
		g.deriveMatMul(e, parts[2])
	}
}

// deriveMatMul takes the end of a key, and goes by a call that would have it.
func (g *GPU) deriveMatMul(e gpu.Entry, end string) {
	var rows, columns, tokens int
	if _, err := fmt.Sscanf(end, "few/%2d", &tokens); err != nil {
		_, _ = fmt.Sscanf(end, "one/%9dx%9d", &rows, &columns) // there may be no shape
		tokens = 1
	}
	if class := ClassOf(tokens); e.Races&class != 0 && min(rows, columns) >= 0 {
		g.MatMul(e.Kernel, class, g.target.ShapeOf(rows, columns, tokens))
	}
}

// list makes an entry one of the table's variants.
func (g *GPU) list(e gpu.Entry) *abi.Variant {
	if _, listed := g.recipes[e.Name()]; !listed {
		g.Variants = append(g.Variants, g.newVariant(e))
	}
	return g.variant(e.Name())
}

func (g *GPU) newVariant(e gpu.Entry) *abi.Variant {
	g.recipes[e.Name()] = e
	return new(e.Row(g.target.Language))
}

// gpuSpace is a GPU's [Space]. It does no work until it is asked. It is empty if the description does not build, which
// emitting the default reports.
type gpuSpace struct {
	*GPU
	space func() (*gpu.Space, error)
}

// shippedGPU is a variable for the tests, as the binary may have no GPU's results.
var shippedGPU = catalogue.ShippedGPU

// shippedOr returns what a search has found on this model of GPU, unless there is no such thing in the space.
func (s gpuSpace) shippedOr(e gpu.Entry, key Key) gpu.Entry {
	crown, ok := shippedGPU(s.Box)[key.String()]
	if !ok {
		return e
	}
	sp, err := s.space()
	if err != nil {
		return e
	}
	shipped, err := sp.Parse(crown.Schedule)
	if err != nil {
		return e
	}
	return shipped
}

func (s gpuSpace) names(list func(*gpu.Space) []gpu.Entry) (all []string) {
	if sp, err := s.space(); err == nil {
		for _, e := range list(sp) {
			all = append(all, e.Name())
		}
	}
	return all
}

func (s gpuSpace) Plain() string {
	return strings.Join(s.names(func(sp *gpu.Space) []gpu.Entry { return []gpu.Entry{sp.Plain()} }), "")
}

func (s gpuSpace) Starts() []string { return s.names((*gpu.Space).Starts) }

func (s gpuSpace) Neighbours(name string) []string {
	return s.names(func(sp *gpu.Space) []gpu.Entry {
		if e, ok := sp.Named(name); ok {
			return sp.Neighbours(e)
		}
		return nil
	})
}

func (s gpuSpace) Name(language, text string) (string, error) {
	if language != "" && language != string(s.target.Language) {
		return "", fmt.Errorf("the device takes %s, and not %.40q", s.target.Language, language)
	}
	sp, err := s.space()
	if err != nil {
		return "", err
	}
	e, err := sp.Parse(text)
	if err != nil {
		return "", err
	}
	return e.Name(), nil
}

// Build leaves the compiling to the table, which emits a variant before it judges or checks it.
func (s gpuSpace) Build(name string) (_ *abi.Variant, futile bool, _ error) {
	sp, err := s.space()
	if err != nil {
		return nil, false, err
	}
	e, ok := sp.Named(name)
	if !ok {
		return nil, false, ErrNoVariant
	}
	return s.newVariant(e), false, nil
}
