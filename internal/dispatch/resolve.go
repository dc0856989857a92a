package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/tune/sidecar"
)

// Options are those of the runtime that overrule a sidecar. The zero value overrules nothing.
type Options struct {
	Tune, Pin                                  string
	Threads, BatchThreads, MicroBatch, Context int
}

// Resolve gives each of a model's tunables its pin or its crown, and each knob its raced value. A sidecar that cannot be
// used gets a warning in the log, and is an error only under "require".
func Resolve(m Tuning, o Options, log io.Writer) error {
	for _, k := range m.Knobs() {
		if o.judgeKnob(k.Name) != used {
			k.Value = nil
		}
	}
	open, err := o.applyPins(m.Tunables())
	if err != nil || o.Tune == "off" {
		return err
	}
	file, problem := sidecar.Read(m.TuneFile)
	if errors.Is(problem, fs.ErrNotExist) {
		problem = nil
	}
	file = cmp.Or(file, &sidecar.File{})
	for _, k := range m.Knobs() {
		if results := file.Of(k.Table.Box); k.Table.JudgeKnob(o, results, k.Name) == used {
			*k.Value = results.Knobs[k.Name].Value
		}
	}
	var stale []Verdict
	for _, t := range open {
		results := file.Of(t.Table.Box)
		t.checkRefused(results)
		crown, raced := results.Crowns[t.String()]
		if !raced {
			problem = cmp.Or(problem, otherBox(file, m.TuneFile, t.Table.Box))
		} else if v := t.Table.JudgeCrown(o, results, t.String()); v != used {
			stale = append(stale, v)
		} else {
			t.Selected, t.Source = t.Candidate(crown.Variant), Crowned
		}
	}
	if len(stale) > 0 {
		problem = fmt.Errorf("%s: %d crowns are stale (%q)", m.TuneFile, len(stale), stale[0].Reason)
	}
	if o.Tune == "require" && m.Crowned() < len(open) {
		problem = cmp.Or(problem, fmt.Errorf("%s has %d of the %d crowns that the model needs", m.TuneFile, m.Crowned(), len(open)))
		return fmt.Errorf("%w; run `crown tune` with this model", problem)
	}
	if problem != nil {
		fmt.Fprintf(log, "%v; using defaults; run `crown tune`\n", problem)
	}
	return nil
}

// checkRefused checks again the candidates that once gave wrong results, so that a CPU does not let them fill in for the
// selected one on a batch's last tokens.
func (t *Tunable) checkRefused(r sidecar.Results) {
	for _, v := range t.Candidates {
		if hash, refused := r.Refused[v.Name]; refused && hash == v.Hash {
			_ = t.Table.Check(v) // the table remembers a failure
		}
	}
}

// otherBox explains why a sidecar that has crowns has none for this box, if that is so.
func otherBox(f *sidecar.File, path string, box sidecar.Box) error {
	others := slices.DeleteFunc(slices.Clone(f.Results), func(r sidecar.Results) bool { return len(r.Crowns) == 0 })
	if len(f.Of(box).Crowns) > 0 || len(others) == 0 {
		return nil
	}
	r := others[max(0, slices.IndexFunc(others, func(r sidecar.Results) bool { return r.Box.Device == box.Device }))]
	return fmt.Errorf("%s: %d crowns are stale (raced on %q, this is %q)", path, len(r.Crowns), r.Box, box)
}

// A pin is KEY=VARIANT. The key may leave out its last parts, and its case does not matter.
type pin string

func (o Options) pins() (all []pin) {
	for text := range strings.SplitSeq(o.Pin, ",") {
		all = append(all, pin(strings.TrimSpace(text)))
	}
	return slices.DeleteFunc(all, func(p pin) bool { return p == "" })
}

// match reports whether the pin's key covers the tunable, and returns the candidate that it names, if there is one.
func (p pin) match(t *Tunable) (v *abi.Variant, covers bool) {
	key, variant, _ := strings.Cut(string(p), "=")
	if !strings.HasPrefix(strings.ToLower(t.String())+"/", strings.ToLower(key)+"/") {
		return nil, false
	}
	return t.Candidate(variant), true
}

// check refuses a pin that applies to none of the tunables.
func (p pin) check(tunables []*Tunable) error {
	key, _, ok := strings.Cut(string(p), "=")
	if !ok {
		return fmt.Errorf("the pin %q is not KERNEL=VARIANT", p)
	}
	var keys, variants []string
	for _, t := range tunables {
		keys = append(keys, t.String())
		switch v, covers := p.match(t); {
		case v != nil:
			return nil
		case covers:
			for _, v := range t.Candidates {
				variants = append(variants, v.Name)
			}
		}
	}
	list := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	if len(variants) == 0 {
		return fmt.Errorf("the pin %q names none of the model's tunables, which are %s", p, list(keys))
	}
	return fmt.Errorf("the pin %q names none of the variants for %s, which are %s", p, key, list(variants))
}

// pinned returns the candidate that the last matching pin names, or nil.
func (o Options) pinned(t *Tunable) (last *abi.Variant) {
	for _, p := range o.pins() {
		v, _ := p.match(t)
		last = cmp.Or(v, last)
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
