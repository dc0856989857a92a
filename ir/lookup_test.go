package ir_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/crown/crown/ir"
)

var table = []byte{0x81, 0x12, 0xf3, 0x07, 0x5a}

// onWord builds and runs a kernel that stores one function of its parameter.
func onWord(x uint32, f func(b *ir.Builder, x ir.Value) ir.Value) (*ir.Kernel, uint32, error) {
	k, err := ir.Build("k", func(b *ir.Builder) { b.Output("out").Store(ir.I32, b.Int(0), f(b, b.Size("x"))) })
	out := make([]byte, 4)
	if err == nil {
		err = k.Run([][]byte{out}, []uint32{x})
	}
	return k, binary.LittleEndian.Uint32(out), err
}

func fourLookups(b *ir.Builder, x ir.Value) ir.Value {
	return b.Emit(ir.Node{Op: ir.OpLookup, Imm: 1, Table: string(table)}, x)
}

func TestLookup(t *testing.T) {
	_, got, err := onWord(2, func(_ *ir.Builder, x ir.Value) ir.Value {
		v := x.Lookup(table)
		if want := (ir.Range{Min: 0x07, Max: 0xf3}); v.Node.Range != want {
			t.Errorf("the range is %v, want %v", v.Node.Range, want)
		}
		return v.Add(x.Lookup(table[1:]).Shl(8))
	})
	if got != 0x07f3 || err != nil {
		t.Errorf("got %#x and %v, want 0x7f3", got, err)
	}
	for want, f := range map[string]func(b *ir.Builder, x ir.Value) ir.Value{
		"a table of 5 has no entry 5": fourLookups,
		"a table has 0 entries":       func(_ *ir.Builder, x ir.Value) ir.Value { return x.Lookup(nil) },
		"a table has 17 entries":      func(_ *ir.Builder, x ir.Value) ir.Value { return x.Lookup(make([]byte, 17)) },
	} {
		if _, _, err := onWord(0x500, f); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got the error %v, want %q", err, want)
		}
	}
}

func TestWhatIsDoneToEachByteMovesIntoTheTable(t *testing.T) {
	const indexes, entries = 0x04000201, 0x5a81f312
	for _, c := range []struct {
		shift, mask, flip uint32
		moves             bool
	}{
		{0, 0x0f0f0f0f, 0, true}, {4, 0x0f0f0f0f, 0x80808080, true}, {5, 0x03030303, 0, true},
		{4, 0x1f1f1f1f, 0, false}, {8, 0x01010101, 0, false}, {0, 0x0f0f0f0e, 0, false}, {0, 0xffffffff, 0x80, false},
	} {
		k, got, err := onWord(indexes, func(b *ir.Builder, x ir.Value) ir.Value {
			return fourLookups(b, x).Shr(int(c.shift)).And(int(c.mask)).Xor(int(c.flip))
		})
		if want := entries>>c.shift&c.mask ^ c.flip; got != want || err != nil {
			t.Fatalf("%#v: got %#x and %v, want %#x", c, got, err, want)
		}
		if moved := k.Body[len(k.Body)-1].Args[1].Op == ir.OpLookup; moved != c.moves {
			t.Errorf("%#v gives\n%v", c, k)
		}
	}
}
