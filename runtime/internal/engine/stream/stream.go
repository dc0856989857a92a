// Package stream turns the bytes of generated tokens into chunks of text that are safe to send at once.
//
// Every chunk is valid UTF-8 and holds no part of a stop string that is later matched. The joined chunks depend only
// on the bytes, not on how tokens divide them, so a streamed reply equals an unstreamed one.
package stream

import (
	"bytes"
	"strings"
	"unicode/utf8"
)

// A Buffer holds back the end of a reply until it is known to be whole characters and no stop string.
// The zero value has no stop strings.
type Buffer struct {
	stops   [][]byte
	partial []byte // the start of a UTF-8 sequence
	held    []byte // valid text that a stop string may start with
	matched string
}

// New returns a Buffer that ends the reply at the first stop string to be completed. Empty ones are ignored.
func New(stops []string) *Buffer {
	b := &Buffer{}
	for _, s := range stops {
		if s != "" {
			b.stops = append(b.stops, []byte(strings.ToValidUTF8(s, "\uFFFD")))
		}
	}
	return b
}

// Push adds one token's bytes and returns the text that is now certain, which may be empty. Once stopped is true the
// reply is complete, without its stop string, and further bytes are ignored.
func (b *Buffer) Push(piece []byte) (chunk string, stopped bool) {
	if b.matched != "" {
		return "", true
	}
	b.partial = append(b.partial, piece...)
	rest := b.partial
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		// A sequence that starts well and breaks off becomes one U+FFFD, as the Unicode standard advises.
		for r == utf8.RuneError && size < len(rest) && !utf8.FullRune(rest[:size+1]) {
			size++
		}
		b.held = utf8.AppendRune(b.held, r)
		rest = rest[size:]
	}
	b.partial = append(b.partial[:0], rest...)
	return b.release(false), b.matched != ""
}

// Flush returns what is still held when generation ends. A character that was cut short becomes U+FFFD.
func (b *Buffer) Flush() string {
	if b.matched != "" {
		return ""
	}
	if len(b.partial) > 0 {
		b.held = utf8.AppendRune(b.held, utf8.RuneError)
		b.partial = b.partial[:0]
	}
	return b.release(true)
}

// MidCharacter reports whether the bytes so far end within a character.
func (b *Buffer) MidCharacter() bool { return len(b.partial) > 0 }

// Matched returns the stop string that ended the reply, or "".
func (b *Buffer) Matched() string { return b.matched }

func (b *Buffer) release(final bool) string {
	n, end := len(b.held), len(b.held)+1
	for _, stop := range b.stops {
		i := bytes.Index(b.held, stop)
		if e := i + len(stop); i >= 0 && (e < end || e == end && i < n) {
			n, end, b.matched = i, e, string(stop)
		}
	}
	if b.matched == "" && !final {
		for _, stop := range b.stops {
			for i := max(0, len(b.held)-len(stop)+1); i < n; i++ {
				if bytes.HasPrefix(stop, b.held[i:]) {
					n = i
				}
			}
		}
	}
	chunk := string(b.held[:n])
	b.held = append(b.held[:0], b.held[n:]...)
	return chunk
}
