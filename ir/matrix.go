package ir

import (
	"errors"
	"fmt"
	"slices"
)

// Shape is that of a device's matrix unit, which adds the product of an M×K and a K×N matrix to an M×N one.
type Shape struct{ M, N, K int }

// String is MxNxK.
func (s Shape) String() string { return fmt.Sprintf("%dx%dx%d", s.M, s.N, s.K) }

// Lines returns how a fragment of the given type lies in memory: as so many lines, of so many elements each.
func (s Shape) Lines(t Type) (lines, length int) {
	switch t {
	case FragmentA:
		return s.M, s.K
	case FragmentB:
		return s.N, s.K
	}
	return s.N, s.M
}

// LinesOf is [Shape.Lines] for an element. [U8A] has an order of its own: each line has four of the K bytes of every row.
func (s Shape) LinesOf(e Elem) (lines, length int) {
	if e == U8A {
		return s.K / 4, 4 * s.M
	}
	return s.Lines(e.Type())
}

// IsFragment reports whether a value of the type is a matrix that belongs to a whole subgroup.
func (t Type) IsFragment() bool { return t >= FragmentA && t <= FragmentC }

// checkFragment holds a node that makes or stores a fragment to what every matrix unit can do.
func (k *Kernel) checkFragment(n *Node) error {
	const align = 16
	switch _, length := k.Matrix.LinesOf(n.Elem); {
	case k.Subgroup < 1 || k.Lanes%k.Subgroup != 0 || min(k.Matrix.M, k.Matrix.N, k.Matrix.K) < 1:
		return errors.New("a fragment needs whole subgroups and a matrix shape")
	case n.Op == OpMMA || n.Op == OpConst && n.Imm == 0:
	case (n.Op == OpLoad || n.Op == OpStore) && n.Elem.scalar().Type() == Int && int(n.Stride) >= length*n.Elem.Size():
	case n.Buffer == nil || n.Buffer.Access != Scratch || n.Op != OpLoad && n.Op != OpStore:
		return errors.New("a fragment moves only to and from scratch, and under no condition")
	case int(n.Stride) < length*n.Elem.Size():
		return fmt.Errorf("the lines of %v overlap", n.Elem)
	case n.Stride%align != 0 || n.Imm%align != 0 || !n.Args[0].Affine().MultipleOf(align):
		return fmt.Errorf("the lines of %v may not be aligned to %d bytes", n.Elem, align)
	}
	return nil
}

// fragment runs a load, a store or a product once for each subgroup. The lanes hold a fragment's number.
func (m *machine) fragment(n *Node) error {
	size := m.kernel.Subgroup
	for first := 0; first < m.lanes; first += size {
		var args [3]uint64
		for i, a := range n.Args {
			lanes := m.value(a)[first:][:size]
			if args[i] = lanes[0]; slices.Min(lanes) != slices.Max(lanes) {
				return fmt.Errorf("argument %d differs within a subgroup", i+1)
			}
		}
		var result []uint64
		var err error
		switch {
		case n.Op == OpMMA && n.Imm == 1:
			result = m.kernel.Matrix.multiplyBytes(m.fragments[args[0]], m.fragments[args[1]], m.fragments[args[2]])
		case n.Op == OpMMA:
			result = m.kernel.Matrix.multiply(m.fragments[args[0]], m.fragments[args[1]], m.fragments[args[2]])
		case n.Op == OpLoad:
			err = m.eachElement(n, first, args[0], func(_ int, data []byte) error {
				result = append(result, load(n.Elem.scalar(), data))
				return nil
			})
		default:
			err = m.eachElement(n, first, args[0], func(i int, data []byte) error {
				store(n.Elem.scalar(), data, m.fragments[args[1]][i])
				return nil
			})
		}
		if err != nil {
			return err
		}
		for lane := range size {
			m.value(n)[first+lane] = uint64(len(m.fragments))
		}
		m.fragments = append(m.fragments, result)
	}
	return nil
}

// forgetFragments leaves only number 0, which is the constant: zeros enough for any type.
func (m *machine) forgetFragments() {
	s := m.kernel.Matrix
	m.fragments = append(m.fragments[:0], make([]uint64, max(s.M*s.N, s.M*s.K, s.N*s.K)))
}

// eachElement visits a fragment's place in memory. Any lane of the subgroup may be the one to touch an element, so
// for races the subgroup counts as a lane unlike all the real ones.
func (m *machine) eachElement(n *Node, firstLane int, base uint64, visit func(i int, data []byte) error) error {
	lines, length := m.kernel.Matrix.LinesOf(n.Elem)
	for i := range lines * length {
		data, err := m.touch(n, m.lanes+firstLane, int(int32(base))+int(n.Imm)+i/length*int(n.Stride)+i%length*n.Elem.Size())
		if err == nil {
			err = visit(i, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s Shape) multiply(a, b, c []uint64) []uint64 {
	sums := make([]uint64, s.M*s.N)
	for i := range sums {
		sum, row, column := toFloat(c[i]), a[i%s.M*s.K:], b[i/s.M*s.K:]
		for k := range s.K {
			sum += toFloat(row[k]) * toFloat(column[k]) // exact for two f16, fused or not
		}
		sums[i] = fromFloat(sum)
	}
	return sums
}

func (s Shape) multiplyBytes(a, b, c []uint64) []uint64 {
	sums := make([]uint64, s.M*s.N)
	for i := range sums {
		sum, row, column := c[i], i%s.M, b[i/s.M*s.K:]
		for k := range s.K {
			sum += a[(k/4*s.M+row)*4+k%4] * column[k]
		}
		sums[i] = uint64(uint32(sum))
	}
	return sums
}

// scalar is the element that e is made of.
func (e Elem) scalar() Elem {
	switch e {
	case F32C:
		return F32
	case U8A:
		return U8
	case I8B:
		return I8
	case I32C:
		return I32
	}
	return F16
}
