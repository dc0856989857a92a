package speculate

import "time"

// MaxWidth is the most tokens in a step that verifies.
const MaxWidth = 64

// Costs learns how long this box takes for a step of each width. Times drift with the texts' lengths and the box's load,
// so it keeps the present level apart from each width's ratio to that.
type Costs struct {
	level  float64               // the time of a step of one token
	ratios [MaxWidth + 1]float64 // 0 until measured
	since  int                   // steps since one that had no draft tokens
}

// ratio is a width's own if it has been measured, but no more than a wider one's, which keeps one slow step from ruling a
// width out for good. Others are taken to be cheap, so that they get tried.
func (c *Costs) ratio(width int) float64 {
	const slope = 0.1
	ratio := 1.0
	for w := 2; w <= width; w++ {
		if ratio += slope; c.ratios[w] > 0 {
			ratio = max(c.ratios[w], 1)
		}
	}
	for _, wider := range c.ratios[width+1:] {
		if wider > 0 {
			ratio = min(ratio, max(wider, 1))
		}
	}
	return ratio
}

// Of is the time that a step is likely to take.
func (c *Costs) Of(width int) time.Duration {
	return time.Duration(max(c.level, 1) * c.ratio(min(width, MaxWidth)))
}

// Known reports whether a step has been timed.
func (c *Costs) Known() bool { return c.level > 0 }

// Note takes a step's time. One without draft tokens sets the level, against which the next few are measured.
func (c *Costs) Note(width, drafts int, took time.Duration) {
	const fresh, share = 8, 0.25
	if width > MaxWidth {
		return
	}
	t, ratio := float64(max(took, 1)), c.ratio(width)
	if c.since++; drafts == 0 {
		c.since = 0
	}
	switch {
	case !c.Known():
		c.level = t / ratio
	case width > 1 && c.ratios[width] == 0:
		c.ratios[width] = min(t/c.level, float64(width))
	case drafts > 0 && c.since <= fresh:
		c.ratios[width] = ratio + share*(min(t/c.level, 2*ratio)-ratio)
	default:
		c.level += share * (min(t/ratio, 2*c.level) - c.level)
	}
}
