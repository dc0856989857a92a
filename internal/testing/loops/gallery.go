package loops

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/crown/crown/examples/gallery"
	"github.com/crown/crown/ir"
)

// Gallery returns the kernels that the examples show.
func Gallery() []Case {
	return []Case{
		{Name: "Gemm", Describe: gallery.Gemm, draw: func(s source, size [3]int) Args {
			m, n, k := size[0], size[1], size[2]
			return Args{[][]byte{s.elements(ir.F32, m*k), s.elements(ir.F32, k*n), s.elements(ir.F32, m*n)}, params(m, n, k)}
		}},
		{Name: "Dots", Describe: gallery.Dots, draw: distances(ir.I8, ir.I32)},
		{Name: "L2", Describe: gallery.L2, draw: distances(ir.F32, ir.F32)},
		{Name: "Softmax", Describe: gallery.Softmax, draw: images(ir.F32)},
		{Name: "Blur", Describe: gallery.Blur, draw: images(ir.U8)},
		{Name: "SpMV", Describe: gallery.SpMV, draw: sparse},
		{Name: "Hamming", Describe: gallery.Hamming, Wide: true, draw: distances(ir.I64, ir.I64)},
		{Name: "Axpy", Describe: gallery.Axpy, Wide: true, draw: func(s source, size [3]int) Args {
			n, alpha := size[0], math.Float64bits(s.float())
			return Args{[][]byte{s.elements(ir.F64, n), s.elements(ir.F64, n)}, []uint32{uint32(n), uint32(alpha), uint32(alpha >> 32)}}
		}},
	}
}

// Named returns one of the gallery.
func Named(name string) Case {
	all := Gallery()
	return all[slices.IndexFunc(all, func(c Case) bool { return c.Name == name })]
}

func distances(element, result ir.Elem) func(source, [3]int) Args {
	return func(s source, size [3]int) Args {
		count, n := size[0], size[1]
		return Args{[][]byte{s.elements(element, count*n), s.elements(element, n), s.elements(result, count)}, params(count, n)}
	}
}

func images(e ir.Elem) func(source, [3]int) Args {
	return func(s source, size [3]int) Args {
		return Args{[][]byte{s.elements(e, size[0]*size[1]), s.elements(e, size[0]*size[1])}, params(size[0], size[1])}
	}
}

// sparse takes the second size for the vector's length.
func sparse(s source, size [3]int) Args {
	rows, columns := size[0], size[1]
	start, entries := make([]byte, 4), 0
	for range rows {
		entries += pick(s, 0, s.IntN(columns+1), s.IntN(columns+1), columns)
		start = binary.LittleEndian.AppendUint32(start, uint32(entries))
	}
	buffers := [][]byte{start, s.indexes(entries, columns), s.elements(ir.F32, entries), s.elements(ir.F32, columns), s.elements(ir.F32, rows)}
	return Args{buffers, params(rows)}
}
