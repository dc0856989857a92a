package catalogue

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// A variant's name spells its whole schedule, so any binary can make it from that. After the kernel, format and instruction
// set comes the tile if there is one, as rows x tokens, and p with the KiB that it prefetches. The other choices follow:
//
//	matmul_q4_k_avx2_32x1p1_group2

// Name is unique, and is also the variant's symbol and the stem of its files.
func (e Entry) Name() string { return join(e.Kernel.Name, e.Kernel.Format, e.ISA.Name, e.tag) }

// Description is the name that the variants of one description share.
func (e Entry) Description() string { return join(e.Kernel.Name, e.Kernel.Format) }

func join(parts ...string) string {
	return strings.ToLower(strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), "_"))
}

// head is a tile's part in a name.
type head struct{ wide, tall, prefetch int }

func (t tile) head(s codegen.Schedule) head {
	h := head{wide: s.Axes[t.wide].Step(), tall: s.Axes[t.tall].Step()}
	if len(t.streamed) > 0 {
		h.prefetch = s.Prefetch[t.streamed[0]] >> 10
	}
	return h
}

func (h head) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%dx%dp%d", h.wide, h.tall, h.prefetch), "p0")
}

// implied is the schedule that a head alone stands for. A prefetch runs on into the next panel of rows, so with one each
// panel is a stream.
func (f *form) implied(h head) codegen.Schedule {
	t, s := tileOf(f.kernel), f.Base
	if f.kernel.Signature == "MatMul" && h.prefetch > 0 {
		s = s.With(t.wide, codegen.Streams, h.wide/quant.PanelRows)
	}
	return t.prefetching(s.With(t.tall, codegen.Tile, h.tall), h.prefetch<<10)
}

func (f *form) entry(s codegen.Schedule, cost float64) Entry {
	e, t := Entry{Kernel: f.kernel, ISA: f.isa, Schedule: s, cost: cost}, tileOf(f.kernel)
	if t.tall == "" {
		e.tag = f.Tag(s, f.Base)
	} else {
		e.tag = join(t.head(s).String(), f.Tag(s, f.implied(t.head(s)).With(t.wide, codegen.Tile, s.Get(t.wide, codegen.Tile))))
	}
	return e
}

var headText = regexp.MustCompile(`^(\d{1,3})x(\d{1,2})(?:p(\d))?`)

// named is the inverse of [form.entry].
func (f *form) named(name string) (Entry, bool) {
	tag, ok := strings.CutPrefix(name, Entry{Kernel: f.kernel, ISA: f.isa}.Name())
	if !ok {
		return Entry{}, false
	}
	tag = strings.TrimPrefix(tag, "_")
	s, t := f.Base, tileOf(f.kernel)
	if m := headText.FindStringSubmatch(tag); m != nil && t.tall != "" {
		number := func(i int) int { n, _ := strconv.Atoi(cmp.Or(m[i], "0")); return n }
		s, ok = f.ParseTag(tag[len(m[0]):], f.implied(head{number(1), number(2), number(3)}))
		s = s.With(t.wide, codegen.Tile, number(1)/s.Get(t.wide, codegen.Streams)/s.Get(t.wide, codegen.Lanes))
	} else {
		s, ok = f.ParseTag(tag, s)
	}
	e := f.entry(s, 0)
	return e, ok && e.Name() == name && f.Check(s) == nil
}

// Named returns the variant of a name, if that is in the job's space on any instruction set.
func (j Job) Named(name string) (Entry, bool) {
	for _, isa := range allISAs() {
		if !slices.Contains(strings.Split(name, "_"), isa.Name) {
			continue
		}
		for _, f := range j.forms(isa) {
			if e, ok := f.named(name); ok {
				return e, true
			}
		}
	}
	return Entry{}, false
}

// Named returns the variant of a name, whether the binary has it or only a search would make it.
func Named(name string) (Entry, bool) {
	stem := strings.Replace(name, "matmulunpacked_", "matmul_", 1)
	for _, j := range jobs(quant.All()) {
		if !strings.HasPrefix(stem, join(j.Kernel.Name, j.Kernel.Format)+"_") {
			continue
		}
		if e, ok := j.Named(name); ok {
			return e, true
		}
	}
	fixed := fixedEntries(quant.All())
	if i := slices.IndexFunc(fixed, func(e Entry) bool { return e.Name() == name }); i >= 0 {
		return fixed[i], true
	}
	return Entry{}, false
}

// Find returns the kernel of a name and a format, or nil.
func Find(name, format string) *kernels.Kernel { return kernels.Find(name, format, quant.All()) }
