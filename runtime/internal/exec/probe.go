package exec

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/runtime/internal/graph"
)

// Probe is a stand-in for a model, which tells in a moment how two devices compare: a chain of square Q4_0 matrices.
type Probe struct {
	Width, Matrices int
	Prompt          int           // tokens in its prefill
	Window          time.Duration // for which a pass is repeated, so that the device's clock can rise
}

// UsualProbe has 72 MiB of weights, which is more than most caches hold.
var UsualProbe = Probe{Width: 4096, Matrices: 8, Prompt: 64, Window: 80 * time.Millisecond}

// promptShare is how many tokens a usual request prefills for each that it decodes: llama-bench's 512 and 128.
const promptShare = 4

// Loader is the CPU or a GPU.
type Loader interface {
	Load(context.Context, *graph.Graph, graph.Placement) (graph.Executor, error)
}

// Time is what a device takes to decode one token and to prefill its share of a prompt. It has the threads and the
// instruction sets of a placement.
func (p Probe) Time(ctx context.Context, on Loader, like graph.Placement) (_ time.Duration, err error) {
	d, err := on.Load(ctx, p.graph(), graph.Placement{
		Tokens: p.Prompt, Selected: 1, Context: p.Prompt,
		ISAs: like.ISAs, Threads: like.Threads, BatchThreads: like.BatchThreads, Release: func([]byte) {},
	})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	decode, err := p.fastest(d, 1)
	if err != nil {
		return 0, err
	}
	prefill, err := p.fastest(d, p.Prompt)
	return decode + prefill*promptShare/time.Duration(p.Prompt), err
}

func (p Probe) graph() *graph.Graph {
	format, _ := quant.Lookup("Q4_0")
	zeros := make([]byte, p.Width*p.Width/format.Weights*format.Bytes) // which take as long as any other weights
	g := new(graph.Graph)
	x := g.Embed(&graph.Matrix{Name: "table", Format: format, Rows: quant.PanelRows, Columns: p.Width, Data: zeros})
	for i := range p.Matrices {
		x = g.Project(x, graph.Linear{Matrix: &graph.Matrix{Name: fmt.Sprint(i), Format: format, Rows: p.Width, Columns: p.Width, Data: zeros}})
	}
	g.Logits = g.Select(x)
	return g
}

// fastest runs a pass at least twice, since a GPU records the first.
func (p Probe) fastest(d graph.Executor, tokens int) (time.Duration, error) {
	b := &graph.Batch{
		Tokens: make([]int32, tokens), Positions: make([]int32, tokens), Runs: []graph.Run{{To: tokens}}, Selected: []int32{0}, Greedy: true,
	}
	best := time.Duration(math.MaxInt64)
	for runs, end := 0, time.Now().Add(p.Window); runs < 2 || time.Now().Before(end); runs++ {
		start := time.Now()
		if err := d.Forward(b); err != nil {
			return 0, err
		}
		best = min(best, time.Since(start))
	}
	return max(best, 1), nil // a coarse clock may not have moved
}
