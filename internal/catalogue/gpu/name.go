package gpu

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Named returns the variant of a name, if that is in the space.
func (sp *Space) Named(name string) (Entry, bool) {
	for _, f := range sp.families {
		tag, ok := strings.CutPrefix(name, f.base.Name())
		if !ok {
			continue
		}
		s, ok := f.ParseTag(tag, f.Base)
		if e, err := sp.Entry(s); ok && err == nil && e.Name() == name {
			return e, true
		}
	}
	return Entry{}, false
}

// Named returns the device's variant of a name, whether it is a base or only a search or a model would ask for it.
func (t Target) Named(name string) (Entry, bool) {
	base, ok := t.Base(name)
	if !ok {
		return Entry{}, false
	}
	sp, err := t.Space(base, abi.Any)
	if err != nil {
		return Entry{}, false
	}
	return sp.Named(name)
}

// Base returns a base of the kernel that a variant's name starts with.
func (t Target) Base(name string) (Entry, bool) {
	stem, _, _ := strings.Cut(name, "_gpu")
	kernel, format, _ := strings.Cut(stem, "_")
	if k := kernels.ParseFused(kernel, format, quant.All()); k != nil {
		return t.Fused(k), true
	}
	var all []Entry
	if h, ok := kernels.ParseHeads(format); ok && h.Group > 0 && h.Group <= kernels.MaxQueries && h.Dim > 0 && h.Dim <= kernels.MaxDim {
		e, _ := Attention(h, h.Span > 1)
		if all = []Entry{e}; h.Span > 0 && h.Span <= promptSums && h.Queries()*h.Dim <= promptSums {
			all = append(all, attendPrompt(h))
		}
	} else if formats, ok := kernels.ParseJoint(format, quant.All()); ok {
		all = t.splitPlans(kernels.JointMatMul(formats...))
		stem = strings.ReplaceAll(stem, "+", "_")
	} else if dim, err := strconv.Atoi(format); err == nil && dim > 0 && dim <= kernels.MaxDim {
		all = []Entry{Delta(dim)}
	} else if f, ok := quant.Lookup(format); ok {
		all = append(t.Entries(f), t.Experts(f)...)
	} else {
		all = t.Entries()
	}
	i := slices.IndexFunc(all, func(e Entry) bool { return strings.HasPrefix(e.Name(), stem+"_gpu") })
	return all[max(i, 0)], i >= 0
}

var matrixShape = regexp.MustCompile(`_(?:matrix|bytes)\d+_(\d{1,3})x(\d{1,3})x(\d{1,3})`)

// Named returns the variant of a name, if some device could have it; see [Target.Named].
func Named(name string) (Entry, bool) {
	t := Target{Language: PTX, GPU: codegen.GPU{Threads: 1024, Scratch: 64 << 10, Dot: true, Subgroup: threads}}
	if m := matrixShape.FindStringSubmatch(name); m != nil {
		number := func(i int) int { n, _ := strconv.Atoi(m[i]); return n }
		t.Matrix = ir.Shape{M: number(1), N: number(2), K: number(3)}
		t.ByteMatrices[0] = t.Matrix
	}
	return t.Named(name)
}

// Parse is [Space.Entry] for a schedule's text.
func (sp *Space) Parse(schedule string) (Entry, error) {
	s, err := codegen.ParseSchedule(schedule)
	if err != nil {
		return Entry{}, err
	}
	return sp.Entry(s)
}
