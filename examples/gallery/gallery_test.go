package gallery_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/examples/gallery/kernels"
)

// A pair is a kernel and its plain Go, on the same arguments. Each writes an output of its own.
type pair struct {
	crown   func(kernels.Options) error
	plain   func()
	compare func() error
}

type number interface {
	int8 | byte | int32 | uint64 | float32 | float64
}

// random returns floats from -1 to 1, or integers of any value.
func random[T number](n int) []T {
	r, values := rand.New(rand.NewPCG(uint64(n), 1)), make([]T, n)
	for i := range values {
		if isFloat := T(1)/2 != 0; isFloat {
			values[i] = T(2*r.Float64() - 1)
		} else {
			values[i] = T(r.Uint64())
		}
	}
	return values
}

// outputs returns two alike, and their comparison. Floats may differ by the tolerance, as they are added in another order.
func outputs[T number](n int, tolerance float64) (got, want []T, compare func() error) {
	got, want = random[T](n), random[T](n)
	return got, want, func() error {
		for i := range got {
			if near := math.Abs(float64(got[i])-float64(want[i])) <= tolerance; !near {
				return fmt.Errorf("element %d is %v, and in plain Go %v", i, got[i], want[i])
			}
		}
		return nil
	}
}

func gemmPair(m, n, k int) pair {
	a, b := random[float32](m*k), random[float32](k*n + 1)[1:]
	got, want, compare := outputs[float32](m*n, 1e-4)
	return pair{func(o kernels.Options) error { return o.Gemm(a, b, got, m, n, k) }, func() { gemm(a, b, want, m, n, k) }, compare}
}

// pairs make a call with so many rows of n elements.
var pairs = map[string]func(rows, n int) pair{
	"Gemm": func(rows, n int) pair { return gemmPair(rows, n, n) },
	"Dots": func(rows, n int) pair {
		vectors, query := random[int8](rows*n), random[int8](n)
		got, want, compare := outputs[int32](rows, 0)
		return pair{func(o kernels.Options) error { return o.Dots(vectors, query, got, rows, n) }, func() { dots(vectors, query, want) }, compare}
	},
	"L2": func(rows, n int) pair {
		vectors, query := random[float32](rows*n), random[float32](n)
		got, want, compare := outputs[float32](rows, 1e-6*float64(n))
		return pair{func(o kernels.Options) error { return o.L2(vectors, query, got, rows, n) }, func() { l2(vectors, query, want) }, compare}
	},
	"Hamming": func(rows, n int) pair {
		vectors, query := random[uint64](rows*n), random[uint64](n)
		got, want, compare := outputs[uint64](rows, 0)
		return pair{func(o kernels.Options) error { return o.Hamming(vectors, query, got, rows, n) }, func() { hamming(vectors, query, want) }, compare}
	},
	"Softmax": func(rows, n int) pair {
		x := random[float32](rows * n)
		got, want, compare := outputs[float32](rows*n, 1e-5/float64(n))
		return pair{func(o kernels.Options) error { return o.Softmax(x, got, rows, n) }, func() { softmax(x, want, rows, n) }, compare}
	},
	"Blur": func(rows, n int) pair {
		src := random[byte](rows * n)
		got, want, compare := outputs[byte](rows*n, 0)
		return pair{func(o kernels.Options) error { return o.Blur(src, got, rows, n) }, func() { blur(src, want, rows, n) }, compare}
	},
	"SpMV": func(rows, n int) pair { // with n entries in a row, among 16 times as many columns
		start, column, value, x := make([]int32, rows+1), random[int32](rows*n), random[float32](rows*n), random[float32](16*n)
		for row := range start {
			start[row] = int32(row * n)
		}
		for i, c := range column {
			column[i] = int32(uint32(c) % uint32(len(x)))
		}
		got, want, compare := outputs[float32](rows, 1e-4)
		return pair{func(o kernels.Options) error { return o.SpMV(start, column, value, x, got, rows) }, func() { spmv(start, column, value, x, want) }, compare}
	},
	"Axpy": func(_, n int) pair {
		x := random[float64](n + 1)[1:]
		got, want, compare := outputs[float64](n, 1e-15)
		return pair{func(o kernels.Options) error { return o.Axpy(x, got, n, 0.1) }, func() { axpy(x, want, 0.1) }, compare}
	},
}

func TestEachKernelAgreesWithPlainGo(t *testing.T) {
	for name, newPair := range pairs {
		for i, size := range [][2]int{{0, 0}, {0, 5}, {3, 0}, {1, 1}, {7, 16}, {13, 67}, {301, 257}, {301, 257}} {
			p := newPair(size[0], size[1])
			p.plain()
			if err := p.crown(kernels.Options{Threads: 1 + 2*(i%2)}); err != nil {
				t.Errorf("%s %v: %v", name, size, err)
			} else if err := p.compare(); err != nil {
				t.Errorf("%s %v: %v", name, size, err)
			}
		}
	}
}

func TestABadCallIsAnErrorThatNamesTheSlice(t *testing.T) {
	x, y, rows := random[float32](12), random[float32](12), []int32{0, 2}
	before := slices.Clone(y)
	for want, err := range map[string]error{
		"query":   kernels.L2(x, x[:3], y, 3, 4),
		"overlap": kernels.Softmax(y[2:], y, 2, 4),
		"column":  kernels.SpMV(rows, []int32{1, 12}, x, x, y, 1),
		"-1":      kernels.Softmax(x, y, -1, 4),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if !slices.Equal(y, before) {
		t.Error("a call that failed has written its output")
	}
}

func Example() {
	a, b, c := []float32{1, 2, 3, 4}, []float32{5, 6, 7, 8}, make([]float32, 4)
	if err := kernels.Gemm(a, b, c, 2, 2, 2); err != nil {
		fmt.Println(err)
	}
	fmt.Println(c, kernels.Gemm(a, b, c, 2, 2, 3) != nil)
	// Output: [19 22 43 50] true
}
