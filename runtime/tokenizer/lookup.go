package tokenizer

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

// An index finds a string's position in a list. It is an open-addressed table of positions, at most half full,
// which costs 8 bytes a string where a map costs about 40, and fills several times faster.
type index struct {
	list  []string
	slots []int32 // position + 1, or 0 if free
	seed  maphash.Seed
}

func newIndex(list []string) index {
	return index{list: list, slots: make([]int32, 2*len(list)+1), seed: maphash.MakeSeed()}
}

// slot returns the slot that has s, or else the free one where it belongs.
func (x *index) slot(s []byte) *int32 {
	i, _ := bits.Mul64(maphash.Bytes(x.seed, s), uint64(len(x.slots)))
	for x.slots[i] != 0 && x.list[x.slots[i]-1] != string(s) {
		if i++; i == uint64(len(x.slots)) {
			i = 0
		}
	}
	return &x.slots[i]
}

// add makes list[pos] findable, unless an equal string already is.
func (x *index) add(pos int32) {
	if slot := x.slot([]byte(x.list[pos])); *slot == 0 {
		*slot = pos + 1
	}
}

// find returns the position of s, or none.
func (x *index) find(s []byte) int32 { return *x.slot(s) - 1 }

// A matcher finds any of a set of spellings inside a text.
type matcher struct {
	ids     map[string]int32
	lengths [256][]int // of the spellings that start with each byte, ascending
}

func (m *matcher) add(s string, id int32) {
	if _, repeated := m.ids[s]; repeated || s == "" {
		return
	}
	if m.ids == nil {
		m.ids = map[string]int32{}
	}
	m.ids[s] = id
	if i, ok := slices.BinarySearch(m.lengths[s[0]], len(s)); !ok {
		m.lengths[s[0]] = slices.Insert(m.lengths[s[0]], i, len(s))
	}
}

// find returns the leftmost, then longest, match. With no match, id is none and both bounds are len(text).
func (m *matcher) find(text string) (id int32, start, end int) {
	for i := 0; i < len(text) && m.ids != nil; i++ {
		for _, n := range slices.Backward(m.lengths[text[i]]) {
			if n > len(text)-i {
				continue
			}
			if id, ok := m.ids[text[i:i+n]]; ok {
				return id, i, i + n
			}
		}
	}
	return none, len(text), len(text)
}
