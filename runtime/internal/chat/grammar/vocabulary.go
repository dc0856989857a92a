package grammar

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/crown/crown/runtime/tokenizer"
)

// A Vocabulary is a model's tokens, laid out for masking. It is safe for concurrent use.
type Vocabulary struct {
	pieces  []string // by token; empty for one that is never allowed, or that ends the reply
	ends    []int32
	spelled [256]bool  // the bytes that are tokens
	twins   [][2]int32 // a token that the trie lacks, and the one with the same bytes that it has
	longest int        // in bytes

	// A plain token is whole characters that stand for themselves in a JSON string. Nearly all tokens are, and in most
	// strings only their length matters.
	plain []bitset // the plain tokens of at most [n] characters; the last has them all
	trie  []branch // in preorder: every token under root 0, and those that are not plain under root odd
	odd   int32

	mu     sync.Mutex
	scans  map[scanKey]*scan
	cached int // bytes
}

// A branch is a node of the trie. Its descendants follow it, up to end.
type branch struct {
	end   int32
	token int32 // or len(pieces), a spare bit that saves the walk a test
	depth int32
	c     byte
}

type bitset []uint64

func (s bitset) set(i int32)      { s[i>>6] |= 1 << (i & 63) }
func (s bitset) has(i int32) bool { return s[i>>6]>>(i&63)&1 != 0 }

// maxPlain bounds the number of precomputed masks. A longer token is odd.
const maxPlain = 32

// NewVocabulary indexes a model's tokens. rows is the length of a row of logits, which may exceed tok.Len(). A token
// in special stands for the mark or the text that it has there.
func NewVocabulary(tok *tokenizer.Tokenizer, rows int, special map[int32]string) *Vocabulary {
	pieces := make([]string, max(rows, 0))
	var ends []int32
	var piece []byte
	for id := range int32(len(pieces)) {
		switch piece = tok.AppendPiece(piece[:0], id); {
		case tok.IsEnd(id):
			ends = append(ends, id)
		case special[id] != "":
			pieces[id] = special[id]
		case !slices.ContainsFunc(piece, IsMark):
			pieces[id] = string(piece)
		}
	}
	return index(pieces, ends)
}

func index(pieces []string, ends []int32) *Vocabulary {
	v := &Vocabulary{pieces: pieces, ends: ends, scans: map[scanKey]*scan{}}
	for range maxPlain + 1 {
		v.plain = append(v.plain, v.newSet())
	}
	var all, odd []int32
	for id, piece := range pieces {
		if v.longest = max(v.longest, len(piece)); piece != "" {
			all = append(all, int32(id))
		}
		if len(piece) == 1 {
			v.spelled[piece[0]] = true
		}
	}
	slices.SortFunc(all, func(a, b int32) int { return cmp.Or(strings.Compare(pieces[a], pieces[b]), cmp.Compare(a, b)) })
	special := func(r rune) bool { return r < ' ' || r == '"' || r == '\\' }
	for _, id := range all {
		n := utf8.RuneCountInString(pieces[id])
		if n > maxPlain || !utf8.ValidString(pieces[id]) || strings.ContainsFunc(pieces[id], special) {
			odd = append(odd, id)
			continue
		}
		for _, set := range v.plain[n:] {
			set.set(id)
		}
	}
	v.twins = v.plant(all)
	v.odd = int32(len(v.trie))
	v.plant(odd)
	return v
}

func (v *Vocabulary) newSet() bitset { return make(bitset, len(v.pieces)/64+1) }

// plant appends a trie of tokens that are sorted by their bytes.
func (v *Vocabulary) plant(tokens []int32) (twins [][2]int32) {
	spare := int32(len(v.pieces))
	path, previous := []int{len(v.trie)}, ""
	v.trie = append(v.trie, branch{token: spare})
	leave := func(depth int) {
		for _, at := range path[depth:] {
			v.trie[at].end = int32(len(v.trie))
		}
		path = path[:depth]
	}
	for _, id := range tokens {
		piece, shared := v.pieces[id], 0
		if piece == previous {
			twins = append(twins, [2]int32{id, v.trie[len(v.trie)-1].token})
			continue
		}
		for shared < len(previous) && piece[shared] == previous[shared] {
			shared++
		}
		leave(shared + 1)
		for i := shared; i < len(piece); i++ {
			path = append(path, len(v.trie))
			v.trie = append(v.trie, branch{token: spare, depth: int32(i + 1), c: piece[i]})
		}
		v.trie[len(v.trie)-1].token, previous = id, piece
	}
	leave(0)
	return twins
}
