package emit_test

import (
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
)

func TestASetThatAddsAnOpServesOnlyItsUsers(t *testing.T) {
	for _, counts := range []bool{false, true} {
		k := irtest.Build(t, func(b *ir.Builder) {
			v := b.Size("n")
			if counts {
				v = v.PopCount()
			}
			b.Output("out").Store(ir.I32, b.Int(0), v)
		})
		var got []string
		for _, isa := range emit.UserISAs() {
			if isa.Serves(k) {
				got = append(got, isa.Name)
			}
		}
		want := []string{"portable", "avx2", "avx512", "neon"}
		if counts {
			want = slices.Insert(want, 3, "avx512popcnt")
		}
		if !slices.Equal(got, want) {
			t.Errorf("with a population count %v: got %v, want %v", counts, got, want)
		}
	}
}
