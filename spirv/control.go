package spirv

import (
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
			e.ids[n.ID] = e.fragment(n)
		case n.Op.Loads():
			e.ids[n.ID] = e.load(n)
		case n.Op.Stores():
			e.store(n)
		case n.Op == ir.OpBarrier:
			const semantics = memorySemanticsAcquireReleaseMask | memorySemanticsWorkgroupMemoryMask | memorySemanticsUniformMemoryMask
			e.code.add(opControlBarrier, e.int(scopeWorkgroup), e.int(scopeWorkgroup), e.int(semantics))
		case n.Op == ir.OpAssume || n.Op == ir.OpPrefetch: // hints
		default:
			e.ids[n.ID], err = e.arithmetic(n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *emitter) label(block id) {
	e.code.add(opLabel, block)
	e.current = block
}

// loop tests at the top, so only its header dominates what follows.
func (e *emitter) loop(n *ir.Node) error {
	loop := n.Loop
	if loop.Kind == ir.Grid {
		e.ids[loop.Index.ID] = e.pure(opCompositeExtract, e.word, e.workgroup, uint32(slices.Index(e.grid, n)))
		return e.body(loop.Body)
	}
	before, header, body, latch, after := e.current, e.newID(), e.newID(), e.newID(), e.newID()
	e.code.add(opBranch, header)
	e.label(header)
	start := append([]id{e.int(0)}, e.idsOf(n.Args[1:])...)
	var holes []int // where the phis await the next iteration's values
	for i, v := range append([]*ir.Node{loop.Index}, loop.Carried...) {
		e.ids[v.ID] = e.instruction(opPhi, e.laneType(v.Type), start[i], before, 0, latch)
		holes = append(holes, len(e.code)-2)
	}
	e.names.add(opName, append([]uint32{e.ids[loop.Index.ID]}, text(loop.Axis)...)...)
	more, known := e.instruction(opSLessThan, e.boolean, e.ids[loop.Index.ID], e.ids[n.Args[0].ID]), maps.Clone(e.known)
	e.code.add(opLoopMerge, after, latch, loopControlMaskNone)
	e.code.add(opBranchConditional, more, body, after)

	e.label(body)
	if err := e.body(loop.Body); err != nil {
		return err
	}
	e.code.add(opBranch, latch)

	e.label(latch)
	index := e.instruction(opIAdd, e.word, e.ids[loop.Index.ID], e.int(1))
	e.code.add(opBranch, header)
	for i, next := range append([]id{index}, e.idsOf(loop.Next)...) {
		e.code[holes[i]] = next
	}
	e.label(after)
	e.known = known
	for i, result := range loop.Results {
		e.ids[result.ID] = e.ids[loop.Carried[i].ID]
	}
	return nil
}

// guarded runs an access in the threads that its condition, if it has one, picks. The others get 0.
func (e *emitter) guarded(n *ir.Node, access func() id) id {
	if n.Op != ir.OpLoadIf && n.Op != ir.OpStoreIf {
		return access()
	}
	condition := e.pure(opINotEqual, e.boolean, e.ids[n.Args[len(n.Args)-1].ID], e.int(0))
	before, then, after, known := e.current, e.newID(), e.newID(), maps.Clone(e.known)
	e.code.add(opSelectionMerge, after, selectionControlMaskNone)
	e.code.add(opBranchConditional, condition, then, after)
	e.label(then)
	v := access()
	e.code.add(opBranch, after)
	e.label(after)
	if e.known = known; n.Type == ir.Void {
		return 0
	}
	return e.instruction(opPhi, e.laneType(n.Type), v, then, e.constant(e.laneType(n.Type), 0), before)
}
