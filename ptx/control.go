package ptx

import (
	"fmt"
	"maps"
	"slices"

	"github.com/crown/crown/ir"
)

func (e *emitter) body(body []*ir.Node) (err error) {
	for i, n := range body {
		switch {
		case n.Op == ir.OpLoop:
			err = e.loop(n)
		case n.OnFragments():
			err = e.fragment(body[i:])
		case e.copies.omitted[n]:
		case e.copies.at[n] != nil:
			e.copyAsync(e.copies.at[n])
		case n.Op.Loads():
			e.load(n)
		case n.Op.Stores():
			e.store(n)
		case n.Op == ir.OpBarrier:
			e.barrier()
		case n.Op == ir.OpAssume || n.Op == ir.OpPrefetch: // hints
		default:
			err = e.arithmetic(n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *emitter) barrier() {
	if len(e.copies.at) > 0 { // bar.sync alone would leave them in flight
		e.do("cp.async.wait_all")
	}
	e.do("bar.sync", "0")
}

// loop tests at the bottom, and once more on entry if it may be empty.
func (e *emitter) loop(n *ir.Node) error {
	loop := n.Loop
	if loop.Kind == ir.Grid {
		e.define(loop.Index, "mov.u32", fmt.Sprintf("%%ctaid.%c", "xyz"[slices.Index(e.grid, n)]))
		return e.body(loop.Body)
	}
	for i, v := range loop.Carried {
		if e.bind(v, own(v)); v.Type.IsFragment() {
			e.bind(v, e.freshWords(e.fragmentWords(v.Type))...)
		}
		e.bind(loop.Results[i], e.values[v.ID]...)
	}
	e.move(loop.Carried, n.Args[1:])
	e.define(loop.Index, "mov.u32", "0")
	label, index := fmt.Sprintf("$%s_%d", loop.Axis, loop.Index.ID), own(loop.Index)
	if n.MayBeEmpty() {
		e.do("@"+e.compute(predicate, "setp.lt.s32", e.operand(n.Args[0]), "1")+" bra", label+"_end")
	}
	pointers, reads := maps.Clone(e.pointers), maps.Clone(e.reads)
	fmt.Fprintf(&e.code, "%s:\n", label)
	if slices.ContainsFunc(slices.Collect(ir.Walk(loop.Body)), func(n *ir.Node) bool { return n.Op == ir.OpMMA }) { // unrolled, a large tile spills
		e.do(".pragma", `"nounroll"`)
	}
	if err := e.body(loop.Body); err != nil {
		return err
	}
	e.move(loop.Carried, loop.Next)
	e.do("add.s32", index, index, "1")
	e.do("@"+e.compute(predicate, "setp.lt.s32", index, e.operand(n.Args[0]))+" bra", label)
	if n.MayBeEmpty() {
		fmt.Fprintf(&e.code, "%s_end:\n", label)
		e.pointers, e.reads = pointers, reads
	}
	return nil
}

// move assigns all the values at once, so one that is about to be overwritten is set aside first.
func (e *emitter) move(to, from []*ir.Node) {
	var targets, sources []string
	for i := range to {
		targets, sources = append(targets, e.values[to[i].ID]...), append(sources, e.values[from[i].ID]...)
	}
	for i, source := range sources {
		if slices.Contains(targets[:i], source) {
			sources[i] = e.compute(temporary, "mov.b32", source)
		}
	}
	for i, target := range targets {
		e.do("mov.b32", target, sources[i])
	}
}
