package msl

import (
	"fmt"
	"maps"
	"slices"

	"github.com/crown/crown/ir"
)

func (e *emitter) body(body []*ir.Node) (err error) {
	for _, n := range body {
		switch {
		case n.Op == ir.OpLoop:
			err = e.loop(n)
		case n.OnFragments():
			err = e.fragment(n)
		case n.Op.Loads():
			e.load(n)
		case n.Op.Stores():
			e.store(n)
		case n.Op == ir.OpBarrier:
			e.line("threadgroup_barrier(%s);", fences(e.kernel))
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

// fences leaves out device memory, which costs more, if no output is touched until the last barrier is past.
func fences(k *ir.Kernel) string {
	touched := false
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop && n.Loop.Kind == ir.Grid {
			continue
		}
		barrier := false
		for inner := range ir.Walk([]*ir.Node{n}) { // in a loop, what follows a barrier also comes before it
			touched = touched || inner.Buffer != nil && inner.Buffer.Access == ir.Output
			barrier = barrier || inner.Op == ir.OpBarrier
		}
		if touched && barrier {
			return "mem_flags::mem_threadgroup | mem_flags::mem_device"
		}
	}
	return "mem_flags::mem_threadgroup"
}

func (e *emitter) loop(n *ir.Node) error {
	loop := n.Loop
	index := fmt.Sprintf("%s_%d", loop.Axis, loop.Index.ID)
	e.values[loop.Index.ID] = index
	if loop.Kind == ir.Grid {
		e.line("const uint %s = workgroup.%c;", index, "xyz"[slices.Index(e.grid, n)])
		return e.body(loop.Body)
	}
	carried := make([]string, len(loop.Carried))
	for i, v := range loop.Carried {
		carried[i] = e.own(v)
		e.line("%s %s = %s;", types[v.Type], carried[i], e.values[n.Args[1+i].ID])
		e.values[loop.Results[i].ID] = carried[i]
	}
	outer := maps.Clone(e.reads)
	e.open("for (uint %s = 0u; %[1]s < %s; ++%[1]s) {", index, e.values[n.Args[0].ID])
	if err := e.body(loop.Body); err != nil {
		return err
	}
	next := e.valuesOf(loop.Next)
	for i, v := range next { // they are assigned all at once
		if slices.Contains(carried[:i], v) {
			next[i] = e.temporary(types[loop.Next[i].Type], v)
		}
	}
	for i, v := range next {
		if v != carried[i] {
			e.line("%s = %s;", carried[i], v)
		}
	}
	e.close()
	e.reads = outer
	return nil
}

func (e *emitter) valuesOf(nodes []*ir.Node) []string {
	values := make([]string, len(nodes))
	for i, n := range nodes {
		values[i] = e.values[n.ID]
	}
	return values
}
