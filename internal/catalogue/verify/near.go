package verify

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/crown/crown/ir"
)

// The bounds on a GPU's squared error over the squared truth.
const (
	Tolerance       = 1e-6
	MatrixTolerance = 5e-4 // for a program that multiplies f16 on a matrix unit
)

// Near checks the buffers that a program has left against the description's. A buffer of float32 may be off by
// the program's tolerance, and any other must be the same.
func Near(program *ir.Kernel, got, want [][]byte) error {
	exact, tolerance := map[*ir.Buffer]bool{}, Tolerance
	for n := range ir.Walk(program.Body) {
		exact[n.Buffer] = exact[n.Buffer] || n.Op.Stores() && n.Elem != ir.F32
		if n.Op == ir.OpMMA && n.Type == ir.FragmentC {
			tolerance = MatrixTolerance
		}
	}
	for _, buf := range program.Buffers {
		if buf.Access == ir.Scratch || buf.Slot >= len(want) {
			continue
		}
		compare := func(got, want []byte) error { return compareFloats(got, want, tolerance) }
		if exact[buf] || buf.Access == ir.Input {
			compare = compareBytes
		}
		if err := compare(got[buf.Slot], want[buf.Slot]); err != nil {
			return fmt.Errorf("buffer %s: %w", buf.Name, err)
		}
	}
	return nil
}

func compareBytes(got, want []byte) error {
	for i := range want {
		if got[i] != want[i] {
			return fmt.Errorf("byte %d is %#x, want %#x", i, got[i], want[i])
		}
	}
	return nil
}

// compareFloats wants the same bits where the truth is poison, or is so large that it would hide every other error.
func compareFloats(got, want []byte, tolerance float64) error {
	var wrong, total float64
	for at := 0; at < len(want); at += 4 {
		gotBits, wantBits := binary.LittleEndian.Uint32(got[at:]), binary.LittleEndian.Uint32(want[at:])
		g, w := float64(math.Float32frombits(gotBits)), float64(math.Float32frombits(wantBits))
		if math.Abs(w) < 1e30 {
			wrong, total = wrong+(g-w)*(g-w), total+w*w
		} else if gotBits != wantBits {
			return fmt.Errorf("float %d is %g, want %g", at/4, g, w)
		}
	}
	if wrong <= tolerance*total {
		return nil
	}
	return fmt.Errorf("the normalized squared error is %.3g", wrong/total)
}
