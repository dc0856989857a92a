package engine

import (
	"slices"
	"time"
)

// restoreUntil is when restoring from the disk gives way to the next pass: soon if a reply's next token waits for that.
func (e *Engine) restoreUntil() time.Time {
	if e.Disk == nil {
		return time.Time{}
	}
	if slices.ContainsFunc(e.running, func(j *job) bool { return j.generated > 0 }) {
		return time.Now().Add(20 * time.Millisecond)
	}
	return time.Now().Add(time.Second)
}

// restore takes from the disk what [job.skip] could then take from the cache.
func (j *job) restore(until time.Time) {
	if !j.scoring() {
		j.text.Restore(j.tokens[:len(j.tokens)-1], func() bool { return time.Now().Before(until) })
	}
}
