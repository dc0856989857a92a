package grammar

import (
	"cmp"
	"slices"
	"sort"
	"unicode"
)

// A machine is a deterministic automaton in the making, over runes or over bytes. It starts in state 0.
type machine []state

type state struct {
	edges []edge // sorted and disjoint
	final bool

	// Of a machine over bytes that was made from one over runes:
	whole bool // a character ends here
	open  bool // any plain text may follow, if its length allows
}

type edge struct {
	lo, hi rune
	to     int32
}

const nowhere = -1

// anyText accepts every string.
var anyText = machine{{edges: []edge{{0, unicode.MaxRune, 0}}, final: true}}

func (m *machine) add(b *budget, s state) int32 {
	if b.spend(100 + 12*len(s.edges)); len(*m) >= maxStates {
		refuse(b.place, "too large to compile: it needs over %d states", maxStates)
	}
	*m = append(*m, s)
	return int32(len(*m) - 1)
}

// insert adds a word to a machine that is a trie.
func insert[S byte | rune](m *machine, b *budget, word []S) {
	at := int32(0)
	for _, symbol := range word {
		r, edges := rune(symbol), (*m)[at].edges
		j := sort.Search(len(edges), func(j int) bool { return edges[j].lo >= r })
		if j == len(edges) || edges[j].lo != r {
			b.spend(len(edges) - j)
			edges = slices.Insert(edges, j, edge{r, r, m.add(b, state{})})
			(*m)[at].edges = edges
		}
		at = edges[j].to
	}
	(*m)[at].final = true
}

// explore builds the machine whose states are the keys that first leads to. visit describes one, and names others by id.
func explore[K comparable](b *budget, first K, visit func(key K, id func(K) int32) state) machine {
	m, keys, ids := machine{{}}, []K{first}, map[K]int32{first: 0}
	id := func(key K) int32 {
		to, ok := ids[key]
		if !ok {
			to = m.add(b, state{})
			ids[key], keys = to, append(keys, key)
		}
		return to
	}
	for i := 0; i < len(keys); i++ { //nolint:intrange // visit adds keys
		s := visit(keys[i], id)
		b.spend(16 * len(s.edges))
		s.edges = tidy(s.edges)
		m[i] = s
	}
	return m
}

// tidy sorts disjoint edges and joins neighbours, in place.
func tidy(edges []edge) []edge {
	slices.SortFunc(edges, func(a, b edge) int { return cmp.Compare(a.lo, b.lo) })
	kept := edges[:0]
	for _, e := range edges {
		if last := len(kept) - 1; last >= 0 && kept[last].hi+1 == e.lo && kept[last].to == e.to {
			kept[last].hi = e.hi
		} else {
			kept = append(kept, e)
		}
	}
	return kept
}

// touching returns the edges that have a symbol from lo to hi.
func touching(edges []edge, lo, hi rune) []edge {
	if lo > hi {
		return nil
	}
	edges = edges[sort.Search(len(edges), func(i int) bool { return edges[i].hi >= lo }):]
	return edges[:sort.Search(len(edges), func(i int) bool { return edges[i].lo > hi })]
}

// without returns a copy of edges that lacks the symbols from lo to hi.
func without(edges []edge, lo, hi rune) (kept []edge) {
	for _, e := range edges {
		if e.lo < lo {
			kept = append(kept, edge{e.lo, min(e.hi, lo-1), e.to})
		}
		if e.hi > hi {
			kept = append(kept, edge{max(e.lo, hi+1), e.hi, e.to})
		}
	}
	return kept
}

// filled returns a copy of edges in which every other rune leads to rest.
func filled(edges []edge, rest int32) (all []edge) {
	next := rune(0)
	for _, e := range edges {
		if next < e.lo {
			all = append(all, edge{next, e.lo - 1, rest})
		}
		all, next = append(all, e), e.hi+1
	}
	if next <= unicode.MaxRune {
		all = append(all, edge{next, unicode.MaxRune, rest})
	}
	return all
}

func (m machine) accepts(text string) bool {
	at := int32(0)
	for _, r := range text {
		edges := touching(m[at].edges, r, r)
		if len(edges) == 0 {
			return false
		}
		at = edges[0].to
	}
	return m[at].final
}

// not accepts the strings that m does not.
func (m machine) not(b *budget) (other machine) {
	rest := int32(len(m))
	for _, s := range m {
		other.add(b, state{edges: filled(s.edges, rest), final: !s.final})
	}
	other.add(b, state{edges: filled(nil, rest), final: true})
	return other
}

// and accepts the strings that both do.
func (m machine) and(b *budget, other machine) machine {
	return explore(b, [2]int32{}, func(at [2]int32, id func([2]int32) int32) state {
		s := state{final: m[at[0]].final && other[at[1]].final}
		b.spend(8 * len(m[at[0]].edges))
		for _, e := range m[at[0]].edges {
			for _, f := range touching(other[at[1]].edges, e.lo, e.hi) {
				s.edges = append(s.edges, edge{max(e.lo, f.lo), min(e.hi, f.hi), id([2]int32{e.to, f.to})})
			}
		}
		return s
	}).trimmed()
}

// trimmed returns a copy without the states from which nothing is accepted. State 0 stays in any case.
func (m machine) trimmed() (kept machine) {
	distances := m.distances()
	ids := make([]int32, len(m))
	for i, s := range m {
		if distances[i] != endless || i == 0 {
			ids[i], kept = int32(len(kept)), append(kept, s)
		}
	}
	for i, s := range kept {
		kept[i].edges = make([]edge, 0, len(s.edges))
		for _, e := range s.edges {
			if distances[e.to] != endless {
				kept[i].edges = append(kept[i].edges, edge{e.lo, e.hi, ids[e.to]})
			}
		}
	}
	return kept
}
