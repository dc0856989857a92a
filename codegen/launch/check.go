package launch

import (
	"math"
	"math/bits"
	"unsafe"
)

// These are the steps of a call's check for which Go has no operator.

// If is yes or no.
func If(condition bool, yes, no int64) int64 {
	if condition {
		return yes
	}
	return no
}

// Fill sets every bit below the highest of x, which is not negative.
func Fill(x int64) int64 { return 1<<bits.Len64(uint64(x)) - 1 }

// Bytes returns a slice's memory.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*int(unsafe.Sizeof(s[0])))
}

// Span is the addresses of some bytes of a buffer. It is empty unless it ends after it starts.
type Span struct{ start, end int64 }

// SpanOf returns the span from one byte of a slice up to another.
func SpanOf[T any](s []T, start, end int64) Span {
	address := int64(uintptr(unsafe.Pointer(unsafe.SliceData(s))))
	return Span{address + start, address + end}
}

// Overlaps reports whether the spans have a byte in common.
func (s Span) Overlaps(t Span) bool { return max(s.start, t.start) < min(s.end, t.end) }

// BadSize returns the error for the first of the call's parameters that no kernel can take. Floats are given as 0.
func (k *Kernel) BadSize(params ...int) error {
	for i, n := range params {
		if uint(n) > math.MaxInt32 {
			return k.Errorf("parameter %s is %d, want 0 to %d", k.Params[i], n, math.MaxInt32)
		}
	}
	return nil
}
