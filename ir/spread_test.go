package ir_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/ir"
)

func TestALongLoopGivesWhatItsIterationsDoOneByOne(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		x, out, first := b.Input("x"), b.Output("out"), b.Size("first")
		b.For("i", b.Size("n"), func(i ir.Value) {
			at := i.Add(first).Mul(4)
			sum := b.Sum("j", 4, func(j ir.Value) ir.Value {
				word, count := x.Load(ir.I32, at.Add(j)), x.Load(ir.U8, at.Add(j)).And(63)
				return word.Shl(count).Or(word.Shr(count)).Mul(x.Load(ir.I8, at)).Add(x.Load(ir.U16, j)).Xor(j)
			})
			dot := b.OrderedDot("k", 3, func(k ir.Value) (_, _ ir.Value) { return x.Load(ir.I8, at.Add(k)).Float(), sum.Add(k).Float() })
			out.Store(ir.F32, at, dot)
		})
	})
	const n = 300
	x, together, apart := make([]byte, 4*n+4), make([]byte, 4*n), make([]byte, 4*n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(x)
	if err := k.Run([][]byte{x, together}, []uint32{0, n}); err != nil {
		t.Fatal(err)
	}
	for i := range uint32(n) {
		if err := k.Run([][]byte{x, apart}, []uint32{i, 1}); err != nil {
			t.Fatal(err)
		}
	}
	if !bytes.Equal(together, apart) {
		t.Error("the results differ")
	}
}

func TestALongLoopIsAsStrictAsAShortOne(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		n := b.Size("n")
		x, out := b.Input("x").Tensor(ir.I32, n).Within(ir.Range{Max: 4}), b.Output("out").Tensor(ir.I32, n)
		b.For("i", n, func(i ir.Value) { out.Set(x.At(i), i) })
	})
	negative := append(make([]byte, 4*19), 0xff, 0xff, 0xff, 0xff)
	for want, x := range map[string][]byte{"byte 76 is outside x": make([]byte, 4*19), "-1 is outside": negative} {
		if err := k.Run([][]byte{x, make([]byte, 4*20)}, []uint32{20}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Such a loop breaks the rule of For, and a check can only show that if the interpreter keeps to the order.
func TestIterationsThatSeeEachOtherRunInOrder(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		out := b.Output("out")
		b.For("i", 20, func(i ir.Value) { out.Store(ir.U8, i.Add(1), out.Load(ir.U8, i).Add(1)) })
	})
	out := make([]byte, 21)
	if err := k.Run([][]byte{out}, nil); err != nil || slices.Max(out) != 20 {
		t.Errorf("got %v, %v", out, err)
	}
}
