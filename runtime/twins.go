package runtime

import (
	"slices"

	"github.com/crown/crown/internal/dispatch"
)

// A twin is a tunable that a later card of the same model has too. One crown holds for both, so only the later one is resolved
// and raced, and the twin takes whatever that selects.
type twin struct {
	own, lead *dispatch.Tunable
	taken     string // the name of the lead's variant when it was last followed
}

// pairTwins finds the twins, and takes them out of what their tables need.
func pairTwins(tables []*dispatch.Table) (twins []twin) {
	for i, table := range slices.Backward(tables) {
		led := map[dispatch.Key]bool{}
		for _, later := range tables[i+1:] {
			for _, lead := range later.Tunables {
				j := slices.IndexFunc(table.Tunables, func(t *dispatch.Tunable) bool { return t.Key == lead.Key })
				if j >= 0 && later.Box.Equal(table.Box) && later.Needs(lead.Key) && table.Needs(lead.Key) {
					twins, led[lead.Key] = append(twins, twin{own: table.Tunables[j], lead: lead}), true
				}
			}
		}
		needs := table.Needs
		table.Needs = func(key dispatch.Key) bool { return needs(key) && !led[key] }
	}
	return twins
}

// follow leaves the twin its own variant if the lead's fails its check on this card.
func (t *twin) follow() {
	if name := t.lead.Selected.Name; name != t.taken {
		t.taken = name
		if v, _, err := t.own.Variant(name); err == nil {
			_ = t.own.Select(v)
		}
	}
}
