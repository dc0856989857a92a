package loops

import (
	"slices"
	"testing"
)

func TestArgumentsAreValidAndNoLongerThanNeeded(t *testing.T) {
	cases := Gallery()
	for seed := range 300 {
		cases = append(cases, Random(seed, Options{AnyOrder: seed%2 == 0, Wide: seed%3 == 0, PopCount: seed%5 < 2}))
	}
	tight, all := 0, 0
	for _, c := range cases {
		k := c.Kernel()
		if again := c.Kernel(); k.String() != again.String() {
			t.Fatalf("%s is not the same each time", c.Name)
		}
		for seed, sizes := range [][]int{{0}, {1}, {2, 0, 3}, {0, 4, 1}, {5, 7, 3}} {
			a := c.Args(seed, sizes...)
			if _, err := a.After(k); err != nil {
				t.Fatalf("sizes %v: %v\n%v", sizes, err, k)
			}
			for i, data := range a.Buffers {
				if len(data) == 0 {
					continue
				}
				short := Args{slices.Clone(a.Buffers), a.Params}
				short.Buffers[i] = data[:len(data)-1]
				all++
				if _, err := short.After(k); err != nil {
					tight++
				}
			}
		}
	}
	if tight < all*4/5 {
		t.Errorf("the last byte is needed in only %d of %d buffers", tight, all)
	}
}
