package ab

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/dispatch/override"
)

// pinEdits gives each tunable that the user has not pinned to an edited variant, if one can hold it. It does so on the
// side without the edits, and returns the pins for the other.
func (w *worker) pinEdits(base dispatch.Tuning) (string, error) {
	if err := w.addEdited(base.Tunables()); err != nil {
		return "", err
	}
	pins := []string{w.Runtime.Pin}
	for _, c := range base.Tunables() {
		i := slices.IndexFunc(c.Candidates, w.isEdited)
		if i < 0 || c.Source == dispatch.Pinned {
			continue
		}
		v := c.Candidates[i]
		if w.isEdited(c.Selected) {
			v = c.Selected
		}
		if err := c.Select(v); err != nil {
			return "", err
		}
		pins = append(pins, c.String()+"="+v.Name)
		fmt.Fprintf(w, "%s holds %v on both sides\n", v.Name, c.Key)
	}
	return strings.TrimPrefix(strings.Join(pins, ","), ","), nil
}

// addEdited makes candidates of the edited variants, which may be ones that only a search would try.
func (w *worker) addEdited(tunables []*dispatch.Tunable) error {
	for _, name := range w.Edited {
		v, _ := cpuVariant(name)
		if e, ok := gpu.Named(name); ok {
			v.Races = cmp.Or(e.Races, abi.Any)
		}
		for _, c := range tunables {
			if v.Races&c.Class == 0 {
				continue
			}
			if _, _, err := c.Variant(name); err != nil && !errors.Is(err, dispatch.ErrNoVariant) {
				return err
			}
		}
	}
	return nil
}

func (w *worker) isEdited(v *abi.Variant) bool { return slices.Contains(w.Edited, v.Name) }

// took reports whether the model's log says that it has taken a variant's file.
func (w *worker) took(variant string) bool {
	return strings.Contains("\n"+w.log.String(), "\noverride "+filepath.Join(w.Runtime.Override, variant)+".")
}

const neverRuns = "the model never runs %s in these passes; see --isa, --pin, -p and -n"

// explain reports each edit or pin that the races would not measure, and whether any is left.
func (w *worker) explain(base, other dispatch.Tuning, used map[*dispatch.Tunable]bool) (worthIt bool) {
	before, after := base.Tunables(), other.Tunables()
	if len(w.Edited) == 0 {
		for i, c := range after {
			switch was := before[i].Selected.Name; {
			case c.Source != dispatch.Pinned:
			case was == c.Selected.Name:
				w.report("%s holds %v already", was, c.Key)
			case !used[c]:
				w.report("these passes never use %v: choose others with -p and -n", c.Key)
			default:
				w.report("%s stands in for %s in %v", c.Selected.Name, was, c.Key)
				worthIt = true
			}
		}
		return worthIt
	}
	for _, name := range w.Edited {
		runs, mayFillIn := false, false
		v, linked := override.Linked(name)
		isTile := strings.HasPrefix(name, "matmul") || w.Runtime.Device == "cpu" && strings.HasPrefix(name, "attend") // whose use a pass records
		for _, c := range after {
			runs = runs || used[c] && c.Selected.Name == name
			// A CPU gives a batch's last tokens to a narrower tile that the binary has.
			mayFillIn = mayFillIn || linked && used[c] && c.Kernel == v.Kernel && c.Format == v.Format && c.Selected.ISA == v.ISA &&
				max(v.Steps["token"], 1) < c.Selected.Steps["token"]
		}
		switch {
		case runs || !isTile && w.took(name):
			worthIt = true
		case mayFillIn:
			w.report("%s is not selected in these passes, so it runs only where it is the best fit for a few tokens", name)
			worthIt = true
		default:
			w.report(neverRuns, name)
		}
	}
	return worthIt
}
