package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
)

// A pin is KEY=VARIANT or KEY=SCHEDULE. The key may leave out its last parts, and its case does not matter.
type pin string

func (o Options) pins() (all []pin) {
	for text := range strings.SplitSeq(o.Pin, ",") {
		all = append(all, pin(strings.TrimSpace(text)))
	}
	return slices.DeleteFunc(all, func(p pin) bool { return p == "" })
}

// covers reports whether the pin's key takes in the tunable.
func (p pin) covers(t *Tunable) bool {
	key, _, _ := strings.Cut(string(p), "=")
	return strings.HasPrefix(strings.ToLower(t.String())+"/", strings.ToLower(key)+"/")
}

// variant returns the tunable's candidate that the pin names, or has the schedule of. Every schedule but "loops" has a
// character that no name has.
func (p pin) variant(t *Tunable) (v *abi.Variant, err error) {
	_, name, _ := strings.Cut(string(p), "=")
	if t.Space != nil && (name == "loops" || strings.ContainsAny(name, ":;(+ ")) {
		if name, err = t.Space.Name("", name); err != nil {
			return nil, err
		}
	}
	v, _, err = t.Variant(name)
	return v, err
}

// check refuses a pin that applies to none of the tunables.
func (p pin) check(tunables []*Tunable) error {
	key, _, ok := strings.Cut(string(p), "=")
	if !ok {
		return fmt.Errorf("the pin %q is not KERNEL=VARIANT", p)
	}
	var keys, variants []string
	var refusal error
	for _, t := range tunables {
		keys = append(keys, t.String())
		if !p.covers(t) {
			continue
		}
		_, err := p.variant(t)
		if err == nil {
			return nil
		}
		if !errors.Is(err, ErrNoVariant) {
			refusal = cmp.Or(refusal, err)
		}
		for _, v := range t.Candidates {
			variants = append(variants, v.Name)
		}
	}
	if refusal != nil {
		return fmt.Errorf("the pin %q: %w", p, refusal)
	}
	list := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	if len(variants) == 0 {
		return fmt.Errorf("the pin %q names none of the model's tunables, which are %s", p, list(keys))
	}
	return fmt.Errorf("the pin %q names none of the variants for %s, such as %s", p, key, list(variants))
}

// pinned returns the candidate that the last matching pin names, or nil.
func (o Options) pinned(t *Tunable) (last *abi.Variant) {
	for _, p := range o.pins() {
		if p.covers(t) {
			v, _ := p.variant(t)
			last = cmp.Or(v, last)
		}
	}
	return last
}

// applyPins returns the tunables that no pin takes.
func (o Options) applyPins(tunables []*Tunable) (open []*Tunable, _ error) {
	for _, p := range o.pins() {
		if err := p.check(tunables); err != nil {
			return nil, err
		}
	}
	for _, t := range tunables {
		v := o.pinned(t)
		if v == nil {
			open = append(open, t)
			continue
		}
		if err := t.Select(v); err != nil {
			return nil, fmt.Errorf("the pin \"%v=%s\": %w", t, v.Name, err)
		}
		t.Source = Pinned
	}
	return open, nil
}
