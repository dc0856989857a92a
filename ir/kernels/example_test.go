package kernels_test

import (
	"encoding/binary"
	"fmt"
	"log"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// A description is a function of a builder. Built, it can be listed, lowered or, as here, interpreted.
func Example() {
	k, err := kernels.Argmax.IR()
	if err != nil {
		log.Fatal(err)
	}
	logits, err := binary.Append(nil, binary.LittleEndian, [kernels.Chunk]float32{0.5, -1, 3, 3, 2})
	if err != nil {
		log.Fatal(err)
	}
	best := make([]byte, 4)
	const rows, width, stride = 1, 5, kernels.Chunk
	if err := k.Run([][]byte{logits, best}, []uint32{rows, width, stride}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(binary.LittleEndian.Uint32(best))
	// Output: 2
}

// One description serves every format. Its axes are what a schedule splits.
func ExampleMatMul() {
	format, _ := quant.Lookup("Q4_0")
	k, err := kernels.MatMul(format).IR()
	if err != nil {
		log.Fatal(err)
	}
	for n := range ir.Walk(k.Body) {
		if n.Op == ir.OpLoop && n.Loop.Kind != ir.Reduce {
			fmt.Println(n.Loop.Kind, n.Loop.Axis)
		}
	}
	// Output:
	// for row
	// for token
	// fold block
}
