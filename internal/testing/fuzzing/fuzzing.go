// Package fuzzing has what the fuzz targets share: their checks, and changes that keep an input's structure.
//
// Nearly all changes to the bytes of a model or a JSON document end in a syntax error. So a target may also read the
// fuzzer's bytes as a [Script] of changes to a sound input.
package fuzzing

import (
	"runtime/metrics"
	"strings"
	"testing"
	"unicode"
)

// OneLine wants an error, if there is one, to be a line that is safe to print on a terminal.
func OneLine(t testing.TB, err error) {
	t.Helper()
	if err != nil && (err.Error() == "" || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
		t.Fatalf("the error is not one plain line: %q", err)
	}
}

// Within runs f, and wants it to allocate at most about so many bytes of the Go heap.
func Within(t testing.TB, bytes int, f func()) {
	t.Helper()
	before := allocated()
	f()
	if spent := allocated() - before; spent > uint64(bytes+lag) {
		t.Fatalf("%d bytes were allocated, want at most %d", spent, bytes)
	}
}

// lag is how far [allocated] may be behind. Unlike runtime.ReadMemStats it does not stop the world, and so it counts
// small objects a span at a time.
const lag = 4 << 20

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// A Script is a list of choices. Once it is used up, each is the first.
type Script []byte

// Next returns a number below n.
func (s *Script) Next(n int) (choice int) {
	for span := 1; span < n && len(*s) > 0; span <<= 8 {
		choice, *s = choice<<8|int((*s)[0]), (*s)[1:]
	}
	return choice % n
}

// Pick returns one of some values.
func Pick[T any](s *Script, from ...T) T { return from[s.Next(len(from))] }
