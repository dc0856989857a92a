package tokenizer

import "unicode/utf8"

// A merger cuts a word into characters and joins neighbours, cheapest pair first and leftmost on a tie, until no
// pair can join. SentencePiece and BPE are this loop with different costs. The heap keeps it O(n log n) on a long
// run of one character.
type merger struct {
	// Symbols are named by the offset of their first byte. next holds a symbol's end, or 0 once its left
	// neighbour has absorbed it.
	next, prev []int
	heap       []pair
}

// A pair is two symbols that were neighbours when it was queued, word[start:mid] and word[mid:end].
type pair struct {
	cost            float64
	start, mid, end int
}

func (p pair) before(q pair) bool { return p.cost < q.cost || p.cost == q.cost && p.start < q.start }

// merge leaves the final symbols in m.next. cost prices the join of joined[:mid] and joined[mid:], or refuses it.
func (m *merger) merge(word []byte, cost func(joined []byte, mid int) (float64, bool)) {
	n := len(word)
	if len(m.next) <= n {
		m.next, m.prev = make([]int, n+32), make([]int, n+32)
	}
	offer := func(start int) {
		if start < 0 || m.next[start] == n {
			return
		}
		mid := m.next[start]
		if c, ok := cost(word[start:m.next[mid]], mid-start); ok {
			m.push(pair{c, start, mid, m.next[mid]})
		}
	}

	for i, last := 0, -1; i < n; last, i = i, m.next[i] {
		_, size := utf8.DecodeRune(word[i:])
		m.next[i], m.prev[i] = i+size, last
		offer(last)
	}
	for len(m.heap) > 0 {
		p := m.pop()
		if m.next[p.start] != p.mid || m.next[p.mid] != p.end {
			continue
		}
		m.next[p.start], m.next[p.mid], m.prev[p.end] = p.end, 0, p.start
		offer(m.prev[p.start])
		offer(p.start)
	}
}

// push and pop stand in for container/heap, which would allocate for every pair.
func (m *merger) push(p pair) {
	m.heap = append(m.heap, p)
	i := len(m.heap) - 1
	for ; i > 0 && p.before(m.heap[(i-1)/2]); i = (i - 1) / 2 {
		m.heap[i] = m.heap[(i-1)/2]
	}
	m.heap[i] = p
}

func (m *merger) pop() pair {
	h, n := m.heap, len(m.heap)-1
	top, last := h[0], h[n]
	i := 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(last) {
			break
		}
		h[i], i = h[child], child
	}
	h[i], m.heap = last, h[:n]
	return top
}
