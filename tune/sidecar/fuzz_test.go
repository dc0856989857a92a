package sidecar

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/fuzzing"
)

// A sidecar that is read takes a new crown, keeps its others, and is the same after it is saved and read again.
func FuzzRead(f *testing.F) {
	sound, err := os.ReadFile(version2)
	if err != nil {
		f.Fatal(err)
	}
	for _, text := range []string{string(sound), "\ufeff" + string(sound), "\xff\xfe{\x00}\x00", `{"version":3}`, `{"version":1,"results":[null]}`} {
		f.Add(text, []byte(nil))
	}
	f.Add(string(sound), []byte{5, 2, 0, 7})
	words := strings.Fields("version results box crowns knobs refused features driver variant isa schedule tried trace hash value cpus noise timings_ns pass_gain")
	path := filepath.Join(f.TempDir(), "crown.tune.json")
	f.Fuzz(func(t *testing.T, text string, edits []byte) {
		read := func(data []byte) (file *File, err error) {
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
			fuzzing.Within(t, 1<<20+1024*len(data), func() { file, err = Read(path) })
			return file, err
		}
		file, err := read([]byte((*fuzzing.Script)(&edits).EditJSON(text, words)))
		if fuzzing.OneLine(t, err); err != nil {
			return
		}
		before := file.Of(exampleBox).Crowns
		set(file, exampleBox, "new", exampleCrown)
		first, err := file.Encode()
		if err != nil {
			t.Fatal(err)
		}
		if file, err = read(first); err != nil {
			t.Fatal(err)
		}
		if second, _ := file.Encode(); !bytes.Equal(first, second) || file.Of(exampleBox).Crowns["new"].Hash != exampleCrown.Hash {
			t.Errorf("%s came back as %s", first, second)
		}
		for slot, crown := range before {
			if slot != "new" && file.Of(exampleBox).Crowns[slot].Variant != crown.Variant {
				t.Errorf("the crown of %q is lost", slot)
			}
		}
	})
}
