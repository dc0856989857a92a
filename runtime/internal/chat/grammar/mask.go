package grammar

import (
	"crypto/sha256"
	"math"
	"math/bits"
	"slices"
)

// Mask sets the logit of every token that may not come next to -Inf.
func (m *Matcher) Mask(logits []float32) {
	m.mark()
	never := float32(math.Inf(-1))
	for w := 0; w*64 < len(logits); w++ {
		chunk, allowed := logits[w*64:min(w*64+64, len(logits))], uint64(0)
		if w < len(m.allowed) {
			allowed = m.allowed[w]
		}
		if allowed == 0 {
			copy(chunk, refused)
			continue
		}
		for rest := ^allowed & (1<<len(chunk) - 1); rest != 0; rest &= rest - 1 {
			chunk[bits.TrailingZeros64(rest)] = never
		}
	}
}

var refused = slices.Repeat([]float32{float32(math.Inf(-1))}, 64)

// mark fills m.allowed. A token is allowed if any one thread leads through it, so each wide thread can go by itself,
// and the part of its work that does not depend on what follows the lexeme can be kept.
func (m *Matcher) mark() {
	v := m.vocabulary
	if m.allowed == nil {
		m.allowed = v.newSet()
	}
	clear(m.allowed)
	m.stack = m.stack[:0]
	for _, t := range m.now.threads {
		if !t.lexeme.wide {
			m.stack = append(m.stack, t)
		}
	}
	m.walk(0, m.stack)
	for _, t := range m.now.threads {
		if !t.lexeme.wide || t.lexeme.final[t.state] {
			continue
		}
		s := v.scanOf(t)
		for i, word := range s.inside {
			m.allowed[i] |= word
		}
		for _, exit := range s.exits {
			m.walk(exit, m.parser.after(t.call).threads)
		}
	}
	for _, twin := range v.twins {
		if m.allowed.has(twin[1]) {
			m.allowed.set(twin[0])
		}
	}
	if m.now.complete {
		for _, end := range v.ends {
			m.allowed.set(end)
		}
	}
	spare := len(v.pieces)
	m.allowed[spare/64] &^= 1 << (spare % 64)
}

// walk marks the tokens below a branch that the threads can go on to read.
func (m *Matcher) walk(at int32, threads []thread) {
	trie, from := m.vocabulary.trie, len(m.stack)
	for i := at + 1; i < trie[at].end; i = trie[i].end {
		if m.stack = read(m.stack, threads, trie[i].c); len(m.stack) == from {
			continue
		}
		if m.allowed.set(trie[i].token); trie[i].end > i+1 {
			m.stack, _ = m.parser.follow(m.stack, from)
			m.walk(i, m.stack[from:])
		}
		m.stack = m.stack[:from]
	}
}

// A scan is what one state of a wide lexeme makes of the vocabulary.
type scan struct {
	inside bitset  // the tokens that it reads whole
	exits  []int32 // the branches at which it ends with more to read
}

type scanKey struct {
	digest     [sha256.Size]byte
	state      uint16
	need, room int32 // characters; need is -1 if they are not counted
}

// maxCached bounds the bytes of scans that a vocabulary keeps.
const maxCached = 16 << 20

func (v *Vocabulary) scanOf(t thread) *scan {
	l := t.lexeme
	key := scanKey{l.digest, t.state, -1, unbounded}
	if l.shortest != nil {
		key.need = max(0, l.least-t.count)
		// No token with its shortest ending is longer than this, as an ending repeats no state once the need is met.
		if room := l.most - t.count; int(room) < v.longest+int(key.need)+len(l.final) {
			key.room = room
		}
	}
	v.mu.Lock()
	s := v.scans[key]
	v.mu.Unlock()
	if s != nil {
		return s
	}
	s = v.scan(t, key.room)
	size := 8*len(s.inside) + 4*cap(s.exits) + 200
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.cached += size; v.cached > maxCached { // each costs less than a token's share to make again
		clear(v.scans)
		v.cached = size
	}
	v.scans[key] = s
	return s
}

func (v *Vocabulary) scan(t thread, room int32) *scan {
	l, s, root := t.lexeme, &scan{inside: v.newSet()}, int32(0)
	if l.source[t.state-1].open && (l.free || room == unbounded) {
		copy(s.inside, v.plain[min(room, maxPlain)])
		root = v.odd
	}
	type position struct {
		state uint16
		count int32
	}
	path := make([]position, v.longest+1)
	path[0] = position{t.state, t.count}
	trie, inside := v.trie[:v.trie[root].end], s.inside
	for i := root + 1; int(i) < len(trie); {
		b := &trie[i]
		at := path[b.depth-1]
		if at.state, at.count = l.step(at.state, at.count, b.c); at.state == dead {
			i = b.end
			continue
		}
		path[b.depth] = at
		if inside.set(b.token); l.final[at.state] && b.end > i+1 {
			s.exits = append(s.exits, i)
		}
		i++
	}
	return s
}
