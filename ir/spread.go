package ir

import (
	"encoding/binary"
	"slices"

	"github.com/crown/crown/internal/compiler/fused"
)

// The interpreter spends most of its time finding out what a node is. So it spreads the iterations of a description's
// parallel loop over lanes, and finds out once for them all. These bound the number of lanes.
const (
	leastSpread = 8
	mostSpread  = 128
)

// A spread is what the interpreter keeps of a loop whose iterations can run in step.
type spread struct {
	varies []bool // by ID, whether a value differs between iterations
	values []uint64
}

// newSpread returns nil for a loop whose iterations may see one another's stores, or take different paths.
func newSpread(k *Kernel, loop *Loop) *spread {
	varying := Dependents(loop.Body, func(n *Node) bool { return n == loop.Index })
	varying[loop.Index] = true
	loaded, stored := map[*Buffer]bool{}, map[*Buffer]bool{}
	for n := range Walk(loop.Body) {
		loaded[n.Buffer], stored[n.Buffer] = loaded[n.Buffer] || n.Op.Loads(), stored[n.Buffer] || n.Op.Stores()
		seesLanes := n.Op == OpLane || n.Stride != 0 || n.OnFragments()
		if seesLanes || loaded[n.Buffer] && stored[n.Buffer] || n.Op == OpLoop && varying[n.Args[0]] {
			return nil
		}
	}
	s := &spread{varies: make([]bool, k.Nodes)}
	for n := range varying {
		s.varies[n.ID] = true
	}
	return s
}

// spreadOf returns nil unless the loop is to run in step.
func (m *machine) spreadOf(loop *Loop, extent int) *spread {
	if m.spreads == nil || loop.Kind != Parallel || extent < leastSpread {
		return nil
	}
	if _, known := m.spreads[loop]; !known {
		m.spreads[loop] = newSpread(m.kernel, loop)
	}
	return m.spreads[loop]
}

func (m *machine) runSpread(s *spread, loop *Loop, extent int) error {
	for first := 0; first < extent; first += mostSpread {
		wide := *m
		wide.lanes, wide.varies, wide.spreads = min(extent-first, mostSpread), s.varies, nil
		s.values = slices.Grow(s.values[:0], len(m.values)*wide.lanes)
		wide.values = s.values[:len(m.values)*wide.lanes]
		for id, v := range m.values[:loop.Index.ID] {
			repeat(wide.values[id*wide.lanes:][:wide.lanes], v)
		}
		for lane := range wide.lanes {
			wide.value(loop.Index)[lane] = uint64(first + lane)
		}
		if err := wide.run(loop.Body); err != nil {
			return err
		}
	}
	return nil
}

func repeat(lanes []uint64, v uint64) {
	for i := range lanes {
		lanes[i] = v
	}
}

// quickly does what [machine.step] would for all lanes, if n is one of the commonest ops and nothing is wrong with it.
func (m *machine) quickly(n *Node) bool {
	if len(n.Args) == 0 {
		return false
	}
	out, a := m.value(n), m.value(n.Args[0])
	switch {
	case n.Op == OpLoad:
		return m.races == nil && m.loadAll(n, out, a) && (n.Type != Int || within(out, n.Range))
	case n.Op == OpFMA && n.Type == Float:
		b, c := m.value(n.Args[1]), m.value(n.Args[2])
		for i := range out {
			out[i] = fromFloat(fused.MulAdd(toFloat(a[i]), toFloat(b[i]), toFloat(c[i])))
		}
		return true
	case n.Type == Int && len(n.Args) == 2:
		return combineAll(n.Op, out, a, m.value(n.Args[1])) && within(out, n.Range)
	}
	return false
}

func (m *machine) loadAll(n *Node, out, addresses []uint64) bool {
	data, size := m.memory(n.Buffer), n.Elem.Size()
	for lane, address := range addresses {
		switch at := int(int32(address)) + int(n.Imm) + lane*int(n.Stride); {
		case at < 0 || at+size > len(data):
			return false
		case n.Elem == U8:
			out[lane] = uint64(data[at])
		case size == 4:
			out[lane] = uint64(binary.LittleEndian.Uint32(data[at:]))
		default:
			out[lane] = load(n.Elem, data[at:])
		}
	}
	return true
}

// combineAll applies an op to the [Int]s of each lane, if it knows the op.
func combineAll(op Op, out, a, b []uint64) bool {
	a, b = a[:len(out)], b[:len(out)]
	switch op {
	case OpAdd:
		for i := range out {
			out[i] = uint64(uint32(a[i] + b[i]))
		}
	case OpMul:
		for i := range out {
			out[i] = uint64(uint32(a[i] * b[i]))
		}
	case OpAnd:
		for i := range out {
			out[i] = a[i] & b[i]
		}
	case OpOr:
		for i := range out {
			out[i] = a[i] | b[i]
		}
	case OpShl:
		for i := range out {
			out[i] = uint64(uint32(a[i] << b[i]))
		}
	case OpShr:
		for i := range out {
			out[i] = a[i] >> b[i]
		}
	default:
		return false
	}
	return true
}

func within(lanes []uint64, r Range) bool {
	if r == anyInt {
		return true
	}
	for _, v := range lanes {
		if uint64(int64(int32(v))-r.Min) > uint64(r.Max-r.Min) {
			return false
		}
	}
	return true
}
