package override

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/dispatch"
)

// ErrUnused is in the error for a folder from which a model has taken no file.
var ErrUnused = errors.New("nothing in it applies to this run")

// Review ends a model's loading, once its variants are selected. It takes the assembly of any other variant that a tunable
// could have, says which files will not run, and fails if none was taken. where names the device.
func (s *Set) Review(where string, tunables []*dispatch.Tunable) error {
	var unused []File
	for _, f := range s.files {
		if f.Language == asm && s.Taken(asm, f.Variant) == nil {
			if err := s.offer(f, tunables); err != nil {
				return err
			}
		}
		if t := s.Taken(f.Language, f.Variant); t == nil {
			unused = append(unused, f)
		} else if t.File == f && t.Edited {
			s.warnIfIdle(f, tunables)
		}
	}
	if len(unused) == len(s.files) {
		return Errorf("%s: %w: %s%s cannot be used by this model on %s; see --device and --isa",
			s.dir, ErrUnused, filepath.Base(unused[0].Path), andMore(len(unused)-1), where)
	}
	if len(unused) == 0 {
		return nil
	}
	example, note := unused[0], ""
	if i := slices.IndexFunc(unused, File.isEditedAssembly); i >= 0 { // most likely for another instruction set
		example, note = unused[i], " (edited; see --isa)"
	}
	fmt.Fprintf(s.log, "passed over %s%s%s, which this model does not use on %s\n", example.Path, note, andMore(len(unused)-1), where)
	return nil
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", n)
}

func (f File) isEditedAssembly() bool {
	if f.Language != asm {
		return false
	}
	text, err := f.read()
	if err != nil {
		return false
	}
	if v, ok := Linked(f.Variant); ok {
		return hashOfDump(text) != v.Hash
	}
	e, _ := catalogue.Named(f.Variant) // which checkName has found
	if e.ISA.Arch != runtime.GOARCH {
		return false
	}
	src, err := e.Emit(nil)
	return err == nil && hashOfDump(text) != src.Hash()
}

// warnIfIdle speaks up if a variant is a candidate, and is selected nowhere.
func (s *Set) warnIfIdle(f File, tunables []*dispatch.Tunable) {
	var open []*dispatch.Tunable
	for _, c := range tunables {
		if c.Selected.Name == f.Variant {
			return
		}
		if c.Candidate(f.Variant) != nil {
			open = append(open, c)
		}
	}
	if len(open) > 0 {
		fmt.Fprintf(s.log, "%s is edited but is not selected, so it may never run: add --pin %s=%s\n", f.Path, open[0].Key, f.Variant)
	}
}
