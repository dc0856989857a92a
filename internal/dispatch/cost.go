package dispatch

import (
	"slices"
	"time"
)

// Cost is what a kind of dispatch has taken and done.
type Cost struct {
	Name        string
	Calls       int
	Time        time.Duration
	Bytes, MACs int64 // of weights or cache read, and multiply-adds
}

// Costs has one entry for each kind of dispatch.
type Costs []Cost

// Add adds to the entry of the same name.
func (all *Costs) Add(c Cost) {
	if i := slices.IndexFunc(*all, func(other Cost) bool { return other.Name == c.Name }); i >= 0 {
		(*all)[i] = (*all)[i].Plus(c)
	} else {
		*all = append(*all, c)
	}
}

// Total adds up all entries.
func (all Costs) Total() (total Cost) {
	for _, c := range all {
		total = total.Plus(c)
	}
	return total
}

// Plus adds d to c.
func (c Cost) Plus(d Cost) Cost {
	return Cost{c.Name, c.Calls + d.Calls, c.Time + d.Time, c.Bytes + d.Bytes, c.MACs + d.MACs}
}
