package device_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/device"
)

// Two models use one team of threads and one budget of memory.
func ExampleOpen() {
	cpu, err := device.Open("cpu")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = cpu.Close() }()
	for _, name := range []string{"random:tiny-llama", "random:tiny-qwen3"} {
		m, err := runtime.Open(context.Background(), name, runtime.Options{On: cpu, Context: 64})
		if err != nil {
			log.Fatal(err)
		}
		defer func() { _ = m.Close() }()
		fmt.Println(name, m.Context())
	}
	// Output:
	// random:tiny-llama 64
	// random:tiny-qwen3 64
}

func gemm(b *ir.Builder) {
	m, n, k := b.Size("m"), b.Size("n"), b.Size("k")
	x, y, c := b.Input("a").Tensor(ir.F32, m, k), b.Input("b").Tensor(ir.F32, k, n), b.Output("c").Tensor(ir.F32, m, n)
	b.For("i", m, func(i ir.Value) {
		b.For("j", n, func(j ir.Value) {
			c.Set(b.OrderedDot("l", k, func(l ir.Value) (ir.Value, ir.Value) { return x.At(i, l), y.At(l, j) }), i, j)
		})
	})
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

// A product of matrices runs on the GPU if there is one, and otherwise on the CPU.
func ExampleDevice_Compile() {
	d := must(device.Open("auto"))
	kernel := must(d.Compile("Gemm", gemm))
	a := must(device.Upload(d, []float32{1, 2, 3, 4, 5, 6}))
	b := must(device.Upload(d, []float32{1, 0, 0, 1, 1, 1}))
	c := must(device.Alloc[float32](d, 2*2))
	defer func() { _ = errors.Join(a.Close(), b.Close(), c.Close(), kernel.Close(), d.Close()) }()

	product := make([]float32, c.Len())
	if err := cmp.Or(kernel.Run(a, b, c, 2, 2, 3), c.Download(product)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(product)
	fmt.Println(kernel.Run(a, b, c, 2, 2, 4))
	// Output:
	// [4 5 10 11]
	// kernel Gemm: buffer a has 24 bytes, and these sizes need 32
}
