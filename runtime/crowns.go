package runtime

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/tune/sidecar"
)

// choose gives each slot to its pin, or else its crown.
func (m *Model) choose() error {
	if m.options.Pin == "" && m.options.Tune == "off" {
		return nil
	}
	tunables := m.device.Tunables()
	for pin := range strings.SplitSeq(m.options.Pin, ",") {
		if err := m.pin(strings.TrimSpace(pin), tunables); err != nil {
			return err
		}
	}
	if m.options.Tune == "off" {
		return nil
	}
	return m.applyCrowns(slices.DeleteFunc(tunables, func(c dispatch.Tunable) bool { return slices.Contains(m.pinned, c.Key) }))
}

func (m *Model) pin(pin string, tunables []dispatch.Tunable) error {
	if pin == "" {
		return nil
	}
	key, variant, ok := strings.Cut(pin, "=")
	if !ok {
		return fmt.Errorf("the pin %q is not KERNEL=VARIANT", pin)
	}
	var slots, variants []string
	taken := false
	for _, c := range tunables {
		if slots = append(slots, c.String()); !strings.HasPrefix(strings.ToLower(c.String())+"/", strings.ToLower(key)+"/") {
			continue
		}
		for _, v := range c.Candidates {
			if variants = append(variants, v.Name); v.Name != variant {
				continue
			}
			if err := m.device.Select(c.Key, variant); err != nil {
				return fmt.Errorf("the pin %q: %w", pin, err)
			}
			m.pinned, taken = append(m.pinned, c.Key), true
		}
	}
	list := func(names []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", ")
	}
	switch {
	case taken:
		return nil
	case len(variants) == 0:
		return fmt.Errorf("the pin %q names none of the model's slots, which are %s", pin, list(slots))
	}
	return fmt.Errorf("the pin %q names none of the variants for %s, which are %s", pin, key, list(variants))
}

// applyCrowns takes what the sidecar has. Only under "require" is a sidecar that cannot be used an error.
func (m *Model) applyCrowns(tunables []dispatch.Tunable) error {
	path := m.options.TuneFile
	file, problem := sidecar.Read(path)
	if errors.Is(problem, fs.ErrNotExist) {
		problem = nil
	}
	if file == nil {
		file = &sidecar.File{}
	}
	for _, k := range m.track().Knobs() {
		if knob := file.Of(k.Box).Knobs[k.Name]; knob.CPUs == cores.Logical() && slices.Contains(k.Values, knob.Value) {
			*k.Value = knob.Value
		}
	}
	var stale []string
	for _, c := range tunables {
		results := file.Of(c.Box)
		// A device that has seen a variant fail no longer lets it fill in for a holder.
		c.Candidates = slices.DeleteFunc(c.Candidates, func(v abi.Variant) bool { return results.Refused[v.Name] == v.Hash && c.Check(v) != nil })
		crown, ok := results.Crowns[c.String()]
		if !ok {
			problem = cmp.Or(problem, otherBox(file, path, c.Box))
			continue
		}
		isCrown := func(v abi.Variant) bool { return v.Name == crown.Variant && v.Hash == crown.Hash }
		if !slices.ContainsFunc(c.Candidates, isCrown) || m.device.Select(c.Key, crown.Variant) != nil {
			stale = append(stale, crown.Variant)
			continue
		}
		m.crowned = append(m.crowned, c.Key)
	}
	if len(stale) > 0 {
		problem = fmt.Errorf("%s: %d crowns are stale (%q has changed, or cannot run here)", path, len(stale), stale[0])
	}
	switch {
	case m.options.Tune == "require" && len(m.crowned) < len(tunables):
		if problem == nil {
			problem = fmt.Errorf("%s has %d of the %d crowns that the model needs", path, len(m.crowned), len(tunables))
		}
		return fmt.Errorf("%w; run `crown tune` with this model", problem)
	case problem != nil:
		fmt.Fprintf(m.options.Log, "%v; using defaults; run `crown tune`\n", problem)
	}
	return nil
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
