package ir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/internal/compiler/half"
)

// Run interprets the kernel on the caller's buffers and parameters (a float as its bits), in the order of their
// declaration. It is the reference for every target, and is strict: an access out of bounds, a value outside its
// range and a false assumption are errors.
func (k *Kernel) Run(buffers [][]byte, params []uint32) error { return k.run(buffers, params, nil) }

func (k *Kernel) run(buffers [][]byte, params []uint32, races *races) error {
	m := machine{
		kernel: k, lanes: k.Lanes, buffers: buffers, params: params, races: races,
		values:  make([]uint64, k.Nodes*k.Lanes),
		states:  make([][]uint64, k.Nodes),
		scratch: bytes.Repeat([]byte{0xff}, k.ScratchSize()),
	}
	if len(params) != len(k.Params) {
		return fmt.Errorf("kernel %s takes %d parameters, not %d", k.Name, len(k.Params), len(params))
	}
	for _, buf := range k.Buffers {
		if buf.Access != Scratch && buf.Slot >= len(buffers) {
			return fmt.Errorf("kernel %s: buffer %s is missing", k.Name, buf.Name)
		}
	}
	if k.Lanes == 1 && races == nil {
		m.spreads = map[*Loop]*spread{}
	}
	m.forgetFragments()
	if err := m.run(k.Body); err != nil {
		return fmt.Errorf("kernel %s: %w", k.Name, err)
	}
	return nil
}

// machine runs all lanes in step, one node at a time.
type machine struct {
	kernel  *Kernel
	lanes   int
	buffers [][]byte
	scratch []byte
	params  []uint32
	values  []uint64
	races   *races // nil if the lanes may count on running in step

	fragments [][]uint64 // all that this workgroup has made

	spreads map[*Loop]*spread // nil where no loop may be spread over lanes
	varies  []bool            // inside such a loop, which values differ between its lanes
	states  [][]uint64        // by a loop's ID, room for what it holds
}

func (m *machine) value(n *Node) []uint64 { return m.values[n.ID*m.lanes:][:m.lanes] }

func (m *machine) run(body []*Node) error {
	for _, n := range body {
		if n.Op == OpLoop {
			if err := m.loop(n); err != nil {
				return err
			}
			continue
		}
		if n.OnFragments() && n.Op != OpConst {
			if err := m.fragment(n); err != nil {
				return fmt.Errorf("%v (%v): %w", n, n.Op, err)
			}
			continue
		}
		lanes := m.lanes
		if m.varies != nil && !m.varies[n.ID] {
			lanes = 1
		} else if lanes > 1 && m.quickly(n) {
			continue
		}
		for lane := range lanes {
			v, err := m.step(n, lane)
			if err == nil && n.Type == Int && (int64(int32(v)) < n.Range.Min || int64(int32(v)) > n.Range.Max) {
				err = fmt.Errorf("%d is outside [%d, %d]", int32(v), n.Range.Min, n.Range.Max)
			}
			if err != nil {
				return fmt.Errorf("%v (%v): %w", n, n.Op, err)
			}
			m.values[n.ID*m.lanes+lane] = v
		}
		if lanes < m.lanes {
			repeat(m.value(n), m.value(n)[0])
		}
	}
	return nil
}

func (m *machine) step(n *Node, lane int) (uint64, error) {
	var args [4]uint64
	for i, a := range n.Args {
		args[i] = m.values[a.ID*m.lanes+lane]
	}
	switch n.Op {
	case OpConst:
		return uint64(uint32(n.Imm)), nil
	case OpParam:
		return uint64(m.params[n.Imm]), nil
	case OpLane:
		return uint64(lane), nil
	case OpBase, OpPrefetch:
		return 0, nil
	case OpBarrier:
		m.races.barrier()
		return 0, nil
	case OpShuffle:
		if m.races != nil && m.kernel.Subgroup == 0 {
			return 0, errors.New("threads can shuffle only in subgroups, and the kernel has none")
		}
		return m.value(n.Args[0])[lane^int(n.Imm)], nil
	case OpZip, OpDot8:
		return m.acrossQuartet(n, lane), nil
	case OpAssume:
		if args[0] != args[1] {
			return 0, fmt.Errorf("%#x is not %#x", args[0], args[1])
		}
		return 0, nil
	case OpLoadIf, OpStoreIf:
		if args[len(n.Args)-1] == 0 {
			return 0, nil
		}
		fallthrough
	case OpLoad, OpStore, OpPost:
		data, err := m.touch(n, lane, int(int32(args[0]))+int(n.Imm)+lane*int(n.Stride))
		if err != nil {
			return 0, err
		}
		if n.Op.Loads() {
			return load(n.Elem, data), nil
		}
		store(n.Elem, data, args[1])
		return 0, nil
	}
	return evaluate(n, &args)
}

// touch returns the memory from a byte of n's buffer on, if the lane may access an element there.
func (m *machine) touch(n *Node, lane, at int) ([]byte, error) {
	data := m.memory(n.Buffer)
	if at < 0 || at+n.Elem.Size() > len(data) {
		return nil, fmt.Errorf("byte %d is outside %s, which has %d", at, n.Buffer.Name, len(data))
	}
	if m.races != nil {
		return data[at:], m.races.access(n, lane, at, len(data))
	}
	return data[at:], nil
}

func (m *machine) memory(buf *Buffer) []byte {
	if buf.Access == Scratch {
		return m.scratch[buf.Slot:][:buf.Size]
	}
	return m.buffers[buf.Slot]
}

func (m *machine) loop(n *Node) error {
	loop, extent := n.Loop, int(int32(m.value(n.Args[0])[0]))
	if s := m.spreadOf(loop, extent); s != nil {
		return m.runSpread(s, loop, extent)
	}
	// state holds each set of carried values, or for a reduction every iteration's terms.
	state, sets, width := m.states[n.ID][:0], 1, len(loop.Next)*m.lanes
	if loop.Kind == Fold && loop.Combine != 0 {
		sets = Partials
	}
	for range sets {
		state = m.gather(state, n.Args[1:])
	}
	for i := range extent {
		repeat(m.value(loop.Index), uint64(i))
		if loop.Kind == Grid {
			m.races.nextWorkgroup()
			m.forgetFragments()
		}
		if loop.Kind == Fold {
			m.scatter(state[i%sets*width:], loop.Carried)
		}
		if err := m.run(loop.Body); err != nil {
			return err
		}
		if loop.Kind == Fold {
			m.gather(state[:i%sets*width], loop.Next)
		} else {
			state = m.gather(state, loop.Next)
		}
	}
	m.states[n.ID] = state
	integers := !slices.ContainsFunc(loop.Next, func(n *Node) bool { return n.Type != Int })
	for len(state) > width {
		upper := state[len(state)/2:]
		state = state[:len(upper)]
		if integers && combineAll(loop.Combine, state, state, upper) {
			continue
		}
		for i := range state {
			combine := Node{Op: loop.Combine, Args: loop.Next[i%width/m.lanes:]}
			state[i], _ = evaluate(&combine, &[4]uint64{state[i], upper[i]}) // add, min and max cannot fail
		}
	}
	m.scatter(state, loop.Results)
	return nil
}

func (m *machine) gather(state []uint64, nodes []*Node) []uint64 {
	for _, n := range nodes {
		state = append(state, m.value(n)...)
	}
	return state
}

func (m *machine) scatter(state []uint64, nodes []*Node) {
	for i, n := range nodes {
		copy(m.value(n), state[i*m.lanes:])
	}
}

func load(e Elem, data []byte) uint64 {
	switch e {
	case U8:
		return uint64(data[0])
	case I8:
		return uint64(uint32(int8(data[0])))
	case U16:
		return uint64(binary.LittleEndian.Uint16(data))
	case BF16:
		return uint64(binary.LittleEndian.Uint16(data)) << 16
	case F16:
		return fromFloat(half.ToFloat32(binary.LittleEndian.Uint16(data)))
	case I64, F64:
		return binary.LittleEndian.Uint64(data)
	}
	return uint64(binary.LittleEndian.Uint32(data))
}

func store(e Elem, data []byte, v uint64) {
	switch e {
	case U8, I8:
		data[0] = byte(v)
	case U16:
		binary.LittleEndian.PutUint16(data, uint16(v))
	case F16:
		binary.LittleEndian.PutUint16(data, half.FromFloat32(toFloat(v)))
	case I64, F64:
		binary.LittleEndian.PutUint64(data, v)
	default:
		binary.LittleEndian.PutUint32(data, uint32(v))
	}
}

func toFloat(lane uint64) float32 { return math.Float32frombits(uint32(lane)) }
func fromFloat(x float32) uint64  { return uint64(math.Float32bits(x)) }
