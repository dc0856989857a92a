package access_test

import (
	"testing"

	"github.com/crown/crown/internal/compiler/access"
	"github.com/crown/crown/ir"
)

func TestAWideReadCountsOnNoLoopThatMayBeEmpty(t *testing.T) {
	for least, want := range [][2]int{{4, 8}, {8, 8}} {
		// Only an exact kernel keeps a load inside its loop, and only a pass builds one.
		seed := &ir.Kernel{Name: "k", Exact: true, Body: []*ir.Node{{}}}
		k, err := ir.Rewrite(seed, 1, func(b *ir.Rewriter, _ *ir.Node) bool {
			in, out := b.Input("in"), b.Output("out").Array(ir.I32)
			word := func(i int32) ir.Value {
				return b.Emit(ir.Node{Op: ir.OpLoad, Buffer: in.Buffer, Elem: ir.I32, Imm: 4 * i}, b.Int(0))
			}
			out.Set(b.Int(0), word(0))
			b.For("i", b.Size("n").Max(least), func(i ir.Value) { out.Set(i, word(1)) })
			return true
		})
		if err != nil {
			t.Fatal(err)
		}
		var got []int
		for n := range ir.Walk(k.Body) {
			if n.Op == ir.OpLoad {
				got = append(got, access.InputWords(k).Pieces(n)[0].Size)
			}
		}
		if [2]int(got) != want {
			t.Errorf("with at least %d iterations the reads have %v bytes, want %v", least, got, want)
		}
	}
}
