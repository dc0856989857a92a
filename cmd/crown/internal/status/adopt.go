package status

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/tune/sidecar"
)

// An Offer is the part of another box's sidecar that holds here.
type Offer struct {
	fit  []sidecar.Results
	left []string // a line for each of the other parts
}

// Offer goes by the hardware and the code alone, as an option that overrules an entry is for one run. It is an error
// if no crown or knob holds.
func (h *Here) Offer(theirs *sidecar.File) (*Offer, error) {
	o, winners, first := &Offer{}, 0, ""
	var boxes, ours []string
	for i, r := range theirs.Results {
		leave := func(what string, v dispatch.Verdict) bool {
			if v.State != dispatch.Used {
				o.left, first = append(o.left, fmt.Sprintf("left %s: %s", what, v.Reason)), cmp.Or(first, v.Reason)
			}
			return v.State != dispatch.Used
		}
		boxes = append(boxes, r.Box.String())
		if leave("all of "+r.Box.String(), h.judgeResults(theirs, i)) {
			continue
		}
		t, none := h.table(r.Box.Device), dispatch.Options{}
		fit := sidecar.Results{Box: r.Box, Crowns: map[string]sidecar.Crown{}, Knobs: map[string]sidecar.Knob{}, Refused: map[string]string{}}
		for _, key := range names(r.Crowns) {
			c := r.Crowns[key]
			v := t.JudgeCrown(none, r, key)
			if v.State == dispatch.Used && r.Refused[c.Variant] == c.Hash {
				v = stale("wrong", c.Variant+" gave wrong results there", "")
			}
			if !leave(r.Box.Device+" "+key, v) {
				fit.Crowns[key] = c
			}
		}
		for _, name := range names(r.Knobs) {
			if !leave(r.Box.Device+" "+name, t.JudgeKnob(none, r, name)) {
				fit.Knobs[name] = r.Knobs[name]
			}
		}
		for _, name := range names(r.Refused) {
			if !leave("the refusal of "+name, t.JudgeRefusal(none, r, name)) {
				fit.Refused[name] = r.Refused[name]
			}
		}
		o.fit, winners = append(o.fit, fit), winners+len(fit.Crowns)+len(fit.Knobs)
	}
	for _, t := range h.Tables {
		ours = append(ours, t.Box.String())
	}
	switch {
	case winners > 0:
		return o, nil
	case first == "":
		return nil, errors.New("it has no crown or knob")
	}
	return nil, fmt.Errorf("nothing in it holds here (%s): it is from [%s], and this box is [%s]",
		first, strings.Join(boxes, "] and ["), strings.Join(ours, "] and ["))
}

// MergeInto adds the offer to our sidecar, and returns a line for each thing taken or left, and how many were taken.
func (o *Offer) MergeInto(f *sidecar.File) (lines []string, taken int) {
	say := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	took := func(what string, winner, old any, had, same bool) {
		switch {
		case same:
			say("already had %s: %v", what, winner)
			return
		case had:
			say("took %s: %v, which replaces our %v", what, winner, old)
		default:
			say("took %s: %v", what, winner)
		}
		taken++
	}
	for _, r := range o.fit {
		ours, more := f.Of(r.Box), r
		more.Crowns = map[string]sidecar.Crown{}
		for _, key := range names(r.Crowns) {
			c, what := r.Crowns[key], r.Box.Device+" "+key
			if ours.Refused[c.Variant] == c.Hash {
				say("left %s: %s gave wrong results here", what, c.Variant)
				continue
			}
			old, had := ours.Crowns[key]
			took(what, c.Variant, old.Variant, had, reflect.DeepEqual(old, c))
			more.Crowns[key] = c
		}
		for _, name := range names(r.Knobs) {
			old, had := ours.Knobs[name]
			took(r.Box.Device+" "+name, r.Knobs[name].Value, old.Value, had, reflect.DeepEqual(old, r.Knobs[name]))
		}
		for _, name := range names(r.Refused) {
			took("a refusal", name, nil, false, ours.Refused[name] == r.Refused[name])
		}
		f.Merge(more)
	}
	return append(lines, o.left...), taken
}
