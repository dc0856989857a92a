package verify_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
)

func TestOnlyATieMayRoundEitherWay(t *testing.T) {
	trial, err := verify.Draw(abi.Variant{Kernel: "CopyQuantize", Format: "32ar_32x32rb_b32g32z0s"}, 0)
	if err != nil {
		t.Fatal(err)
	}
	const scale, sum = 32, 36 // in a record
	copy(trial.Before[0], append(irtest.Floats(127, 2.499, 2.4), make([]byte, 4*29)...))
	clone := func(buffers [][]byte) [][]byte { return [][]byte{bytes.Clone(buffers[0]), bytes.Clone(buffers[1])} }
	trial.After = clone(trial.Before)
	if err := trial.Kernel.Run(trial.After, trial.Params); err != nil {
		t.Fatal(err)
	}
	set := func(at []byte, x float32) { binary.LittleEndian.PutUint32(at, math.Float32bits(x)) }
	for _, c := range []struct {
		what   string
		right  bool
		change func(record []byte)
	}{
		{"nothing", true, func([]byte) {}},
		{"a tie and its sum", true, func(r []byte) { r[1]++; set(r[sum:], 132) }},
		{"a scale by an ulp", true, func(r []byte) { r[scale]++ }},
		{"a tie by two", false, func(r []byte) { r[1] += 2 }},
		{"a tie the wrong way", false, func(r []byte) { r[1]-- }},
		{"a code that is no tie", false, func(r []byte) { r[2]++ }},
		{"a sum by two", false, func(r []byte) { set(r[sum:], 133) }},
		{"a scale by 1%", false, func(r []byte) { set(r[scale:], 1.01) }},
		{"a scale to a NaN", false, func(r []byte) { set(r[scale:], float32(math.NaN())) }},
	} {
		got := clone(trial.After)
		c.change(got[1])
		if err := trial.Near(trial.Kernel, got); (err == nil) != c.right {
			t.Errorf("changing %s: got %v", c.what, err)
		}
	}
}
