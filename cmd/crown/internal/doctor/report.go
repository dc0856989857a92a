package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/tune/sidecar"
)

// A report is the stages so far. Its file is written again at each change, so that even a frozen box leaves one.
type report struct {
	heading, ending string
	stages          []*stage
	start           time.Time

	path, exportPath string
	file             *os.File
	public           func(string) string
}

// newReport takes the first of PATH, PATH-2 and so on whose name is free, and whose export's is too.
func newReport(o Options, scratch string) (*report, error) {
	r := &report{
		heading: fmt.Sprintf("crown doctor --bench --device %s --budget %v\n%s\n", o.Device, o.Budget, o.Build),
		ending:  "The run did not end.", start: time.Now(), public: anonymizer(scratch),
	}
	extension := filepath.Ext(o.Output)
	first := strings.TrimSuffix(o.Output, extension)
	for n, stem := 2, first; ; n, stem = n+1, fmt.Sprint(first, "-", n) {
		r.path, r.exportPath = stem+extension, stem+".tune.json"
		if _, err := os.Lstat(r.exportPath); err == nil {
			continue
		}
		var err error
		if r.file, err = create(r.path); !errors.Is(err, fs.ErrExist) {
			return r, err
		}
	}
}

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// folders matches the start of an absolute path, up to its last name.
var folders = regexp.MustCompile(`(^|[\s"'(=])(?:~|\b[A-Za-z]:)?[/\\](?:[^\s/\\"':]+[/\\])*`)

// anonymizer returns what takes the user's name and the folders of paths out of a line, which may quote a driver or the system.
func anonymizer(scratch string) func(string) string {
	home, _ := os.UserHomeDir() // with none there is nothing to hide
	names := []string{filepath.Base(home)}
	if u, err := user.Current(); err == nil {
		names = append(names, filepath.Base(u.Username)) // which has a domain before it on Windows
	}
	return func(line string) string {
		for _, folder := range []string{scratch, home} { // these may have spaces
			if len(folder) > 1 {
				line = strings.ReplaceAll(line, folder, "~")
			}
		}
		line = folders.ReplaceAllString(line, "$1.../")
		for _, name := range names {
			if len(name) > 1 {
				line = regexp.MustCompile(`(^|[^\pL\pN_])`+regexp.QuoteMeta(name)+`($|[^\pL\pN_])`).ReplaceAllString(line, "${1}USER$2")
			}
		}
		return status.Tame(strings.Join(strings.Fields(line), " "))
	}
}

func (s *stage) title() string { return strings.TrimSpace(s.task + " " + s.shape) }

func (s *stage) cut() bool { return !s.ended || s.shortened }

func (s *stage) verdict() string {
	word := "ok"
	switch {
	case s.took == 0 && s.next == 0 && len(s.lines) == 0:
		return "skipped"
	case s.failures > 0:
		word = "FAILED"
	case s.cut():
		word = "cut"
	}
	if s.total > 1 {
		word += fmt.Sprintf(", %d of %d done", s.passed, s.total)
	}
	word += fmt.Sprintf(", %.0f s", s.took.Seconds())
	switch {
	case !s.ended:
		return word + "; it was stopped in " + cmp.Or(s.busy, "its start or its end")
	case s.failures > 0 && s.next < s.total:
		return word + "; it gave up"
	}
	return word
}

func (r *report) count() (failed, cut int) {
	for _, s := range r.stages {
		if s.failures > 0 {
			failed++
		} else if s.cut() {
			cut++
		}
	}
	return failed, cut
}

func (r *report) text() string {
	var text strings.Builder
	text.WriteString(r.heading)
	for _, found := range r.stages {
		if found.task != "device" {
			continue
		}
		fmt.Fprintf(&text, "\n== %s\n", found.device.Name)
		for _, s := range slices.DeleteFunc(slices.Clone(r.stages), func(s *stage) bool { return s.device != found.device }) {
			if s != found || s.failures > 0 || s.cut() {
				fmt.Fprintf(&text, "%s: %s\n", s.title(), s.verdict())
			}
			for _, line := range s.lines {
				fmt.Fprintf(&text, "  %s\n", line)
			}
		}
	}
	return text.String() + "\n" + r.ending + "\n"
}

// save leaves a failure for the last write to report.
func (r *report) save() { _ = r.write() }

func (r *report) write() error {
	n, err := r.file.WriteAt([]byte(r.text()), 0)
	if err != nil {
		return err
	}
	return r.file.Truncate(int64(n))
}

// finish writes the export and the report, and prints the report even if it cannot be written.
func (r *report) finish(interrupted bool, crowns string, out, log io.Writer) error {
	failed, cut := r.count()
	r.ending = fmt.Sprintf("Of %d stages, %d failed and %d were cut or skipped, in %.0f s.", len(r.stages), failed, cut, time.Since(r.start).Seconds())
	if interrupted {
		r.ending += " The run was interrupted."
	}
	exportErr := r.export(crowns)
	if errors.Is(exportErr, fs.ErrNotExist) {
		r.ending, exportErr = r.ending+" No race ended, so there is no export.", nil
	} else if exportErr == nil {
		fmt.Fprintln(log, "the crowns are in", r.exportPath)
	}
	err := errors.Join(r.write(), r.file.Close())
	if err == nil {
		fmt.Fprintln(log, "the report is in", r.path)
	}
	_, printErr := io.WriteString(out, r.text())
	return errors.Join(exportErr, err, printErr)
}

// export needs no device to say which crowns hold, since this binary has just raced them all.
func (r *report) export(crowns string) error {
	f, err := sidecar.Read(crowns)
	if err != nil {
		return err
	}
	text, err := status.Public(f).Encode()
	if err != nil {
		return err
	}
	file, err := create(r.exportPath)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}
