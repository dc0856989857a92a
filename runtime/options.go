package runtime

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"path/filepath"

	"github.com/KimMachineGun/automemlimit/memlimit"

	"github.com/crown/crown/internal/cores"
	"github.com/crown/crown/internal/isa"
	"github.com/crown/crown/internal/override"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/runtime/internal/graph"
	"github.com/crown/crown/runtime/internal/image"
	"github.com/crown/crown/runtime/internal/model"
)

// Options says how to run a model. A field left at zero takes its CROWN_* variable, or else its default; see
// docs/settings.md.
type Options struct {
	Device       string // "auto", "cpu", "cuda", "metal" or "vulkan"
	GPULayers    int    // how many layers, from the last back, go to a GPU; -1 is as many as fit
	ISA          string // the highest instruction set to use, such as "avx2"
	Threads      int    // for a pass with one token
	BatchThreads int    // for a pass with more

	Context    int // the most tokens in a sequence
	MaxContext int // bounds the model's own length, which is taken if Context is 0
	Sequences  int // how many may be open at once; 1 by default
	Parallel   int // how many replies a server may generate at once, if more; it matters to models with windows or states
	MicroBatch int // the most tokens in one forward pass

	// KeyType and ValueType are how the KV cache is kept: "f16", "q8_0" or "q4_0". Unlike all else here, they change logits.
	KeyType, ValueType string

	// A reply guesses up to DraftMax tokens ahead, or none if that is negative, and verifies them in one pass. The guesses
	// are DraftModel's, or without one come from the text so far.
	DraftModel string
	DraftMax   int

	// CacheDir is a folder in which replies keep their texts' KV cache for later runs, with their tokens, unencrypted.
	// CacheSize is the most MiB that it may hold.
	CacheDir  string
	CacheSize int

	// Tune is "use", "off" or "require": what to do about the crowns in TuneFile. Open never runs a race, so it takes
	// "auto" as "use"; package tune does the rest.
	Tune     string
	TuneFile string

	// Override is a folder of edited kernels, from `crown kernels dump`, that run in place of the generated ones. They
	// are code, and run with the program's rights.
	Override string
	// Pin gives slots to variants whatever the crowns say, as "MatMul/Q4_0/one=matmul_q4_0_avx2_16x1p2" with commas
	// between. A shorter key, such as "MatMul", means each slot that starts so and that the variant can hold.
	Pin string

	// MoEStream is "on" or "off": whether a model's experts stay on disk, and are read as they are needed into a cache of
	// MoEStreamCache bytes. That runs on the CPU. To give only the size means "on".
	MoEStream      string
	MoEStreamCache int

	Log io.Writer // gets progress and warnings; nil for none
}

// fill gives a field that is zero its setting's value, and checks one that is not.
func fill[T int | string](field *T, s *settings.Setting[T]) (err error) {
	var zero T
	if *field == zero {
		*field, err = s.Value()
	} else {
		*field, err = s.Parse(fmt.Sprint(*field))
	}
	return err
}

const maxSequences = 1 << 10

func (o *Options) complete() error {
	err := cmp.Or(fill(&o.Device, settings.Device), fill(&o.GPULayers, settings.GPULayers),
		fill(&o.ISA, settings.ISA), fill(&o.Tune, settings.Tune), fill(&o.Override, settings.Override), fill(&o.Pin, settings.Pin),
		fill(&o.CacheDir, settings.CacheDir), fill(&o.CacheSize, settings.CacheSize),
		fill(&o.Threads, settings.Threads), fill(&o.BatchThreads, settings.BatchThreads),
		fill(&o.Context, settings.Context), fill(&o.MicroBatch, settings.MicroBatch),
		fill(&o.KeyType, settings.KeyType), fill(&o.ValueType, settings.ValueType),
		fill(&o.DraftModel, settings.DraftModel), fill(&o.DraftMax, settings.DraftMax))
	if err != nil {
		return err
	}
	if err := fill(&o.TuneFile, settings.TuneFile); err != nil && o.Tune == "require" { // a run can do without a home
		return err
	}
	if o.MoEStreamCache != 0 {
		o.MoEStream = cmp.Or(o.MoEStream, "on")
	}
	if err := cmp.Or(fill(&o.MoEStream, settings.MoEStream), fill(&o.MoEStreamCache, settings.MoEStreamCache)); err != nil {
		return err
	}
	if o.Log == nil {
		o.Log = io.Discard
	}
	o.Sequences = cmp.Or(o.Sequences, 1)
	if o.Sequences < 1 || o.Sequences > maxSequences {
		return fmt.Errorf("%d sequences were asked for, want 1 to %d", o.Sequences, maxSequences)
	}
	_, err = isa.UpTo(o.ISA)
	return err
}

// maxSelected bounds the rows of logits in one pass, each of which can take half a megabyte.
const maxSelected = 64

// maxPass bounds the tokens in one pass, and so its buffers. Speed stops growing long before it.
const maxPass = 1 << 14

func (o *Options) placement(m *model.Model) (p graph.Placement, err error) {
	p = graph.Placement{
		Context: cmp.Or(o.Context, m.Context),
		Threads: cmp.Or(o.Threads, cores.Physical()), BatchThreads: cmp.Or(o.BatchThreads, o.Threads, cores.Logical()),
		FreeThreads: o.Threads == 0, FreeBatchThreads: o.Threads == 0 && o.BatchThreads == 0,
	}
	if o.Context == 0 && o.MaxContext > 0 {
		p.Context = min(p.Context, o.MaxContext)
	}
	if p.Context > m.Context {
		if m.Bounded {
			return p, fmt.Errorf("a context of %d tokens was asked for, and the model has only %d positions", p.Context, m.Context)
		}
		fmt.Fprintf(o.Log, "a context of %d tokens is longer than the %d that the model was trained for\n", p.Context, m.Context)
	}
	if p.Tokens = min(cmp.Or(o.MicroBatch, settings.UsualMicroBatch), o.Sequences*p.Context, maxPass); m.Encoder {
		p.Context = min(p.Context, maxPass)
		p.Tokens = max(p.Tokens, p.Context)
	}
	if p.Selected = min(p.Tokens, maxSelected); m.Pooling != model.NoPooling { // whose rows are short
		p.Selected = p.Tokens
	}
	p.Layout = o.layout(m.Graph, p, m.Pooling)
	if p.Memory, err = memoryLimit(); err != nil {
		return p, err
	}
	if p.ISAs, err = isa.UpTo(o.ISA); err == nil {
		p.Overrides, err = override.Read(o.Override, o.Log)
	}
	return p, err
}

// layout gives a model that makes embeddings the pages for a pass of short texts.
func (o *Options) layout(g *graph.Graph, p graph.Placement, pooling model.Pooling) graph.Layout {
	l := g.Layout(o.Sequences, max(o.Sequences, min(o.Parallel, maxSelected)), p.Context, p.Tokens)
	if pooling != model.NoPooling {
		l.Pages = max(l.Pages, 4*graph.PagesFor(p.Tokens))
	}
	return l
}

// memoryLimit is the setting, or else the machine's memory within a container's limit. It is 0 if that is not known.
func memoryLimit() (int, error) {
	mib, err := settings.Memory.Value()
	if mib > 0 || err != nil {
		return mib << 20, err
	}
	total, _ := memlimit.FromSystem()
	if quota, err := memlimit.FromCgroup(); err == nil && (quota < total || total == 0) {
		total = quota
	}
	return int(min(total, math.MaxInt)), nil
}

// images returns the store of a file's prepared images, or nil if there is no home for one.
func images(paths []string, log io.Writer) (*image.Store, error) {
	budget, err := settings.ImageCache.Value()
	if home, homeErr := settings.Home.Value(); err == nil && homeErr == nil {
		return image.New(image.Store{Dir: filepath.Join(home, "images"), Budget: int64(budget) << 20, Source: paths, Log: log}), nil
	}
	return nil, err
}
