package synth

import (
	"math"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/runtime/gguf"
)

func TestEveryFormatIsTamed(t *testing.T) {
	const weights = 1 << 18
	for _, f := range irtest.Formats() {
		typ, ok := gguf.ParseType(f.Name)
		if f.Name == irtest.ThreeBit().Name {
			continue
		}
		if n, size := typ.Block(); !ok || size*f.Weights != n*f.Bytes {
			t.Fatalf("%s has %d weights in %d bytes, but the type %v has %d in %d", f.Name, f.Weights, f.Bytes, typ, n, size)
		}
		for _, deviation := range []float64{0.011, 0.03} {
			blocks, random := make([]byte, weights/f.Weights*f.Bytes), generator(1)
			random.fill(blocks)
			tamer(typ, 0, deviation)(blocks)
			var sum, squares float64
			for _, w := range f.Dequantize(blocks) {
				v := (w.Scaled + w.Offset) / deviation
				sum, squares = sum+v, squares+v*v
			}
			if mean, rms := sum/weights, math.Sqrt(squares/weights); !(math.Abs(mean) < 0.05 && math.Abs(rms-1) < 0.05) {
				t.Errorf("%s: the mean is %.3f and the RMS %.3f times the deviation %v, want 0 and 1", f.Name, mean, rms, deviation)
			}
		}
	}
}
