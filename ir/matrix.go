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
	switch e {
	case U8A:
		return s.K / 4, 4 * s.M
	case F16AT:
		return s.K, s.M
	case F32M, I32M:
		return 1, s.M
	case F32N, I32N:
		return 1, s.N
	}
	return s.Lines(e.Type())
}

// locate returns where e has the element that [Shape.Lines] would put at place j of line i.
func (e Elem) locate(i, j int) (line, place int) {
	switch e {
	case U8A:
		return j / 4, 4*i + j%4
	case F16AT:
		return j, i
	case F32M, I32M:
		return 0, j
	case F32N, I32N:
		return 0, i
	}
	return i, j
}

// IsFragment reports whether a value of the type is a matrix that belongs to a whole subgroup.
func (t Type) IsFragment() bool { return t >= FragmentA && t <= FragmentI }

// IsBroadcast reports whether the element is one line that fills a whole fragment.
func (e Elem) IsBroadcast() bool { return e >= F32M && e <= I32N }

// OnFragments reports whether n makes or stores a fragment, which its subgroup does as one.
func (n *Node) OnFragments() bool { return n.Type.IsFragment() || n.Elem.Type().IsFragment() }

// MultipliesBytes reports whether the kernel's [FragmentA] and [FragmentB] hold bytes, and not halves.
func (k *Kernel) MultipliesBytes() bool { return k.hasFactors(1, FragmentI) }

// hasFactors reports whether the kernel moves factors of so many bytes each, or adds products to sums of that type.
func (k *Kernel) hasFactors(size int, sums Type) bool {
	for n := range Walk(k.Body) {
		if n.Op == OpMMA && n.Type == sums || n.Elem.Type().IsFragment() && n.Elem.Size() == size {
			return true
		}
	}
	return false
}

func (k *Kernel) checkFactors() error {
	if k.Matrix != (Shape{}) && k.MultipliesBytes() && k.hasFactors(2, FragmentC) {
		return errors.New("it multiplies both halves and bytes, want one kind of factor")
	}
	return nil
}

// checkFragment holds a node that makes or stores a fragment to what every matrix unit can do.
func (k *Kernel) checkFragment(n *Node) error {
	_, length := k.Matrix.LinesOf(n.Elem)
	align := int32(16)
	if length*n.Elem.Size() == 8 && !n.Elem.IsBroadcast() { // as Vulkan allows; no other API has lines so short
		align = 8
	}
	switch {
	case k.Subgroup < 1 || k.Lanes%k.Subgroup != 0 || min(k.Matrix.M, k.Matrix.N, k.Matrix.K) < 1:
		return errors.New("a fragment needs whole subgroups and a matrix shape")
	case n.Op == OpMMA || elementwise[n.Op] != "" || n.Op == OpConst && n.Imm == 0:
	case n.Op != OpLoad && n.Op != OpStore || n.Buffer.Access != Scratch && !movesTile(n):
		return errors.New("a fragment moves only to and from scratch, and under no condition")
	case n.Elem.IsBroadcast() && n.Stride != 0:
		return fmt.Errorf("%v has one line, so it takes no stride", n.Elem)
	case !n.Elem.IsBroadcast() && int(n.Stride) < length*n.Elem.Size():
		return fmt.Errorf("the lines of %v overlap", n.Elem)
	case movesTile(n):
	case n.Stride%align != 0 || n.Imm%align != 0 || !n.Args[0].Affine().MultipleOf(int(align)):
		return fmt.Errorf("the lines of %v may not be aligned to %d bytes", n.Elem, align)
	}
	return nil
}

// movesTile reports whether n fills or stores a register of a CPU's matrix unit. Only a CPU's addresses have a base.
func movesTile(n *Node) bool {
	isBase := func(t Term) bool { return t.Node.Op == OpBase }
	return (n.Elem == U8A || n.Elem == I8B || n.Elem == I32C) && slices.ContainsFunc(n.Args[0].Affine().Terms, isBase)
}

// fragment runs a node once for each subgroup. The lanes hold a fragment's number, and its elements are in the order of
// [Shape.Lines], however they lay in memory.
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
		result, err := m.stepSubgroup(n, first, args)
		if err != nil {
			return err
		}
		repeat(m.value(n)[first:][:size], uint64(len(m.fragments)))
		m.fragments = append(m.fragments, result)
	}
	return nil
}

func (m *machine) stepSubgroup(n *Node, firstLane int, args [3]uint64) (result []uint64, err error) {
	shape, scalar := m.kernel.Matrix, n.Elem.Scalar()
	switch n.Op {
	case OpLoad:
		err = m.eachElement(n, firstLane, args[0], func(_ int, data []byte) { result = append(result, load(scalar, data)) })
		return result, err
	case OpStore:
		return nil, m.eachElement(n, firstLane, args[0], func(i int, data []byte) { store(scalar, data, m.fragments[args[1]][i]) })
	}
	a, b, c := m.fragments[args[0]], m.fragments[args[1]], m.fragments[args[2]]
	switch {
	case n.Op == OpMMA && n.Type == FragmentI:
		return shape.multiplyBytes(a, b, c), nil
	case n.Op == OpMMA:
		return shape.multiply(a, b, c), nil
	}
	element := &Node{Type: Float}
	if n.Args[0].Type == FragmentI {
		element.Type = Int
	}
	each := &Node{Op: n.Op, Args: []*Node{element}}
	result = make([]uint64, shape.M*shape.N)
	for i := range result {
		result[i], _ = evaluate(each, &[4]uint64{a[i], b[i], c[i]}) // no element-wise op can fail
	}
	return result, nil
}

// forgetFragments leaves only number 0, which is the constant: zeros enough for any type.
func (m *machine) forgetFragments() {
	s := m.kernel.Matrix
	m.fragments = append(m.fragments[:0], make([]uint64, max(s.M*s.N, s.M*s.K, s.N*s.K)))
}

// eachElement visits a fragment's place in memory. Any lane of the subgroup may be the one to touch an element, so
// for races the subgroup counts as a lane unlike all the real ones.
func (m *machine) eachElement(n *Node, firstLane int, base uint64, visit func(i int, data []byte)) error {
	lines, length := m.kernel.Matrix.Lines(n.Elem.Type())
	for i := range lines * length {
		line, place := n.Elem.locate(i/length, i%length)
		data, err := m.touch(n, m.lanes+firstLane, int(int32(base))+int(n.Imm)+line*int(n.Stride)+place*n.Elem.Size())
		if err != nil {
			return err
		}
		visit(i, data)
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
		sum, row, column := c[i], a[i%s.M*s.K:], b[i/s.M*s.K:]
		for k := range s.K {
			sum += row[k] * column[k]
		}
		sums[i] = uint64(uint32(sum))
	}
	return sums
}

// Scalar is the element that a fragment's element is made of. Any other is made of itself.
func (e Elem) Scalar() Elem {
	switch e {
	case F16A, F16AT, F16B:
		return F16
	case F32C, F32M, F32N:
		return F32
	case I32C, I32M, I32N:
		return I32
	case I8A, I8B:
		return I8
	case U8A:
		return U8
	}
	return e
}
