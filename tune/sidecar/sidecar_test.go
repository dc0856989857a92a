package sidecar

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
)

// Every later release must read this file. Do not change it; add another.
const version1 = "testdata/v1.tune.json"

var (
	exampleBox   = Box{"cpu", "Example 9000 (family 6, model 1)", []string{"portable", "avx2"}, ""}
	exampleCrown = Crown{Variant: "attend_wide", Hash: "0123456789abcdef", Race: Race{Noise: 0.01, Timings: map[string]int64{"attend_narrow": 3000, "attend_wide": 2000}}}
)

func readText(t *testing.T, text string) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "crown.tune.json")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func set(f *File, box Box, slot string, c Crown) {
	f.Merge(Results{Box: box, Crowns: map[string]Crown{slot: c}})
}

func TestReadsVersion1HoweverItWasSaved(t *testing.T) {
	text := textOf(t, version1)
	wide := func(order binary.ByteOrder) string {
		data, _ := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+text)))
		return string(data)
	}
	for name, text := range map[string]string{
		"as written": text, "marked": "\ufeff" + text, "CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16LE": wide(binary.LittleEndian), "UTF-16BE": wide(binary.BigEndian),
		"with a new field": strings.Replace(text, "{", `{"driver": 3,`, 1),
	} {
		f, err := readText(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(map[string]Crown{"Attend/many": exampleCrown}, f.Of(exampleBox).Crowns); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestRefusesAFileThatIsTooLarge(t *testing.T) {
	var crowded File
	for i := range maxEntries - 1 {
		crowded.Results = append(crowded.Results, Results{Box: Box{Model: fmt.Sprint(i)}})
	}
	set(&crowded, crowded.Results[0].Box, "last", exampleCrown)
	if text, err := crowded.Encode(); err != nil {
		t.Error(err)
	} else if _, err := readText(t, string(text)); err != nil {
		t.Error(err)
	}
	set(&crowded, crowded.Results[0].Box, "one more", exampleCrown)
	long := File{Results: []Results{{Box: Box{Model: strings.Repeat("x", maxBytes)}}}}
	for reason, f := range map[string]File{"the most is 10000": crowded, "over 16 MiB": long} {
		f.Version = Version
		text, _ := json.Marshal(f)
		_, reading := readText(t, string(text))
		_, writing := f.Encode()
		if !strings.Contains(fmt.Sprint(reading), reason) || !strings.Contains(fmt.Sprint(writing), reason) {
			t.Errorf("got %v and %v, want %q", reading, writing, reason)
		}
	}
}

func TestRefusesWhatIsNoWholeSidecar(t *testing.T) {
	whole := strings.TrimSpace(textOf(t, version1))
	texts := []string{"{}", "[]", "null", `{"version": "1"}`, `{"version": -1}`, `{"version": 1, "results": 3}`, whole + whole}
	for n := range len(whole) {
		texts = append(texts, whole[:n])
	}
	for _, text := range texts {
		if _, err := readText(t, text); !strings.Contains(fmt.Sprint(err), "crown.tune.json is not a") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	for _, noise := range []string{"NaN", `"low"`} {
		if _, err := readText(t, strings.Replace(whole, "0.01", noise, 1)); !strings.Contains(fmt.Sprint(err), ": line 17: ") {
			t.Errorf("a noise of %s gave %v", noise, err)
		}
	}
	_, err := readText(t, `{"results": {"another": "shape"}, "version": 7}`)
	if later, ok := errors.AsType[VersionError](err); !ok || later.Version != 7 {
		t.Errorf("a later version gave %v", err)
	}
	if _, err := Read("testdata/absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
}

func TestBoxesKeepTheirOwnCrowns(t *testing.T) {
	boxes := []Box{
		exampleBox, {"vulkan", exampleBox.Model, exampleBox.Features, ""}, {"vulkan", exampleBox.Model, exampleBox.Features, "0x2"},
		{"cpu", "Other", exampleBox.Features, ""}, {"cpu", exampleBox.Model, nil, ""},
	}
	f := File{Results: []Results{{Box: exampleBox}}} // as "crowns": null leaves it
	for i, box := range boxes {
		set(&f, box, "a", Crown{Variant: "replaced"})
		set(&f, box, "b", Crown{})
		set(&f, box, "a", Crown{Variant: fmt.Sprint(i)})
	}
	for i, box := range boxes {
		if diff := cmp.Diff(map[string]Crown{"a": {Variant: fmt.Sprint(i)}, "b": {}}, f.Of(box).Crowns); diff != "" {
			t.Errorf("%v: %s", box, diff)
		}
	}
}
