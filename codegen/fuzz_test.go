package codegen_test

import (
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/testing/fuzzing"
)

func FuzzParseSchedule(f *testing.F) {
	for _, seed := range []string{"loops", "row: streams(2) tile(2) lanes(8); prefetch w +1024; staged; block(64)", "a:\x1b", "x: grid; x: tile(3)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := codegen.ParseSchedule(text)
		fuzzing.OneLine(t, err)
		if len(s.String()) > 1<<10 { // printing adds spaces
			return
		}
		if again, err := codegen.ParseSchedule(s.String()); err != nil || again.String() != s.String() {
			t.Errorf("{%v} reads back as {%v}, %v", s, again, err)
		}
	})
}
