package kernels_test

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// ulp is the greatest relative error of one float32 rounding. Tolerances count roundings.
const ulp = 0x1p-24

// trials runs a case on seeded arguments, and shows check the arguments before and after each call.
func trials(t *testing.T, name string, seeds int, check func(t *testing.T, before, after irtest.Args)) {
	t.Helper()
	kernel, format, _ := strings.Cut(name, "/")
	k := irtest.Find(kernel, format)
	for seed := range seeds {
		s := irtest.NewSource(seed)
		s.Extreme = seed%3 == 2
		args := irtest.Draw(t, k, s)
		check(t, args, irtest.Run(t, irtest.IR(t, k), args))
	}
}

// checkRows compares rows that lie stride apart with what want gives, and finds the gaps between them still NaN.
func checkRows(t *testing.T, got []float64, width, stride int, want func(row, i int) (value, tolerance float64)) {
	t.Helper()
	for at, v := range got {
		row, i := at/stride, at%stride
		if i >= width {
			if !math.IsNaN(v) {
				t.Fatalf("the gap after row %d holds %g", row, v)
			}
		} else if value, tolerance := want(row, i); !(math.Abs(v-value) <= tolerance) {
			t.Fatalf("row %d, value %d of %d is %g, want %g ± %g", row, i, width, v, value, tolerance)
		}
	}
}

// The interpreter refuses an access outside a buffer, so this also shows that each kernel keeps within its shapes.
func TestDrawnArgumentsAreJustAsLargeAsTheirShapes(t *testing.T) {
	for i, k := range irtest.Kernels() {
		if irtest.Trials(k.String(), testenv.Full(), 1, 1) == 0 {
			continue
		}
		description := irtest.IR(t, k)
		buffers, params, _ := irtest.Draw(t, k, irtest.NewSource(i)).Bind(t, description)
		var sizes []int
		for _, data := range buffers {
			sizes = append(sizes, len(data))
		}
		if err := cmp.Or(description.CheckBounds(sizes, params), description.Run(buffers, params)); err != nil {
			t.Errorf("%v: %v", k, err)
		}
		for slot := range sizes {
			short := slices.Clone(sizes)
			short[slot]--
			if description.CheckBounds(short, params) == nil {
				t.Errorf("%v takes buffer %d with a byte less", k, slot)
			}
		}
	}
}

func TestAShapeThatADescriptionCannotTakeIsRefused(t *testing.T) {
	for want, k := range map[string]*kernels.Kernel{
		"heads of 1x1x48":      kernels.AttendBatch(kernels.Heads{Dim: 48, Group: 1, Span: 1}),
		"heads of 1x1x544":     kernels.AttendBatch(kernels.Heads{Dim: 544, Group: 1, Span: 1}),
		"there is no codec3":   kernels.StoreKeys(3),
		"activations b0g32z0":  kernels.Quantize(quant.Format{}),
		"activations b48g16z0": kernels.Quantize(quant.Format{Weights: 48, Group: 16}),
	} {
		if _, err := k.IR(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// upTo draws from 1 to most.
func upTo(s *irtest.Source, most int) int { return 1 + s.IntN(most) }
