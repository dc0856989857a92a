package status

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/tune/sidecar"
)

// An Offer is another box's sidecar, as it is judged here.
type Offer struct {
	theirs   *sidecar.File
	sections []Section

	// [Offer.MergeInto] adds a line for each thing that it takes or leaves, and counts those taken.
	Lines []string
	Taken int
}

// Offer goes by the hardware and the code alone, as an option that overrules an entry is for one run. It is an error
// if no crown or knob holds.
func (h *Here) Offer(theirs *sidecar.File) (*Offer, error) {
	plain := *h
	plain.options = dispatch.Options{}
	sections, holds, reason := plain.Explain(theirs), false, ""
	var boxes, ours []string
	for _, s := range sections {
		discount(s.Crowns, theirs.Of(s.Box), "there")
		for _, e := range slices.Concat(s.Crowns, s.Knobs) {
			holds = holds || e.State == dispatch.Used
			reason = cmp.Or(reason, e.Reason)
		}
		if s.Here {
			ours = append(ours, s.Box.String())
		}
		if !s.Empty() {
			boxes = append(boxes, s.Box.String())
		}
	}
	switch {
	case holds:
		return &Offer{theirs: theirs, sections: sections}, nil
	case reason == "":
		return nil, errors.New("it has no crown or knob")
	}
	return nil, fmt.Errorf("nothing in it holds here (%s): it is from [%s], and this box is [%s]",
		reason, strings.Join(boxes, "] and ["), strings.Join(ours, "] and ["))
}

// discount makes stale each crown whose winner was refused on some box, even though it may pass its check now.
func discount(crowns []Entry, r sidecar.Results, where string) {
	for i, e := range crowns {
		if e.State == dispatch.Used && r.Refused[e.Winner] == e.Hash {
			crowns[i].Verdict = stale("wrong", e.Winner+" gave wrong results "+where, "")
		}
	}
}

// MergeInto adds what holds here to our sidecar.
func (o *Offer) MergeInto(f *sidecar.File) {
	for _, s := range o.sections {
		if s.Empty() || o.leaves("all of "+s.Box.String(), s.Verdict) {
			continue
		}
		f.Merge(sidecar.Results{Box: s.Box}) // which makes its maps
		theirs, ours := o.theirs.Of(s.Box), f.Of(s.Box)
		discount(s.Crowns, ours, "here")
		for _, e := range s.Crowns {
			if what := s.Box.Device + " " + e.Name; !o.leaves(what, e.Verdict) {
				take(o, what, e.Name, theirs.Crowns, ours.Crowns, func(c sidecar.Crown) any { return c.Variant })
			}
		}
		for _, e := range s.Knobs {
			if what := s.Box.Device + " " + e.Name; !o.leaves(what, e.Verdict) {
				take(o, what, e.Name, theirs.Knobs, ours.Knobs, func(k sidecar.Knob) any { return k.Value })
			}
		}
		for _, r := range s.Refused {
			if !o.leaves("the refusal of "+r.Variant, r.Verdict) {
				take(o, "a refusal", r.Variant, theirs.Refused, ours.Refused, func(string) any { return r.Variant })
			}
		}
	}
}

func (o *Offer) say(format string, args ...any) {
	o.Lines = append(o.Lines, fmt.Sprintf(format, args...))
}

// leaves reports whether something does not hold here, and if so says why.
func (o *Offer) leaves(what string, v dispatch.Verdict) bool {
	if v.State != dispatch.Used {
		o.say("left %s: %s", what, v.Reason)
	}
	return v.State != dispatch.Used
}

// take copies one entry to our results.
func take[T any](o *Offer, what, name string, theirs, ours map[string]T, winner func(T) any) {
	switch old, had := ours[name]; {
	case had && reflect.DeepEqual(old, theirs[name]):
		o.say("already had %s: %v", what, winner(old))
		return
	case had:
		o.say("took %s: %v, which replaces our %v", what, winner(theirs[name]), winner(old))
	default:
		o.say("took %s: %v", what, winner(theirs[name]))
	}
	ours[name] = theirs[name]
	o.Taken++
}
