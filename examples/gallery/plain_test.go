package gallery_test

import (
	"math"
	"math/bits"
	"slices"
)

// These are the gallery's kernels as a careful Go programmer would write them.

func gemm(a, b, c []float32, m, n, k int) {
	clear(c)
	for i := range m {
		row := c[i*n:][:n]
		for l, x := range a[i*k:][:k] {
			for j, y := range b[l*n:][:n] {
				row[j] += x * y
			}
		}
	}
}

func dots(vectors, query []int8, out []int32) {
	for v := range out {
		var sum int32
		for i, x := range vectors[v*len(query):][:len(query)] {
			sum += int32(x) * int32(query[i])
		}
		out[v] = sum
	}
}

func l2(vectors, query, out []float32) {
	for v := range out {
		var sum float32
		for i, x := range vectors[v*len(query):][:len(query)] {
			sum += (x - query[i]) * (x - query[i])
		}
		out[v] = sum
	}
}

func hamming(vectors, query, out []uint64) {
	for v := range out {
		sum := 0
		for i, x := range vectors[v*len(query):][:len(query)] {
			sum += bits.OnesCount64(x ^ query[i])
		}
		out[v] = uint64(sum)
	}
}

func softmax(x, y []float32, rows, n int) {
	for row := 0; row < rows && n > 0; row++ {
		x, y := x[row*n:][:n], y[row*n:][:n]
		peak, total := slices.Max(x), float32(0)
		for i, v := range x {
			y[i] = float32(math.Exp(float64(v - peak)))
			total += y[i]
		}
		scale := 1 / total
		for i := range y {
			y[i] *= scale
		}
	}
}

func blur(src, dst []byte, height, width int) {
	row := func(y int) []byte { return src[min(max(y, 0), height-1)*width:][:width] }
	for y := range height {
		above, here, below := row(y-1), row(y), row(y+1)
		for x := range dst[y*width:][:width] {
			sum := 0
			for _, at := range [...]int{max(x-1, 0), x, min(x+1, width-1)} {
				sum += int(above[at]) + int(here[at]) + int(below[at])
			}
			dst[y*width+x] = byte(sum / 9)
		}
	}
}

func spmv(start, column []int32, value, x, y []float32) {
	for row := range y {
		var sum float32
		values := value[start[row]:start[row+1]]
		for j, c := range column[start[row]:start[row+1]] {
			sum += values[j] * x[c]
		}
		y[row] = sum
	}
}

func axpy(x, y []float64, alpha float64) {
	for i, v := range x[:len(y)] {
		y[i] += alpha * v
	}
}
