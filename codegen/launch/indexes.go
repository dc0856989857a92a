package launch

//go:generate go run ../../internal/compiler/extremesgen

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/crown/crown/codegen/launch/internal/extremes"
)

// Index is an element from which a kernel can load an index or an extent.
type Index interface{ int8 | uint8 | uint16 | int32 }

// Indexes is what a kernel can load at one place in its description.
type Indexes struct {
	Least, Greatest int64 // both 0 if it loads nothing

	data          []byte
	start, stride int64
	size          int64
}

// Scan finds the least and greatest of the elements that lie stride bytes apart from one byte of a buffer up to another.
func Scan[T Index](buffer []byte, start, end, stride int64) Indexes {
	size := int64(unsafe.Sizeof(T(0)))
	if end-start < size {
		return Indexes{}
	}
	s := Indexes{data: buffer[:end], start: start, stride: stride, size: size}
	s.Least, s.Greatest = math.MaxInt32, math.MinInt32
	if run := scanner(size); run != nil && stride == size {
		var out [2]int32
		var c Call
		for at := start; at+size <= end; at += chunk * size {
			c.Buffers[0], c.Buffers[1], c.Params[0] = unsafe.Pointer(&buffer[at]), unsafe.Pointer(&out), uint64(min((end-at)/size, chunk))
			run(OnStack(&c))
			s.Least, s.Greatest = min(s.Least, int64(out[0])), max(s.Greatest, int64(out[1]))
		}
		return s
	}
	for at := start; at+size <= end; at += stride {
		x := int64(*(*T)(unsafe.Pointer(&buffer[at])))
		s.Least, s.Greatest = min(s.Least, x), max(s.Greatest, x)
	}
	return s
}

// chunk is how many elements a scanner takes at once. It reads them twice, so they must stay in the nearest cache.
const chunk = 4096

var scanners = [...]*Kernel{2: New(Signature{Name: "U16"}, extremes.Variants()), 4: New(Signature{Name: "I32"}, extremes.Variants())}

// scanner returns the kernel that scans adjacent elements of a size, or nil.
func scanner(size int64) func(*Call) {
	if scanners[size] == nil {
		return nil
	}
	r, err := scanners[size].ranking()
	if err != nil { // which the call itself goes on to report
		return nil
	}
	return r.direct
}

// Find says which element of the named buffer has the value, which is the least or the greatest.
func (s *Indexes) Find(name string, value int64) string {
	var want [4]byte
	*(*int32)(unsafe.Pointer(&want)) = int32(value) // Kernels are little-endian.
	for at := s.start; s.size > 0 && at+s.size <= int64(len(s.data)); at += s.stride {
		if string(s.data[at:at+s.size]) == string(want[:s.size]) {
			return fmt.Sprintf("%s[%d] is %d", name, at/s.size, value)
		}
	}
	return name + " is not read"
}
