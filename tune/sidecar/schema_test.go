package sidecar

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"
)

// Every later release must read all of these files, which have every field that their versions began with. Do not change them.
const (
	version1Full = "testdata/v1-full.tune.json"
	version2     = "testdata/v2.tune.json"
)

func textOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

func validator(t *testing.T) func(text string) error {
	schema, err := jsonschema.NewCompiler().Compile("schema.json") // which checks it against the draft's own schema
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		t.Helper()
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		return schema.Validate(value)
	}
}

func TestReadingAndWritingLosesNothing(t *testing.T) {
	for _, path := range []string{version1, version1Full, version2} {
		f, err := Read(path)
		if err != nil {
			t.Fatal(err)
		}
		var merged File
		for _, r := range f.Results {
			merged.Merge(r)
		}
		want := strings.Replace(textOf(t, path), `"version": 1`, `"version": 2`, 1)
		for _, f := range []*File{f, &merged} {
			got, err := f.Encode()
			if diff := cmp.Diff(want, string(got)); diff != "" || err != nil {
				t.Error(path, err, diff)
			}
		}
	}
}

func TestTheSchemaTakesWhatIsWritten(t *testing.T) {
	validate := validator(t)
	texts := []string{textOf(t, version1), textOf(t, version1Full), textOf(t, version2), `{"version": 1, "results": [], "a later field": 3}`}
	for _, f := range []File{{}, {Results: []Results{{Box: Box{Device: "cpu"}}}}} { // Go writes null for what is empty
		text, err := f.Encode()
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(text))
	}
	for _, text := range texts {
		if err := validate(text); err != nil {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestTheSchemaRefusesBadFiles(t *testing.T) {
	validate, good := validator(t), textOf(t, version2)
	for _, edit := range [][2]string{
		{good, "[]"}, {good, `{"version": 1, "results": [3]}`},
		{`"version": 2`, `"version": 3`}, {`"version": 2`, `"version": "2"`}, {`"version"`, `"x"`}, {`"results"`, `"x"`},
		{`"box"`, `"x"`}, {`"device": "cpu"`, `"device": ""`}, {`"avx2"`, "2"}, {`"model"`, `"driver": 5, "model"`},
		{`"isa": "avx2"`, `"isa": 2`}, {"lane: lanes(8)", strings.Repeat("x", 1025)}, {`"tried": 41`, `"tried": -1`}, {`"best_ns"`, `"x"`},
		{`"Attend/one/4"`, `"Attend/one/0"`},
		{`"MatMul/Q4_0/one"`, `"MatMul/Q4_0/some"`}, {`"variant"`, `"x"`}, {`"hash"`, `"x"`}, {`"0123456789abcdef"`, `"no hash"`},
		{`"noise": 0.0125`, `"noise": -1`}, {`"noisy": true`, `"noisy": "yes"`}, {`"timings_ns"`, `"x"`},
		{"16000000", "-1"}, {"16000000", "1.5"}, {"301989888", `"288 MiB"`}, {"536870912", "-1"}, {"1.18", "-1.18"},
		{`"value": 6`, `"value": "6"`}, {`"cpus": 16`, `"cpus": 0`}, {`"noise": 0.02`, `"x": 0`}, {`"fedcba9876543210"`, "true"},
	} {
		if validate(strings.Replace(good, edit[0], edit[1], 1)) == nil {
			t.Errorf("%.40s in place of %.40s is valid", edit[1], edit[0])
		}
	}
}

func TestTheSchemaDescribesEveryField(t *testing.T) {
	type definition struct {
		Required   []string
		Properties map[string]struct{ Description string }
	}
	var schema struct {
		definition
		Defs map[string]definition `json:"$defs"`
	}
	if err := json.Unmarshal([]byte(textOf(t, "schema.json")), &schema); err != nil {
		t.Fatal(err)
	}
	schema.Defs["file"] = schema.definition
	var visit func(reflect.Type)
	visit = func(typ reflect.Type) {
		if typ.Kind() == reflect.Slice || typ.Kind() == reflect.Map {
			visit(typ.Elem())
		}
		if typ.Kind() != reflect.Struct {
			return
		}
		def := schema.Defs[strings.ToLower(typ.Name())]
		left := maps.Clone(def.Properties)
		for field := range typ.Fields() {
			if visit(field.Type); field.Anonymous {
				continue
			}
			name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
			if left[name].Description == "" || slices.Contains(def.Required, name) != (option == "") {
				t.Errorf("%s.%s is not described, or is not required just if it is always written", typ.Name(), field.Name)
			}
			delete(left, name)
		}
		if len(left) > 0 {
			t.Errorf("%s has no field for %v", typ.Name(), left)
		}
	}
	visit(reflect.TypeFor[File]())
}
