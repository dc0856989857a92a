package bench

import (
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// Limits is the most that the box can do on a test's threads, and the share of that which the test reached.
// A limit is 0 on a GPU, unless the [Plan] has it, and where its probe cannot be compiled.
type Limits struct {
	Bandwidth      float64 `json:"bandwidth_gb_s"` // the best read of memory
	Peak           float64 `json:"peak_gmac_s"`    // of the multiply instructions that Format needs
	Format         string  `json:"peak_format"`    // the one with the most of the test's products
	BandwidthShare float64 `json:"bandwidth_share"`
	PeakShare      float64 `json:"peak_share"`
}

// A gauge measures the limits. A shared box's change from minute to minute, so it is read after every repetition.
type gauge struct {
	isas    []string
	probes  map[*kernels.Kernel][]abi.Variant
	threads int
	memory  []byte
	own     bool // it allocated that

	bandwidth, peak Speed
}

// farBytes is more than a last-level cache holds.
const farBytes = 384 << 20

// newGauge reads the model's own weights if they are large enough, which adds nothing to the peak of memory.
func newGauge(isas []string, threads int, weights []byte) (g *gauge, err error) {
	g = &gauge{isas: isas, probes: map[*kernels.Kernel][]abi.Variant{}, threads: threads, memory: weights[:min(len(weights), 2*farBytes)]}
	g.own = len(g.variants(kernels.Read)) > 0 && len(weights) < farBytes
	if g.own {
		g.memory, err = mmap.Alloc(farBytes)
		for i := 0; i < len(g.memory); i += 4 << 10 { // pages that were never written are all one page
			g.memory[i] = 1
		}
	}
	return g, err
}

// variants compiles a probe. There are none where only portable Go runs, or the system allows no executable memory.
func (g *gauge) variants(k *kernels.Kernel) []abi.Variant {
	if g.probes[k] != nil {
		return g.probes[k]
	}
	for _, name := range g.isas {
		isa, _ := catalogue.ISA(name)
		for _, e := range catalogue.Probes(isa, k) {
			if v, _, err := e.Load(); err == nil {
				g.probes[k] = append(g.probes[k], v)
			}
		}
	}
	return g.probes[k]
}

func (g *gauge) close() {
	if g.own {
		_ = mmap.Free(g.memory) // which fails only for memory that Alloc did not give
	}
}

// read adds a sample to the result's limits.
func (g *gauge) read(r *Result) {
	g.bandwidth.add(bandwidth(g.variants(kernels.Read), g.threads, g.memory))
	g.peak.add(peak(g.variants(peakOf(r.Format)), g.threads))
	r.Bandwidth, r.Peak = g.bandwidth.Mean, g.peak.Mean
}

// Roofs measures the CPU's bandwidth in GB/s, and its peak in GMAC/s for each of some formats. All
// are 0 where only portable kernels run.
func Roofs(isas []string, threads int, formats []string) (gbs float64, gmacs map[string]float64, err error) {
	g, err := newGauge(isas, threads, nil)
	if err != nil {
		return 0, nil, err
	}
	defer g.close()
	gmacs, peaks := map[string]float64{}, map[*kernels.Kernel]float64{} // formats that multiply alike get one figure
	for _, name := range formats {
		k := peakOf(name)
		if _, ok := peaks[k]; !ok {
			peaks[k] = peak(g.variants(k), threads)
		}
		gmacs[name] = peaks[k]
	}
	return bandwidth(g.variants(kernels.Read), threads, g.memory), gmacs, nil
}

// peakOf is the probe that multiplies as a format does here. A name that is no format's stands for floats.
func peakOf(name string) *kernels.Kernel {
	format, ok := quant.Lookup(name)
	if !ok {
		format, _ = quant.Lookup("F32")
	}
	return kernels.Peak(format, runtime.GOARCH == "arm64")
}

// fastest runs each of a kernel's variants on all threads at once, and returns the best rate, in work a nanosecond.
// A variant's rate is the median of its trials. job returns the work that one thread did.
func fastest(variants []abi.Variant, threads int, job func(v abi.Variant, thread int, args *abi.Args) int) (best float64) {
	const trials = 3
	args := make([]abi.Args, threads)
	for _, v := range variants {
		var rates [trials]float64
		for trial := range rates {
			var group sync.WaitGroup
			work, start := make([]int, threads), time.Now()
			for thread := range threads {
				group.Go(func() { work[thread] = job(v, thread, &args[thread]) })
			}
			group.Wait()
			rates[trial] = float64(threads*work[0]) / float64(time.Since(start))
		}
		slices.Sort(rates[:])
		best = max(best, rates[trials/2])
	}
	return best
}

func bandwidth(variants []abi.Variant, threads int, memory []byte) float64 {
	const call = 2 << 20
	threads = max(min(threads, len(memory)/call), 1)
	share := len(memory) / threads / call * call
	return fastest(variants, threads, func(v abi.Variant, thread int, args *abi.Args) int {
		streams := max(v.Steps["stream"], 1)
		for at := thread * share; at < (thread+1)*share; at += call {
			v.Invoke(args, kernelsgen.Read[unsafe.Pointer]{
				X: unsafe.Pointer(&memory[at]), Out: unsafe.Pointer(&args.Scratch), Streams: streams, Lines: call / streams / kernels.ProbeLine / 4,
			}.Call())
		}
		return share
	})
}

func peak(variants []abi.Variant, threads int) float64 {
	const calls, products = 64, 1 << 25
	operands := make([]float32, 2*16*kernels.PeakDepth)
	for i := range operands {
		operands[i] = 1e-3 // any bytes do as codes, but a float must not be subnormal
	}
	return fastest(variants, threads, func(v abi.Variant, _ int, args *abi.Args) int {
		rows, tokens := v.Steps["row"], v.Steps["token"]
		rounds := products / (rows * tokens * kernels.PeakDepth)
		call := kernelsgen.Peak[unsafe.Pointer]{
			W: unsafe.Pointer(&operands[0]), X: unsafe.Pointer(&operands[0]), Out: unsafe.Pointer(&args.Scratch), Rows: rows, Tokens: tokens, Rounds: rounds,
		}.Call()
		for range calls {
			v.Invoke(args, call)
		}
		return calls * rounds * rows * tokens * kernels.PeakDepth
	})
}
