package abi_test

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// The arguments are in the order that the description declares them. Scale's are y, rows, chunks, y_stride and scalar.
func ExampleArgs() {
	y := [32]float32{1, 2, 3}
	args := new(abi.Args)
	args.Buffers[0] = unsafe.Pointer(&y)
	copy(args.Params[:], []uint64{1, 1, 32, uint64(math.Float32bits(0.5))})
	for _, v := range kernelsgen.Variants() {
		if v.Kernel == "Scale" && v.ISA == "portable" {
			v.Run(args)
		}
	}
	fmt.Println(y[:3])
	// Output: [0.5 1 1.5]
}
