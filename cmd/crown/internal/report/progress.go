package report

import (
	"cmp"
	"slices"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/tune/sidecar"
)

// A progress is a search's best time against the candidates tried. Coordinates are percentages of the plot's frame.
type progress struct {
	Stairs      []stair
	Tried       int
	Worst, Best string // the times at the frame's top and bottom; Worst is empty if they are the same
}

// A stair starts where a candidate took the lead from the one at the height From, and runs level until the next did.
type stair struct {
	X, Y, From, End float64
	Tried           int
	Time            string
}

// progressOf returns nil if the search had no choice, or the sidecar does not have its course.
func progressOf(e status.Entry) *progress {
	const most = 200
	steps := slices.DeleteFunc(slices.Clone(e.Trace), func(s sidecar.Step) bool { return s.Tried < 1 || s.Tried > e.Tried || s.Best <= 0 })
	if len(steps) == 0 || e.Tried < 2 {
		return nil
	}
	// Of two steps with the same count, the later is the same candidates timed again, and it stands.
	slices.Reverse(steps)
	slices.SortStableFunc(steps, func(a, b sidecar.Step) int { return cmp.Compare(a.Tried, b.Tried) })
	steps = slices.CompactFunc(steps, func(a, b sidecar.Step) bool { return a.Tried == b.Tried })
	steps = steps[max(len(steps)-most, 0):]
	best, worst := steps[0].Best, steps[0].Best
	for _, s := range steps {
		best, worst = min(best, s.Best), max(worst, s.Best)
	}
	p := &progress{Tried: e.Tried, Best: duration(best)}
	if worst > best {
		p.Worst = duration(worst)
	}
	for i, s := range steps {
		next := stair{X: round(100 * float64(s.Tried-1) / float64(e.Tried-1)), End: 100, Tried: s.Tried, Time: duration(s.Best)}
		next.Y = round(100 - 100*float64(s.Best-best)/float64(max(worst-best, 1)))
		next.From = next.Y
		if i > 0 {
			next.From, p.Stairs[i-1].End = p.Stairs[i-1].Y, next.X
		}
		p.Stairs = append(p.Stairs, next)
	}
	return p
}
