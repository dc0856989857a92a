package speculate

import "slices"

// Lookup is prompt lookup decoding. It proposes that the text goes on as it did after the longest earlier match of its end.
// Its zero value is ready.
type Lookup struct {
	latest map[[2]int32]int32 // where each pair of tokens last ended
	before []int32            // for each such place, the one before; 0 for none
}

// matchLengths are the least of each grade.
var matchLengths = [Grades]int{2, 3, 4, 6, 9, 16}

// Propose implements [Drafter].
func (l *Lookup) Propose(text []int32, known int) (token int32, grade int, ok bool) {
	const tries, enough = 48, 32 // which bound the time for a text that repeats itself
	if l.latest == nil {
		l.latest, l.before = map[[2]int32]int32{}, make([]int32, 2)
	}
	for end := len(l.before); end < known; end++ {
		pair := [2]int32(text[end-2:])
		l.before, l.latest[pair] = append(l.before, l.latest[pair]), int32(end)
	}
	if len(text) < 2 {
		return 0, 0, false
	}
	longest, end := 0, int(l.latest[[2]int32(text[len(text)-2:])])
	for try := 0; end > 0 && try < tries && longest < enough; try, end = try+1, int(l.before[end]) {
		n := 2
		for n < min(end, enough) && text[end-n-1] == text[len(text)-n-1] {
			n++
		}
		if n > longest {
			longest, token = n, text[end]
		}
	}
	grade, _ = slices.BinarySearch(matchLengths[:], longest+1)
	return token, grade - 1, longest > 0
}

// Close implements [Drafter].
func (*Lookup) Close() {}
