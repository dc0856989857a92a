package avogen

import "encoding/binary"

// A layout is machine code that still lacks its branches, whose sizes depend on one another.
type layout struct {
	code     []byte
	branches []branch
	labels   map[string]place
}

// A place is an offset in the code, and how many branches come before it.
type place struct{ offset, branches int }

// A branch is a JL.
type branch struct {
	offset int
	label  string
	far    bool
}

func (l *layout) addLabel(name string) {
	if l.labels == nil {
		l.labels = map[string]place{}
	}
	l.labels[name] = place{len(l.code), len(l.branches)}
}

func (l *layout) addBranch(label string) {
	l.branches = append(l.branches, branch{offset: len(l.code), label: label})
}

// distances returns how far each branch leads from its own end, at the sizes that the branches have now.
func (l *layout) distances() []int {
	before := make([]int, len(l.branches)+1) // the bytes of the first so many branches
	for i, b := range l.branches {
		before[i+1] = before[i] + 2 + 4*bit(b.far)
	}
	distances := make([]int, len(l.branches))
	for i, b := range l.branches {
		to := l.labels[b.label]
		distances[i] = to.offset + before[to.branches] - (b.offset + before[i+1])
	}
	return distances
}

// relax lengthens branches until each reaches its label.
func (l *layout) relax() {
	for grown := true; grown; {
		grown = false
		for i, distance := range l.distances() {
			if b := &l.branches[i]; !b.far && distance != int(int8(distance)) {
				b.far, grown = true, true
			}
		}
	}
}

// link returns the code with its branches.
func (l *layout) link() []byte {
	l.relax()
	linked, done := make([]byte, 0, len(l.code)+6*len(l.branches)), 0
	for i, distance := range l.distances() {
		b := l.branches[i]
		linked, done = append(linked, l.code[done:b.offset]...), b.offset
		if b.far {
			linked = binary.LittleEndian.AppendUint32(append(linked, 0x0f, 0x8c), uint32(distance))
		} else {
			linked = append(linked, 0x7c, byte(distance))
		}
	}
	return append(linked, l.code[done:]...)
}
