package hal

import (
	"slices"

	"github.com/crown/crown/ir"
)

// An access is a step's use of a range.
type access struct {
	Range
	writes bool
}

func (a access) conflicts(b access) bool {
	return (a.writes || b.writes) && a.Buffer == b.Buffer && a.Offset < b.Offset+b.Size && b.Offset < a.Offset+a.Size
}

// accesses takes a kernel's reads and writes from its program.
func (s Step) accesses() (all []access) {
	if s.Kernel == nil {
		for i, r := range s.Ranges {
			all = append(all, access{r, i == len(s.Ranges)-1})
		}
		return all
	}
	for _, buf := range s.Kernel.Program.Buffers {
		if buf.Access != ir.Scratch {
			all = append(all, access{s.Ranges[buf.Slot], buf.Access == ir.Output})
		}
	}
	return all
}

// placeWaits makes a step wait if it conflicts with any since the last that did, so that the others may overlap.
// The first always waits, for whatever was submitted before.
func placeWaits(steps []Step) {
	var running []access
	for i := range steps {
		own := steps[i].accesses()
		steps[i].Wait = i == 0 || slices.ContainsFunc(own, func(a access) bool { return slices.ContainsFunc(running, a.conflicts) })
		if steps[i].Wait {
			running = running[:0]
		}
		running = append(running, own...)
	}
}

// SubmissionMACs bounds a submission's work, which keeps the slowest GPU of a kind well clear of the system's watchdog.
func (i Info) SubmissionMACs() int64 {
	switch {
	case !i.Discrete:
		return 1 << 34
	case i.Target.Matrix == ir.Shape{}:
		return 1 << 36
	}
	return 1 << 38
}

// submissions cuts steps into runs of bounded work. A step that passes the bound by itself goes alone.
func submissions(steps []Step, bound int64) (all [][]Step) {
	first, macs := 0, int64(0)
	for i, s := range steps {
		macs += s.MACs
		if macs > bound && i > first {
			all, first, macs = append(all, steps[first:i]), i, s.MACs
		}
	}
	return append(all, steps[first:])
}
