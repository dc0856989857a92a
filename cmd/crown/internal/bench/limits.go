package bench

import (
	"runtime"
	"slices"
	"sync"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/mmap"
	"github.com/crown/crown/internal/probe"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// Limits is the most that the box can do on a test's threads, and the share of that which the test reached.
// A limit is 0 on a GPU, and where only portable kernels run.
type Limits struct {
	Bandwidth      float64 `json:"bandwidth_gb_s"` // the best read of memory
	Peak           float64 `json:"peak_gmac_s"`    // of the multiply instructions that Format needs
	Format         string  `json:"peak_format"`    // the one with the most of the test's products
	BandwidthShare float64 `json:"bandwidth_share"`
	PeakShare      float64 `json:"peak_share"`
}

// A gauge measures the limits. A shared box's change from minute to minute, so it is read after every repetition.
type gauge struct {
	variants []abi.Variant
	threads  int
	memory   []byte
	own      bool // it allocated that

	bandwidth, peak Speed
}

// farBytes is more than a last-level cache holds.
const farBytes = 384 << 20

// newGauge reads the model's own weights if they are large enough, which adds nothing to the peak of memory.
func newGauge(isas []string, threads int, weights []byte) (g *gauge, err error) {
	g = &gauge{threads: threads, memory: weights[:min(len(weights), 2*farBytes)]}
	g.variants = slices.DeleteFunc(kernelsgen.Variants(), func(v abi.Variant) bool { return !slices.Contains(isas, v.ISA) })
	reads := slices.ContainsFunc(g.variants, func(v abi.Variant) bool { return v.Kernel == "Read" }) // portable Go has none
	if g.own = reads && len(weights) < farBytes; g.own {
		g.memory, err = mmap.Alloc(farBytes)
		for i := 0; i < len(g.memory); i += 4 << 10 { // pages that were never written are all one page
			g.memory[i] = 1
		}
	}
	return g, err
}

func (g *gauge) close() {
	if g.own {
		_ = mmap.Free(g.memory) // which fails only for memory that Alloc did not give
	}
}

// read adds a sample to the result's limits.
func (g *gauge) read(r *Result) {
	format, _ := quant.Lookup(r.Format)
	g.bandwidth.add(bandwidth(g.variants, g.threads, g.memory))
	g.peak.add(peak(g.variants, g.threads, probe.MixOf(format, runtime.GOARCH == "arm64")))
	r.Bandwidth, r.Peak = g.bandwidth.Mean, g.peak.Mean
}

// Roofs measures the CPU's bandwidth in GB/s, and its peak in GMAC/s for each of some formats. A name that is no
// format's stands for floats. All are 0 where only portable kernels run.
func Roofs(isas []string, threads int, formats []string) (gbs float64, gmacs map[string]float64, err error) {
	g, err := newGauge(isas, threads, nil)
	if err != nil {
		return 0, nil, err
	}
	defer g.close()
	gmacs, byMix := map[string]float64{}, map[probe.Mix]float64{} // formats that multiply alike get one figure
	for _, name := range formats {
		var mix probe.Mix
		if format, ok := quant.Lookup(name); ok {
			mix = probe.MixOf(format, runtime.GOARCH == "arm64")
		}
		if _, ok := byMix[mix]; !ok {
			byMix[mix] = peak(g.variants, threads, mix)
		}
		gmacs[name] = byMix[mix]
	}
	return bandwidth(g.variants, threads, g.memory), gmacs, nil
}

// fastest runs each of a kernel's variants on all threads at once, and returns the best rate, in work a nanosecond.
// A variant's rate is the median of its trials. job returns the work that one thread did.
func fastest(variants []abi.Variant, kernel, format string, threads int, job func(v abi.Variant, thread int, args *abi.Args) int) (best float64) {
	const trials = 3
	args := make([]abi.Args, threads)
	for _, v := range variants {
		if v.Kernel != kernel || v.Format != format {
			continue
		}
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
	return fastest(variants, "Read", "", threads, func(v abi.Variant, thread int, args *abi.Args) int {
		streams := max(v.Steps["stream"], 1)
		args.Buffers[1], args.Params[0], args.Params[1] = unsafe.Pointer(&args.Scratch), uint64(streams), uint64(call/streams/probe.Line/4)
		for at := thread * share; at < (thread+1)*share; at += call {
			args.Buffers[0] = unsafe.Pointer(&memory[at])
			v.Run(args)
		}
		return share
	})
}

func peak(variants []abi.Variant, threads int, mix probe.Mix) float64 {
	const calls, products = 64, 1 << 25
	operands := make([]float32, 2*16*probe.Depth)
	for i := range operands {
		operands[i] = 1e-3 // any bytes do as codes, but a float must not be subnormal
	}
	return fastest(variants, "Peak", mix.String(), threads, func(v abi.Variant, _ int, args *abi.Args) int {
		rows, tokens := v.Steps["row"], v.Steps["token"]
		rounds := products / (rows * tokens * probe.Depth)
		args.Buffers[0], args.Buffers[1], args.Buffers[2] = unsafe.Pointer(&operands[0]), unsafe.Pointer(&operands[0]), unsafe.Pointer(&args.Scratch)
		args.Params[0], args.Params[1], args.Params[2] = uint64(rows), uint64(tokens), uint64(rounds)
		for range calls {
			v.Run(args)
		}
		return calls * rounds * rows * tokens * probe.Depth
	})
}
