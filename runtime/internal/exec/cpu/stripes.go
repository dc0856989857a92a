package cpu

import "sync/atomic"

// stripes lets a step that needs several units' results go without a barrier: whoever does the last of them takes the step.
// It follows some lines of places, such as the columns of some tokens, each cut into stripes of one size. A job must do every
// place once, which leaves the counts at zero for the next.
type stripes struct {
	size, inLine int
	counts       []atomic.Int32 // of the places that are done, in each stripe that is begun
}

// plan is for lines of so many places, which size divides.
func (s *stripes) plan(lines, places, size int) {
	s.size, s.inLine = size, places/size
	if n := lines * s.inLine; n > len(s.counts) {
		s.counts = make([]atomic.Int32, n)
	}
}

// done notes that the places [from, to) of a line are done, and returns those of the stripes that this completes.
func (s *stripes) done(line, from, to int) (first, end int) {
	if from >= to {
		return 0, 0
	}
	completes := func(start int) bool {
		n := min(to, start+s.size) - max(from, start)
		if n == s.size {
			return true
		}
		count := &s.counts[line*s.inLine+start/s.size]
		if int(count.Add(int32(n))) < s.size {
			return false
		}
		count.Store(0)
		return true
	}
	first, end = from/s.size*s.size, roundUp(to, s.size)
	several := end-first > s.size
	if !completes(first) {
		first += s.size
	}
	if several && !completes(end-s.size) {
		end -= s.size
	}
	return first, end
}
