package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

const sample = `
-- go.mod --
module example.com/m
go 1.26
-- a/a.go --
package a
import "example.com/m/internal/x"
const Limit, Third, Whole, Letter = 4, 1.0 / 3, 2.0, 'a'
type Options struct { Threads int; note string; base }
type base struct{ Depth int }
type Device interface{ Run() }
type Message = x.Message
type List[T any] struct{ Items []T }
func (l *List[T]) Add(T) {}
func Map[T comparable](T) {}
func Open(name string) *x.Engine { return nil }
func (Options) Check() error { return nil }
-- b/b.go --
package b
-- internal/x/x.go --
package x
type Message struct{ Parts []Part }
type Part struct{ Text string }
type Engine struct{ Queue int }
`

func declared(t *testing.T, source string) (*module, []byte) {
	files, err := txtar.FS(txtar.Parse([]byte(source)))
	dir := filepath.Join(t.TempDir(), "m")
	if err == nil {
		err = os.CopyFS(dir, files)
	}
	if err != nil {
		t.Fatal(err)
	}
	m, err := load(dir)
	if err != nil {
		t.Fatal(err)
	}
	text, err := m.declarations()
	if err != nil {
		t.Fatal(err)
	}
	return m, text
}

func breaksAfter(t *testing.T, edits ...string) []string {
	_, released := declared(t, sample)
	m, present := declared(t, strings.NewReplacer(edits...).Replace(sample))
	found, err := m.breaks(released, present)
	if err != nil {
		t.Fatalf("%v\n%s", err, present)
	}
	return found
}

func TestAdditionsAndHiddenChangesPass(t *testing.T) {
	found := breaksAfter(t, "note string", "More bool; other int", "package b", "package b; func New() {}\n-- c/c.go --\npackage c",
		"Queue int", "Waiting []int", "Open(name", "Open(path", "Text string", "Text, Kind string")
	if found != nil {
		t.Errorf("got %q, want no break", found)
	}
}

func TestEachKindOfBreakIsFound(t *testing.T) {
	var edits, want []string
	for _, c := range [][3]string{
		{"= 4,", "= 5,", "Limit: value changed"},
		{"2.0,", "2,", "Whole: changed"},
		{"Threads int", "Workers int", "Options.Threads: removed"},
		{"note string", "note []byte", "Options: old is comparable"},
		{"Depth int", "Depth uint", "Options.Depth: changed"},
		{"Run()", "Run(); Stop()", "Device.Stop: added"},
		{"Add(T)", "Add(T, int)", "Add: changed"},
		{"name string", "name string, n int", "Open: changed"},
		{"Check()", "check()", "Options.Check: removed"},
		{"Text string", "Body string", "Part.Text: removed"},
		{"-- b/b.go", "-- internal/b/b.go", "example.com/m/b: removed"},
	} {
		edits, want = append(edits, c[0], c[1]), append(want, c[2])
	}
	found := strings.Join(breaksAfter(t, edits...), "\n")
	for _, part := range want {
		if !strings.Contains(found, part) {
			t.Errorf("got\n%s\nwant %q in it", found, part)
		}
	}
}

func TestAnEmptyBaselineIsAnError(t *testing.T) {
	m, present := declared(t, sample)
	if _, err := m.breaks(nil, present); err == nil {
		t.Error("it passed")
	}
}
