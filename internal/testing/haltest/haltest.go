// Package haltest helps to test the waits between a GPU's steps.
package haltest

import (
	"slices"

	"github.com/crown/crown/internal/gpu/hal"
)

// BackwardsBetweenWaits returns the steps in the order furthest from theirs that their waits allow.
func BackwardsBetweenWaits(steps []hal.Step) []hal.Step {
	steps = slices.Clone(steps)
	for end, first := len(steps), len(steps)-1; first >= 0; first-- {
		if steps[first].Wait {
			slices.Reverse(steps[first:end])
			end = first
		}
	}
	return steps
}
