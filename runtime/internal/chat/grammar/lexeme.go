package grammar

import (
	"crypto/sha256"
	"encoding/binary"
	"math"
	"slices"
)

// An automaton is a machine over bytes, as a table. Its states are the machine's plus one.
type automaton struct {
	class   [256]uint8 // bytes that no state tells apart share a column
	columns int
	next    []uint16 // [state, column]
	final   []bool
	whole   []uint8 // 1 where a character ends
	source  machine

	// A wide automaton reads text, and so may allow most of a vocabulary. Nothing leaves its final states.
	wide   bool
	free   bool              // it is a JSON string of any characters
	digest [sha256.Size]byte // equal automata share their masks
}

const (
	dead  = 0
	start = 1
)

// table lays out a machine that has no dead ends.
func (m machine) table(b *budget) *automaton {
	a := &automaton{source: m, final: make([]bool, len(m)+1), whole: make([]uint8, len(m)+1)}
	var begins [257]bool
	for _, s := range m {
		for _, e := range s.edges {
			begins[e.lo], begins[e.hi+1] = true, true
		}
	}
	for c := 1; c < 256; c++ {
		if a.class[c] = a.class[c-1]; begins[c] {
			a.class[c]++
		}
	}
	a.columns = int(a.class[255]) + 1
	b.spend(600 + 2*len(a.final)*a.columns)
	a.next = make([]uint16, len(a.final)*a.columns)
	for i, s := range m {
		if a.final[i+1] = s.final; s.whole {
			a.whole[i+1] = 1
		}
		for _, e := range s.edges {
			for c := int(a.class[e.lo]); c <= int(a.class[e.hi]); c++ {
				a.next[(i+1)*a.columns+c] = uint16(e.to + 1)
			}
		}
	}
	return a
}

func (a *automaton) widened() *automaton {
	data := slices.Concat(a.class[:], a.whole)
	data, _ = binary.Append(data, binary.LittleEndian, a.next) // which fails only for a type of no fixed size
	data, _ = binary.Append(data, binary.LittleEndian, a.final)
	a.wide, a.digest = true, sha256.Sum256(data)
	return a
}

// A lexeme is an automaton, with bounds on how many characters it reads if shortest is not nil.
type lexeme struct {
	*automaton
	least, most int32
	shortest    []int32 // see [machine.shortest]
}

// step reads a byte, after count characters. It returns dead unless the lexeme can still end within its bounds.
func (l *lexeme) step(at uint16, count int32, c byte) (uint16, int32) {
	at = l.next[int(at)*l.columns+int(l.class[c])]
	if l.shortest == nil {
		return at, 0
	}
	count += int32(l.whole[at])
	if l.shortest[int(max(0, l.least-count))*len(l.final)+int(at)] > l.most-count {
		return dead, 0
	}
	return at, count
}

const endless = math.MaxInt32

// shortest returns, at [n, state+1] for each n up to least, the fewest characters that lead to a final state without
// being fewer than n. The states within a character must come after all of those that they lead to.
func (m machine) shortest(least int) []int32 {
	width := len(m) + 1
	table := slices.Repeat([]int32{endless}, (least+1)*width)
	copy(table[1:], m.distances())
	for n := 1; n <= least; n++ {
		before, row := table[(n-1)*width+1:], table[n*width+1:]
		for _, whole := range []bool{false, true} {
			for i, s := range m {
				if s.whole != whole {
					continue
				}
				for _, e := range s.edges {
					if !m[e.to].whole {
						row[i] = min(row[i], row[e.to])
					} else if before[e.to] != endless {
						row[i] = min(row[i], before[e.to]+1)
					}
				}
			}
		}
	}
	return table
}

// distances returns how many characters each state is from a final one, or endless. It searches back from those.
func (m machine) distances() []int32 {
	var near, far []int32
	row, sources := slices.Repeat([]int32{endless}, len(m)), make([][]int32, len(m))
	for i, s := range m {
		if s.final {
			near = append(near, int32(i))
		}
		for _, e := range s.edges {
			sources[e.to] = append(sources[e.to], int32(i))
		}
	}
	for distance := int32(0); len(near) > 0; distance, near, far = distance+1, far, nil {
		for ; len(near) > 0; near = near[1:] {
			at := near[0]
			if row[at] != endless {
				continue
			}
			if row[at] = distance; m[at].whole {
				far = append(far, sources[at]...)
			} else {
				near = append(near, sources[at]...)
			}
		}
	}
	return row
}

// needs returns a byte that has no token of its own, and without which some state cannot end as it should.
func (l *lexeme) needs(spelled *[256]bool) (c byte, needed bool) {
	lacks := func(e edge) bool { return !slices.Contains(spelled[e.lo:e.hi+1], true) }
	var usable machine
	for i, s := range l.source {
		if slices.ContainsFunc(s.edges, lacks) {
			if usable == nil {
				usable = slices.Clone(l.source)
			}
			usable[i].edges = slices.DeleteFunc(slices.Clone(s.edges), lacks)
		}
	}
	if usable == nil {
		return 0, false
	}
	want := l.shortest
	if want == nil {
		want = l.source.shortest(0)
	}
	for i, got := range usable.shortest(int(l.least)) {
		if got == want[i] || l.shortest == nil && got != endless {
			continue
		}
		edges := l.source[i%len(l.final)-1].edges
		if j := slices.IndexFunc(edges, lacks); j >= 0 {
			return byte(edges[j].lo), true
		}
	}
	return 0, false
}
