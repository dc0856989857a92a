package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// A probe's calls grow until one takes so long that a larger would be no faster.
const longCall = 20 * time.Millisecond

// patience ends a probe by the host's clock, whatever the device's says.
const patience = 2 * time.Second

// GPUBandwidth returns the best rate in GB/s at which a kernel reads a device's memory, and how many bytes it went through.
// That is four times the largest cache of any GPU, unless the device is slow or short of memory.
func GPUBandwidth(driver hal.Driver) (gbs float64, swept int, err error) {
	const copies, strip = 4, 4 * kernels.SweepLines * kernels.SweepWords
	most := min(256<<20, driver.Info().BindingBytes, min(driver.Free(), driver.Info().Memory)/(2*copies))
	for _, e := range gpu.Sweeps() {
		k, err := checked(driver, e)
		if err != nil {
			return 0, 0, err
		}
		size, each := 0, time.Duration(0)
		for next := min(1<<20, most); next > size && each < longCall; next = min(4*size, most) {
			size = next
			if each, err = timeCall(driver, k, kernelsgen.Sweep[int]{Strips: max(size/strip, 1)}.Call(), copies); err != nil {
				return 0, 0, err
			}
		}
		if rate := float64(max(size/strip, 1)*strip) / float64(each); rate > gbs { // the smaller calls stayed in the caches
			gbs, swept = rate, copies*size
		}
	}
	return gbs, swept, nil
}

// GPUPeak returns the best rate in GMAC/s of a device's plans for many tokens, on operands that stay in its caches as far as those
// can hold a few MiB, and the variant that reached it. The defaults come first, and the rest only until the context ends.
func GPUPeak(ctx context.Context, driver hal.Driver) (gmacs float64, variant string, err error) {
	const columns = 2048
	var failures error
	for _, e := range peakPlans(driver.Info().Target) {
		if ctx.Err() != nil && gmacs > 0 {
			break
		}
		k, err := checked(driver, e)
		for rows, each, start := 256, time.Duration(0), time.Now(); err == nil && rows <= 4096 && each < longCall && time.Since(start) < patience; rows *= 2 {
			call := kernelsgen.MatMul[int]{Rows: rows, Tokens: rows / 4, Blocks: columns / e.Kernel.Weights.Weights, Stride: rows}
			each, err = timeCall(driver, k, call.Call(), 1)
			if rate := float64(rows) * float64(call.Tokens*columns) / float64(each); err == nil && rate > gmacs {
				gmacs, variant = rate, k.Name
			}
		}
		failures = cmp.Or(failures, err)
	}
	if gmacs == 0 {
		return 0, "", cmp.Or(failures, errors.New("the device has no plan for many tokens"))
	}
	return gmacs, variant, nil
}

func peakPlans(t gpu.Target) (all []gpu.Entry) {
	var formats []quant.Format
	for _, name := range []string{"Q4_K", "Q8_0", "F16"} {
		f, _ := quant.Lookup(name)
		formats = append(formats, f)
	}
	all = slices.DeleteFunc(t.Entries(formats...), func(e gpu.Entry) bool { return e.Kernel.Name != "MatMul" || e.Races&abi.Many == 0 })
	slices.SortStableFunc(all, func(a, b gpu.Entry) int { return cmp.Compare(b.Default&abi.Many, a.Default&abi.Many) })
	return all
}

// checked emits a variant, and refuses one that is wrong, as that may be fast.
func checked(driver hal.Driver, e gpu.Entry) (*hal.Kernel, error) {
	k, err := hal.Emit(driver.Info().Target, e)
	if err != nil {
		return nil, err
	}
	return k, hal.Check(driver, k, 1)
}

// timeCall returns the least mean time of a call in a few runs of them, which take turns among copies of the first buffer.
func timeCall(driver hal.Driver, k *hal.Kernel, call abi.Call[int], copies int) (least time.Duration, _ error) {
	const ordinary = 0x2c // a code, and a part of a normal float of any width
	var trial verify.Trial
	for i := range k.Program.Params {
		trial.Params = append(trial.Params, uint32(call.Params[i]))
	}
	for _, buf := range k.Program.Arguments() {
		if buf.Layout != nil { // as all but a workspace have
			trial.Before = append(trial.Before, bytes.Repeat([]byte{ordinary}, buf.Layout.Bytes(trial.Params)))
		}
	}
	rig, err := hal.NewRig(driver, k, trial, copies)
	if err != nil {
		return 0, err
	}
	defer rig.Close()
	for run, calls, start := 0, 1, time.Now(); run < 4 && time.Since(start) < patience; run++ { // the first only says how many calls fill the time
		took, err := rig.Time(k, calls)
		if err != nil {
			return 0, err
		}
		each := max(took/time.Duration(calls), 1)
		if calls = min(int(longCall/each)+1, int(patience/max(time.Since(start), 1))+1, 64); run < 2 || each < least {
			least = each
		}
	}
	return least, nil
}
