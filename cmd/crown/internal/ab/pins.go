package ab

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
)

// pinEdits gives each tunable that the user has not pinned to an edited variant, if one can hold it. It does so on the
// side without the edits, and returns the pins for the other.
func (w *worker) pinEdits(base dispatch.Tuning) (string, error) {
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

func (w *worker) isEdited(v *abi.Variant) bool { return slices.Contains(w.Edited, v.Name) }

// noteUsed adds the tunables that the last pass used.
func noteUsed(p dispatch.Tuning, used map[*dispatch.Tunable]bool) {
	for _, c := range p.Tunables() {
		if p.Dispatches(c) > 0 {
			used[c] = true
		}
	}
}

// A takenLog passes on a model's log, where it finds the overrides that the model has taken.
type takenLog struct {
	*worker
	text string
}

func (l *takenLog) Write(p []byte) (int, error) {
	l.text += string(p)
	text := string(p)
	if l.Dir != "" { // the model has a copy
		text = strings.ReplaceAll(text, l.Runtime.Override, l.Dir)
	}
	l.send(message{Log: text})
	return len(p), nil
}

func (l *takenLog) took(variant string) bool {
	return strings.Contains("\n"+l.text, "\noverride "+filepath.Join(l.Runtime.Override, variant)+".")
}

const neverRuns = "the model never runs %s in these passes; see --isa, --pin, -p and -n"

// explain reports each edit or pin that the races would not measure, and whether any is left.
func (w *worker) explain(base, other dispatch.Tuning, used map[*dispatch.Tunable]bool, log *takenLog) (worthIt bool) {
	say := func(format string, args ...any) { w.send(message{Result: fmt.Sprintf(format, args...)}) }
	before, after := base.Tunables(), other.Tunables()
	if len(w.Edited) == 0 {
		for i, c := range after {
			switch was := before[i].Selected.Name; {
			case c.Source != dispatch.Pinned:
			case was == c.Selected.Name:
				say("%s holds %v already", was, c.Key)
			case !used[c]:
				say("these passes never use %v: choose others with -p and -n", c.Key)
			default:
				say("%s stands in for %s in %v", c.Selected.Name, was, c.Key)
				worthIt = true
			}
		}
		return worthIt
	}
	for _, name := range w.Edited {
		runs, mayFillIn := false, false
		isTile := strings.HasPrefix(name, "matmul") || strings.HasPrefix(name, "attend_") || strings.HasPrefix(name, "weigh_") // those have tunables
		v, onCPU := linked(name)
		for _, c := range after {
			inUse := used[c]
			runs = runs || inUse && c.Selected.Name == name
			// A CPU gives a batch's last tokens, and a few queries, to a narrower tile of the selected one's family.
			mayFillIn = mayFillIn || onCPU && c.Kernel == v.Kernel && c.Format == v.Format && c.Selected.ISA == v.ISA &&
				(c.Kernel != "MatMul" || inUse && v.Steps["token"] < c.Selected.Steps["token"])
		}
		switch {
		case runs || !isTile && log.took(name):
			worthIt = true
		case mayFillIn:
			say("%s is not selected in these passes, so it runs only where it is the best fit for a few tokens", name)
			worthIt = true
		default:
			say(neverRuns, name)
		}
	}
	return worthIt
}
