package gpu

import (
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// Fused returns the default variant of a kernel that [kernels.Fuse] made.
func (t Target) Fused(k *kernels.Kernel) Entry { return t.fused(k)[0] }

// FusedSamples returns the defaults that stand for all fused kernels where there is no model: those of a layer of Llama-3.2-1B
// in Q4_K_M, and one that norms heads for a quantized cache.
func (t Target) FusedSamples() (all []Entry) {
	for _, name := range []string{
		"addrmsnormquantizequantize_2048ab_2048x2048bcr_rd_b256g32z0s_re_b256g16z32",
		"copyropeadjacentropeadjacentstorekeysstorevalues_2048ar_2048x64x64rba_512x64x64cbs_512x64sdef_fdg",
		"mergebatchquantize_2048x64abr_2048x2048rc_b256g32z0s",
		"copysilumulquantize_8192ar_r_br_8192x8192rc_b256g16z32",
		"rmsnormropehalvesrotatestorekeys_512x128abr_512x128x128cr_512rds_512x128sefg_q8_0",
	} {
		e, _ := t.Base(name)
		all = append(all, e)
	}
	return all
}

// In a merge a thread takes a few adjacent channels in one load, and several threads share their segments.
const (
	mergedChannels = 4
	mostMergers    = 8 // whose shares meet in one round
)

// fused returns a base for each size of workgroup, the default first. That has a thread for each column of a piece, as far
// as the device allows. Each stage shares out all of the threads in its own way.
func (t Target) fused(k *kernels.Kernel) (all []Entry) {
	usualMost := 512 // which leaves a multiprocessor room for other tokens
	if t.Software {
		usualMost = threads
	}
	description, err := k.IR()
	if err != nil {
		return []Entry{{Kernel: k}} // whose lowering reports it
	}
	columns := 0
	for _, s := range k.Stages {
		columns = max(columns, s.Width/kernels.Pieces(k.Stages))
	}
	if k.Stages[0].Kernel == kernels.MergeBatch {
		columns *= mostMergers / mergedChannels
	}
	most := max(min(t.Threads, ceilPower(columns), t.reducers(description)), kernels.Chunk)
	for size := kernels.Chunk; size <= most; size *= 2 {
		e := Entry{Kernel: k, Plan: fmt.Sprint("threads", size), Schedule: codegen.Schedule{Axes: axes{}}}
		spread(e.Schedule.Axes, description.Body, size)
		if slices.ContainsFunc(all, func(fewer Entry) bool { return fewer.Schedule.String() == e.Schedule.String() }) {
			break // no stage has work for so many
		}
		if size <= usualMost {
			all = append([]Entry{e}, all...)
		} else {
			all = append(all, e)
		}
	}
	return all
}

// reducers is how many threads' shares of the reductions are sure to fit in shared memory, beside a description's own scratch.
func (t Target) reducers(k *ir.Kernel) int {
	const rounds = 3 // that a reduction takes through scratch, at most
	cells := 1
	for n := range ir.Walk(k.Body) {
		switch {
		case n.Op != ir.OpLoop:
		case n.Loop.Kind == ir.Reduce: // with the fold inside it
			cells += rounds
		case isSegments(n):
			cells += mergedChannels * len(n.Loop.Next)
		}
	}
	return (t.Scratch - k.ScratchSize()) / (4 * cells)
}

// spread shares so many threads out among the loops of a fused kernel. The innermost have neighbouring threads.
func spread(roles axes, body []*ir.Node, threads int) {
	for _, n := range body {
		if n.Op == ir.OpLoop {
			split := roleOf(n, threads)
			roles[n.Loop.Axis] = split
			spread(roles, n.Loop.Body, threads/max(split.Lanes, 1))
		}
	}
}

func roleOf(n *ir.Node, threads int) codegen.Split {
	const inFlight = 8 // loads of a thread
	extent, known := n.Args[0].Const()
	axis, lanes := n.Loop.Axis, min(ceilPower(extent), threads)
	steps := (extent + lanes - 1) / lanes
	switch {
	case axis == "token" || axis == "piece":
		return codegen.Split{Grid: true}
	case isSegments(n):
		return codegen.Split{Lanes: min(threads, mostMergers)}
	case slices.ContainsFunc(n.Loop.Body, isSegments):
		return codegen.Split{Lanes: min(ceilPower(extent/mergedChannels), threads), Tile: mergedChannels, Adjacent: true}
	case !known:
		return codegen.Split{}
	case n.Loop.Kind == ir.Reduce:
		return codegen.Split{Lanes: lanes}
	case n.Loop.Kind == ir.Fold && !strings.HasSuffix(axis, "chunk"):
		return codegen.Split{Unroll: gcd(extent, inFlight)}
	case n.Loop.Kind == ir.Fold:
		return codegen.Split{Lanes: lanes, Unroll: gcd(extent, gcd(steps, inFlight))}
	case !hasSharedLoop(n):
		return codegen.Split{Lanes: lanes, Tile: min(steps, inFlight)}
	case strings.HasSuffix(axis, "group"): // a thread adds a few codes sooner than it shuffles them
		return codegen.Split{Lanes: lanes, Major: true}
	}
	return codegen.Split{Lanes: min(lanes, max(threads/kernels.Chunk, 1)), Major: true}
}

// hasSharedLoop reports whether threads can share a loop inside the loop n.
func hasSharedLoop(n *ir.Node) bool {
	for inner := range ir.Walk(n.Loop.Body) {
		if inner.Op == ir.OpLoop && inner.Loop.Kind != ir.Fold {
			return true
		}
	}
	return false
}

func isSegments(n *ir.Node) bool {
	return n.Op == ir.OpLoop && strings.HasSuffix(n.Loop.Axis, "segment")
}

func gcd(a, b int) int {
	if b == 0 {
		return a
	}
	return gcd(b, a%b)
}
