package verify

import (
	"math"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

func TestCompare(t *testing.T) {
	nan := math.NaN()
	for name, c := range map[string]struct {
		elem      ir.Elem
		got, want []float64
		passes    bool
	}{
		"a rounding error":          {ir.F32, []float64{1.0001, nan}, []float64{1, nan}, true},
		"a larger error":            {ir.F32, []float64{1.002}, []float64{1}, false},
		"an output left poisoned":   {ir.F32, []float64{1, nan}, []float64{1, 0}, false},
		"a store into a gap":        {ir.F32, []float64{1, 0}, []float64{1, nan}, false},
		"an error beside a giant":   {ir.F32, []float64{2, -1e38}, []float64{1, -1e38}, false},
		"any error in other things": {ir.F16, []float64{1.0001}, []float64{1}, false},
	} {
		k := irtest.Build(t, func(b *ir.Builder) { b.Output("out").Store(c.elem, b.Int(0), b.Float(1)) })
		if err := Near(k, [][]byte{irtest.Floats(c.got...)}, [][]byte{irtest.Floats(c.want...)}); (err == nil) != c.passes {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestOnlyAMatrixUnitOfHalvesIsAllowedMore(t *testing.T) {
	k := irtest.Build(t, func(b *ir.Builder) { b.Output("out").Store(ir.F32, b.Int(0), b.Float(1)) })
	near := func(got float64) bool {
		return Near(k, [][]byte{irtest.Floats(got)}, [][]byte{irtest.Floats(1)}) == nil
	}
	k.Body = append(k.Body, &ir.Node{Op: ir.OpMMA, Type: ir.FragmentI}) // which is exact
	plain := near(1.02)
	k.Body = append(k.Body, &ir.Node{Op: ir.OpMMA, Type: ir.FragmentC})
	if plain || !near(1.02) || near(1.03) {
		t.Errorf("2%% off passes: %v without the unit, %v with it; 3%% off: %v", plain, near(1.02), near(1.03))
	}
}
