package bench

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/ir"
)

// mostWork is how many ops the interpreter is given in a trial, which takes it some tens of milliseconds.
const mostWork = 1 << 20

// shapes are the sizes of a trial, from the largest down: one that is long, and the others. Each is a prime, and so has a
// tail after the whole steps of any schedule.
var shapes = [][2]uint32{{1061, 37}, {307, 19}, {139, 11}, {67, 5}, {19, 2}, {3, 1}}

// smallTrials shrinks a call into some that the interpreter can make, on the same data: one in which each size is long, the
// smallest ones, and the call itself if it is small enough. It keeps only those that the bounds check accepts.
func smallTrials(k *ir.Kernel, bounds *contract.Bounds, call contract.Call) (trials []verify.Trial) {
	add := func(params []uint32) bool {
		if slices.ContainsFunc(trials, func(t verify.Trial) bool { return slices.Equal(t.Params, params) }) {
			return true
		}
		small := trim(bounds, contract.Call{Buffers: call.Buffers, Params: params})
		checked, err := bounds.Check(small)
		if err != nil || checked.Work > mostWork {
			return false
		}
		t, err := interpret(k, small)
		if err == nil {
			trials = append(trials, t)
		}
		return err == nil
	}
	extents := extentParams(k)
	shrunk := func(long int, shape [2]uint32) []uint32 {
		params := slices.Clone(call.Params)
		for _, i := range extents {
			most := shape[1]
			if i == long {
				most = shape[0]
			}
			params[i] = min(params[i], (params[i]-1)|1, most) // the middle one is odd
		}
		return params
	}
	for _, long := range extents {
		for _, shape := range shapes {
			if add(shrunk(long, shape)) {
				break
			}
		}
		add(shrunk(long, [2]uint32{0, 2}))
	}
	add(shrunk(-1, [2]uint32{1, 1}))
	add(call.Params)
	return trials
}

// extentParams lists the parameters that loops' extents follow from. Others, such as strides, must not shrink, or
// iterations that were apart could come to write the same element.
func extentParams(k *ir.Kernel) (params []int) {
	seen := map[*ir.Node]bool{}
	var visit func(n *ir.Node)
	visit = func(n *ir.Node) {
		if seen[n] || n.Op.Loads() {
			return
		}
		seen[n] = true
		if n.Op == ir.OpParam && n.Type == ir.Int {
			params = append(params, int(n.Imm))
		}
		for _, arg := range n.Args {
			visit(arg)
		}
	}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop {
			visit(n.Args[0])
		}
	}
	return params
}

// trim ends each buffer with the last byte that the call may touch, if the call is sound and stays so.
func trim(bounds *contract.Bounds, call contract.Call) contract.Call {
	var sizes []int
	for _, data := range call.Buffers {
		sizes = append(sizes, len(data))
	}
	spans, err := bounds.Reach(call.Params, sizes, func(slot int) ([]byte, error) { return call.Buffers[slot], nil })
	if err != nil {
		return call
	}
	trimmed := contract.Call{Params: call.Params}
	for i, data := range call.Buffers {
		trimmed.Buffers = append(trimmed.Buffers, data[:spans[i][1]])
	}
	if _, err := bounds.Check(trimmed); err != nil {
		return call
	}
	return trimmed
}

// poison replaces the outputs that the kernel never reads, or a variant that skips a store could pass on what the caller
// left there.
func poison(k *ir.Kernel, buffers [][]byte) [][]byte {
	buffers = slices.Clone(buffers)
	for i, b := range k.Arguments() {
		if b.Access == ir.Output && !slices.Contains(updated(k), i) {
			buffers[i] = irtest.Poison(len(buffers[i]))
		}
	}
	return buffers
}

// updated lists the slots of the outputs that the kernel reads.
func updated(k *ir.Kernel) (slots []int) {
	for n := range ir.Walk(k.Body) {
		if n.Op.Loads() && n.Buffer.Access == ir.Output && !slices.Contains(slots, n.Buffer.Slot) {
			slots = append(slots, n.Buffer.Slot)
		}
	}
	return slots
}

// withOwnOutputs copies the outputs, and shares the inputs.
func withOwnOutputs(k *ir.Kernel, buffers [][]byte) [][]byte {
	buffers = slices.Clone(buffers)
	for i, b := range k.Arguments() {
		if b.Access == ir.Output {
			buffers[i] = bytes.Clone(buffers[i])
		}
	}
	return buffers
}

func interpret(k *ir.Kernel, call contract.Call) (verify.Trial, error) {
	t := verify.Trial{Kernel: k, Params: call.Params, Before: call.Buffers, After: withOwnOutputs(k, call.Buffers)}
	err := k.Run(t.After, t.Params)
	sameNaNs(k, t.After)
	return t, err
}

// infinities has each float's, as the top of a word. A NaN's bits are greater, but for its sign.
var infinities = map[ir.Elem]uint64{ir.F16: 0x7c00 << 48, ir.BF16: 0x7f80 << 48, ir.F32: 0x7f80 << 48, ir.F64: 0x7ff0 << 48}

// sameNaNs sets every bit of each NaN in the outputs that have one kind of float, since its sign and payload differ from
// target to target. It returns the buffers.
func sameNaNs(k *ir.Kernel, buffers [][]byte) [][]byte {
	stored := map[*ir.Buffer][]ir.Elem{}
	for n := range ir.Walk(k.Body) {
		if n.Op.Stores() && !slices.Contains(stored[n.Buffer], n.Elem) {
			stored[n.Buffer] = append(stored[n.Buffer], n.Elem)
		}
	}
	for i, b := range k.Arguments() {
		if len(stored[b]) != 1 || infinities[stored[b][0]] == 0 {
			continue
		}
		size, infinity := stored[b][0].Size(), infinities[stored[b][0]]
		for data := buffers[i]; len(data) >= size; data = data[size:] {
			if data[size-1]&0x7c != 0x7c { // which every NaN has
				continue
			}
			var word [8]byte
			copy(word[8-size:], data[:size])
			if binary.LittleEndian.Uint64(word[:])<<1 > infinity<<1 {
				copy(data[:size], "\xff\xff\xff\xff\xff\xff\xff\xff")
			}
		}
	}
	return buffers
}
