package device_test

import (
	"context"
	"fmt"
	"log"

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
