package gpu

import (
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

const (
	sliceWeights = 64 // of a row, that a thread takes at a time from a long block
	tileValues   = 16 // in a thread's tile of rows and tokens
	usualTokens  = 8  // that a workgroup takes of a few; others take half or twice as many
)

// decodePlans returns the bases of a format's products with one token or a few.
func (t Target) decodePlans(f quant.Format) []Entry { return t.splitPlans(kernels.MatMul(f)) }

// splitPlans are [wideLoads], with bytes multiplied as they are or as floats. A joint matmul has those for one token.
func (t Target) splitPlans(k *kernels.Kernel) (all []Entry) {
	add := func(one, few string, s codegen.Schedule, leads abi.Classes) {
		if k.Joint != nil {
			all = append(all, Entry{Kernel: k, Plan: one, Schedule: s, Races: abi.One, Default: leads & abi.One})
			return
		}
		all = append(all,
			Entry{Kernel: k, Plan: one, Schedule: s, Races: abi.One | abi.Few, Default: leads & abi.One},
			Entry{Kernel: k, Plan: few, Schedule: forTokens(s, usualTokens, threads), Races: abi.Few | abi.Many, Default: leads & abi.Few})
	}
	bytes := len(k.AxesAmong("weight")) > 0
	leads := abi.Any
	if bytes && !t.Dot {
		leads = 0
	}
	add("splitk", "tokens", wideLoads(k), leads)
	if bytes {
		add("floats", "floattokens", floats(k), abi.Any&^leads)
	}
	return all
}

// wideLoads is the matmul for one token. A workgroup takes a panel of rows, and deals the slices of their blocks out to its threads.
// A thread has as many adjacent rows as fill the widest load, and a slice is written out, so that all its loads start together.
func wideLoads(k *kernels.Kernel) codegen.Schedule {
	tile, cuts, groups := access.Widest/4, 0, 1
	for _, f := range k.Formats() {
		if f.Float != 0 {
			tile = max(tile, access.Widest/f.Float.Size())
		} else if f.Groups() > 1 {
			cuts, groups = max(cuts, slicesOf(f)), max(groups, f.Groups()/slicesOf(f))
		}
	}
	across := quant.PanelRows / tile
	s := codegen.Schedule{Axes: axes{
		"row":   {Grid: true, Adjacent: true, Tile: tile, Lanes: across},
		"token": {Grid: true},
		"block": {Slices: cuts, Lanes: threads / across},
	}}
	others := axes{"chunk": {Grid: true}, "group": {Unroll: groups}, "min": {Unroll: groups}, "column": {Unroll: 8}}
	for _, axis := range k.AxesAmong("chunk", "group", "min", "column") {
		s.Axes[axis] = others[axis]
	}
	return s
}

// floats is [wideLoads] for a device that has no fast way to multiply bytes. It takes more code and registers for each weight, so
// it writes out only as many as share their words.
func floats(k *kernels.Kernel) codegen.Schedule {
	s, groups := wideLoads(k).With("weight", codegen.Floats, 1), 1
	for _, f := range k.Formats() {
		groups = max(groups, groupsPerWord(f))
	}
	return s.With("group", codegen.Unroll, groups)
}

// slicesOf is how many slices a format's block is cut into.
func slicesOf(f quant.Format) int {
	n := 1
	for f.Groups()%(2*n) == 0 && f.Weights/(2*n) >= sliceWeights {
		n *= 2
	}
	return n
}

// forTokens has a workgroup of so many threads take so many tokens. A tile of them shares the unpacking of each weight.
func forTokens(s codegen.Schedule, tokens, threads int) codegen.Schedule {
	tile := tileValues / s.Get("row", codegen.Tile)
	across := tokens / tile
	s = s.With("block", codegen.Lanes, threads/across/s.Get("row", codegen.Lanes))
	s.Axes["token"] = codegen.Split{Grid: true, Tile: tile, Lanes: across}
	return s
}

// Shape is what a matmul's default and its crown go by, besides the class. A number is 0 if it does not matter.
type Shape struct {
	Rows, Columns int // of the matrix, or of a joint matmul's together
	Tokens        int // the most
}

// ShapeOf returns that of a call. The split of K goes by the matrix for one token, unless the launch takes longer than the
// reading. A few tokens are rounded up to what one workgroup then takes. A driver on the CPU gains less than it loses in compiling.
func (t Target) ShapeOf(rows, columns, tokens int) Shape {
	const leastWeights = 1 << 20
	switch {
	case t.Software:
	case tokens == 1 && rows*columns >= leastWeights:
		return Shape{Rows: rows, Columns: columns}
	case tokens > 1 && tokens <= usualTokens/2:
		return Shape{Tokens: usualTokens / 2}
	case tokens > usualTokens && tokens <= abi.MaxFew:
		return Shape{Tokens: abi.MaxFew}
	}
	return Shape{}
}

// Plans returns the bases of a matmul, plain or joint.
func (t Target) Plans(k *kernels.Kernel) []Entry {
	if k.Joint != nil {
		return t.splitPlans(k)
	}
	return t.matMuls(k.Weights)
}

// MatMul returns a matmul's default for a class of calls that it serves, and a shape that [Target.ShapeOf] gives those.
func (t Target) MatMul(k *kernels.Kernel, class abi.Classes, shape Shape) Entry {
	plans := t.Plans(k)
	e := plans[slices.IndexFunc(plans, func(e Entry) bool { return e.Default&class != 0 })]
	description, err := k.IR() // whose error emitting reports
	switch {
	case err != nil:
	case shape.Tokens > usualTokens && t.Threads >= 2*threads && t.Scratch >= 32<<10: // K gets back the threads that tokens take
		return t.family(description, e).entry(forTokens(e.Schedule, shape.Tokens, 2*threads))
	case shape.Tokens > 0:
		return t.family(description, e).entry(forTokens(e.Schedule, shape.Tokens, threads))
	case shape.Rows > 0:
		return t.family(description, e).entry(t.forMatrix(e, shape))
	}
	return e
}

// usualJoint stands for all joint matmuls, of which a device has only its model's.
func (t Target) usualJoint() Entry {
	formats, _ := kernels.ParseJoint("Q4_K+Q4_K+Q6_K", quant.All())
	return t.MatMul(kernels.JointMatMul(formats...), abi.One, Shape{})
}

// forMatrix gives a workgroup as many rows as leave enough workgroups, and as many of its other threads to K as a row keeps busy.
func (t Target) forMatrix(e Entry, shape Shape) codegen.Schedule {
	const (
		enough = 2 * 132    // for the largest GPU's multiprocessors
		plenty = 4 * enough // so that the last to start are a small share
	)
	s, rows, least := e.Schedule, quant.PanelRows, quant.PanelRows
	tile, most := s.Get("row", codegen.Tile), tileRows
	if t.Language == PTX { // NVIDIA's caches fetch 32 bytes at a time; others would fetch a whole panel for a part of it
		least = tile
	}
	if e.Kernel.Joint != nil {
		most = kernels.Chunk
	}
	for rows > least && shape.Rows/rows < enough {
		rows /= 2
	}
	for rows < most && shape.Rows/(2*rows) >= plenty {
		rows *= 2
	}
	f := e.Kernel.Formats()[0]
	across, units := rows/tile, shape.Columns/f.Weights*slicesOf(f)
	lanes := threads / across
	for lanes*across > max(t.Subgroup, leastRows) && -units&(lanes-1) > units/8 { // too many would idle in the last step
		lanes /= 2
	}
	return s.With("row", codegen.Lanes, across).With("block", codegen.Lanes, lanes)
}
