package ir

// The bits of an [OpZip]'s Imm.
const (
	ZipUpper = 1 << iota // it takes the upper halves of a and b, not the lower
	ZipPairs             // it takes two lanes at a turn, not one
)

// quartet is how many consecutive lanes an [OpZip] or an [OpDot8] works on together.
const quartet = 4

// acrossQuartet is one lane's result of either op.
func (m *machine) acrossQuartet(n *Node, lane int) uint64 {
	first, own := lane-lane%quartet, lane%quartet
	if n.Op == OpZip {
		source, at := own%2, own/2
		if n.Imm&ZipPairs != 0 {
			source, at = at, source
		}
		return m.value(n.Args[source])[first+2*int(n.Imm&ZipUpper)+at]
	}
	a, b := m.value(n.Args[0])[first+own/2*2:], m.value(n.Args[1])[first+own%2*2:]
	sum := int32(m.value(n.Args[2])[lane])
	for i := range 8 {
		sum += int32(int8(a[i/4]>>(i%4*8))) * int32(int8(b[i/4]>>(i%4*8)))
	}
	return uint64(uint32(sum))
}
