package gpu

import "testing"

// Keep sets how many idle candidates stay compiled, until the test ends.
func Keep(t *testing.T, n int) {
	usual := keptKernels
	keptKernels = n
	t.Cleanup(func() { keptKernels = usual })
}
