package tune_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/tune"
)

// This borrows Crown's own y += x. For a kernel of yours, package generate writes the variants.
func ExampleVariants() {
	variants := slices.DeleteFunc(kernelsgen.Variants(), func(v abi.Variant) bool { return v.Kernel != "Add" })
	x, y := slices.Repeat([]float32{1, 2}, 32), slices.Repeat([]float32{10}, 64)
	const rows, chunks, stride = 2, 1, kernels.Chunk

	winner, err := tune.Variants(context.Background(), kernels.Add.Describe, variants, tune.Options{Budget: 100 * time.Millisecond},
		x, y, rows, chunks, stride, stride)
	if err != nil {
		log.Fatal(err)
	}
	if err := winner.Run(x, y, rows, chunks, stride, stride); err != nil {
		log.Fatal(err)
	}
	fmt.Println(y[:4])
	fmt.Println(winner.Run(x, y, rows+1, chunks, stride, stride))
	// Output:
	// [11 12 11 12]
	// kernel Add: buffer x has 256 bytes, and these sizes need 384
}
