package doctor

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/crown/crown/cmd/crown/internal/bench"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/runtime"
)

// A Workload is how much of a model is run, and on how many tokens.
type Workload struct {
	Layers           int
	Prompt, Generate int
	Depth            int // of the long context
}

func (l Workload) context() int { return l.Depth + max(l.Prompt, l.Generate) }

func (l Workload) tests() (all []bench.Test) {
	for _, depth := range []int{0, l.Depth} {
		all = append(all, bench.Test{Prompt: l.Prompt, Depth: depth, Parallel: 1}, bench.Test{Generate: l.Generate, Depth: depth, Parallel: 1})
	}
	return all
}

// leastLayers is the fewest that show a prompt's speed, as most of the last layer runs only for the tokens whose logits are wanted.
const leastLayers = 2

// with returns the workload with fewer layers, or with none if it has the least already.
func (l Workload) with(layers int) Workload {
	if l.Layers <= leastLayers {
		l.Layers = 0
	} else {
		l.Layers = max(layers, leastLayers)
	}
	return l
}

// smaller gives up what tells the least. It has no layers if nothing is left to give up.
func (l Workload) smaller() Workload {
	switch {
	case l.Depth > 4096:
		l.Depth /= 2
	case l.Layers > 4, l.Layers > leastLayers && l.Depth <= 512, l.Depth <= 32:
		l = l.with(l.Layers / 2)
	default:
		l.Prompt = max(l.Prompt/2, min(l.Prompt, 2*abi.MaxFew)) // which still takes the kernels for many tokens
		l.Generate, l.Depth = max(l.Generate/2, 1), l.Depth/2
	}
	return l
}

// less says how a workload falls short of another.
func (l Workload) less(whole Workload) string {
	var parts []string
	if l.Layers < whole.Layers {
		parts = append(parts, fmt.Sprintf("%d of %d layers", l.Layers, whole.Layers))
	}
	if l.Depth < whole.Depth {
		parts = append(parts, fmt.Sprintf("a long context of %d tokens instead of %d", l.Depth, whole.Depth))
	}
	return strings.Join(parts, ", and ")
}

// A sizer estimates what workloads of one shape take on one device.
type sizer struct {
	shape               string
	layers              int
	layer, output, rest amount
	queries, keys       int // channels, of all heads
	device              device
	host                int // bytes of memory, or 0 if that is not known
}

type amount struct{ weights, bytes float64 }

func newSizer(shape string, d device, host int) (sizer, error) {
	s := sizer{shape: shape, device: d, host: host}
	file, err := runtime.DescribeRandom(s.name(Workload{}))
	if err != nil {
		return s, err
	}
	var all amount // of the layers, whose formats differ
	for _, t := range file.Tensors {
		a, part := amount{weights: 1}, &s.rest
		for _, n := range t.Dims {
			a.weights *= float64(n)
		}
		weights, bytes := t.Type.Block()
		a.bytes = a.weights / float64(weights) * float64(bytes)
		switch {
		case strings.HasSuffix(t.Name, ".attn_q.weight"):
			s.layers, s.queries = s.layers+1, t.Dims[1]
		case strings.HasSuffix(t.Name, ".attn_k.weight"):
			s.keys = t.Dims[1]
		case t.Name == "output.weight" || t.Name == "token_embd.weight" && s.output == amount{}:
			s.output = a
		}
		if strings.HasPrefix(t.Name, "blk.") {
			part = &all
		}
		*part = amount{part.weights + a.weights, part.bytes + a.bytes}
	}
	s.layer = amount{all.weights / float64(s.layers), all.bytes / float64(s.layers)}
	return s, nil
}

func (s sizer) name(l Workload) string {
	if l.Layers == s.layers || l.Layers == 0 {
		return "random:" + s.shape + ":Q4_K_M"
	}
	return fmt.Sprintf("random:%s@%d:Q4_K_M", s.shape, l.Layers)
}

// fit returns the largest workload that fits, and names what was too short for a larger.
func (s sizer) fit(l Workload, inTime func(Workload) bool) (_ Workload, short string) {
	var memory, time string
	for l.Layers > 0 && !s.fitsMemory(l) {
		l, memory = l.with(l.Layers-1), "memory"
	}
	for l.Layers > 0 && !inTime(l) {
		l, time = l.smaller(), "time"
	}
	return l, strings.Join(strings.Fields(memory+" "+time), " and ")
}

func (s sizer) weightBytes(l Workload) float64 { return s.rest.bytes + float64(l.Layers)*s.layer.bytes }

func (s sizer) cacheBytes(l Workload, tokens int) float64 {
	return float64(l.Layers) * float64(tokens*2*2*s.keys)
}

// fitsMemory leaves a part of the host to other programs. The host has the weights as they are made, and again as they are
// repacked unless the device's memory is its own.
func (s sizer) fitsMemory(l Workload) bool {
	onDevice, onHost := 1.1*s.weightBytes(l)+s.cacheBytes(l, l.context()), s.weightBytes(l)
	if !s.device.Info.Discrete {
		onHost += onDevice
	}
	free := cmp.Or(s.device.Free, s.device.Info.Memory) // which is 0 for a CPU
	return (free == 0 || onDevice <= 0.85*float64(free)) && (s.host == 0 || onHost <= 0.6*float64(s.host))
}

// load is how long it takes to make the weights, repack them and upload them.
func (s sizer) load(l Workload) time.Duration {
	const gbs = 0.4
	return time.Duration(s.weightBytes(l) / gbs)
}

// prefill is how long tokens take after so many others, at half of the device's limits. A device with none counts as slow.
func (s sizer) prefill(l Workload, tokens, depth int) time.Duration {
	macs := float64(l.Layers)*float64(tokens)*(s.layer.weights+float64(s.queries)*float64(2*depth+tokens)) + s.output.weights
	bytes := float64(l.Layers)*s.layer.bytes + s.output.bytes + s.cacheBytes(l, depth)
	return time.Duration(2 * (macs/cmp.Or(s.device.Limits.Peak, 5) + bytes/cmp.Or(s.device.Limits.Bandwidth, 2)))
}

func (s sizer) test(l Workload, t bench.Test) time.Duration {
	return (repetitions + 2) * time.Duration(max(t.Generate, 1)) * s.prefill(l, max(t.Prompt, 1), t.Depth)
}

// timing has a third more than the work, for the driver to compile in.
func (s sizer) timing(l Workload) time.Duration {
	total := s.load(l) + s.prefill(l, l.Depth, 0)
	for _, t := range l.tests() {
		total += s.test(l, t)
	}
	return total * 4 / 3
}

// tuning leaves most of the time to races.
func (s sizer) tuning(l Workload) time.Duration { return 5*s.load(l) + 8*s.prefill(l, 120, 0) }
