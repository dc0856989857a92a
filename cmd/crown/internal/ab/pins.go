package ab

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch/track"
)

// pinEdits gives each slot that the user has not pinned to an edited variant, if one can hold it. It does so on the
// side without the edits, and returns the pins for the other.
func (w *worker) pinEdits(base track.Paddock) (string, error) {
	pins := []string{w.Runtime.Pin}
	for _, c := range base.Contests() {
		i := slices.IndexFunc(c.Entrants, w.isEdited)
		if i < 0 || slices.Contains(base.Pinned, c.Slot) {
			continue
		}
		name := c.Entrants[i].Name
		if w.isEdited(c.Holder) {
			name = c.Holder.Name
		}
		if err := base.Crown(c.Slot, name); err != nil {
			return "", err
		}
		pins = append(pins, c.String()+"="+name)
		fmt.Fprintf(w, "%s holds %v on both sides\n", name, c.Slot)
	}
	return strings.TrimPrefix(strings.Join(pins, ","), ","), nil
}

func (w *worker) isEdited(v abi.Variant) bool { return slices.Contains(w.Edited, v.Name) }

// noteUsed adds the slots that the last pass used.
func noteUsed(p track.Paddock, used map[string]bool) {
	for _, c := range p.Contests() {
		if p.Dispatches(c.Slot) > 0 {
			used[c.Device+c.String()] = true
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
func (w *worker) explain(base, other track.Paddock, used map[string]bool, log *takenLog) (worthIt bool) {
	say := func(format string, args ...any) { w.send(message{Result: fmt.Sprintf(format, args...)}) }
	before, after := base.Contests(), other.Contests()
	if len(w.Edited) == 0 {
		for i, c := range after {
			switch was := before[i].Holder.Name; {
			case !slices.Contains(other.Pinned, c.Slot):
			case was == c.Holder.Name:
				say("%s holds %v already", was, c.Slot)
			case !used[c.Device+c.String()]:
				say("these passes never use %v: choose others with -p and -n", c.Slot)
			default:
				say("%s stands in for %s in %v", c.Holder.Name, was, c.Slot)
				worthIt = true
			}
		}
		return worthIt
	}
	for _, name := range w.Edited {
		runs, mayFillIn := false, false
		isTile := strings.HasPrefix(name, "matmul") || strings.HasPrefix(name, "attend_") || strings.HasPrefix(name, "weigh_") // those have slots
		v, onCPU := linked(name)
		for _, c := range after {
			inUse := used[c.Device+c.String()]
			runs = runs || inUse && c.Holder.Name == name
			// A CPU gives a batch's last tokens, and a few queries, to a narrower tile of the holder's family.
			mayFillIn = mayFillIn || onCPU && c.Kernel == v.Kernel && c.Format == v.Format && c.Holder.ISA == v.ISA &&
				(c.Kernel != "MatMul" || inUse && v.Steps["token"] < c.Holder.Steps["token"])
		}
		switch {
		case runs || !isTile && log.took(name):
			worthIt = true
		case mayFillIn:
			say("%s holds no slot in these passes, so it runs only where it is the best fit for a few tokens", name)
			worthIt = true
		default:
			say(neverRuns, name)
		}
	}
	return worthIt
}
