package grammar

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/crown/crown/internal/testing/testenv"
)

// assorted returns the schemas in testdata, by name.
func assorted(t testing.TB) (names []string, schemas map[string]string) {
	t.Helper()
	paths, err := filepath.Glob("testdata/schemas/*.json")
	if err != nil || len(paths) < 20 {
		t.Fatalf("found %d schemas: %v", len(paths), err)
	}
	schemas = map[string]string{}
	for _, path := range paths {
		source, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		name := strings.TrimSuffix(filepath.Base(path), ".json")
		names, schemas[name] = append(names, name), string(source)
	}
	return names, schemas
}

// validator returns an independent check of a document. It loads nothing from outside.
func validator(schema string) (func(document string) error, error) {
	source, err := jsonschema.UnmarshalJSON(strings.NewReader(schema))
	if err != nil {
		return nil, err
	}
	c := jsonschema.NewCompiler()
	c.AssertFormat()
	c.UseLoader(jsonschema.SchemeURLLoader{})
	if err := c.AddResource("urn:schema", source); err != nil {
		return nil, err
	}
	s, err := c.Compile("urn:schema")
	return func(document string) error {
		if !utf8.ValidString(document) {
			return errors.New("not UTF-8")
		}
		if err := json.Unmarshal([]byte(document), new(any)); err != nil { // which takes only finite numbers
			return err
		}
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(document))
		if err != nil {
			return err
		}
		return s.Validate(value)
	}, err
}

func mustValidator(t testing.TB, schema string) func(string) error {
	t.Helper()
	validate, err := validator(schema)
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	return validate
}

// allowed lists what Mask leaves. If thorough, it asks Allows about every token too.
func allowed(t testing.TB, m *Matcher, logits []float32, thorough bool) (tokens []int32) {
	t.Helper()
	clear(logits)
	m.Mask(logits)
	for id, logit := range logits {
		if logit == 0 {
			tokens = append(tokens, int32(id))
		} else if !math.IsInf(float64(logit), -1) {
			t.Fatalf("token %d has the logit %v", id, logit)
		}
		if thorough && m.Allows(int32(id)) != (logit == 0) {
			t.Fatalf("token %d has the logit %v, and Allows disagrees", id, logit)
		}
	}
	return tokens
}

// wander draws tokens at random until the reply ends, or for limit steps. As it goes it leans more to closing what is
// open. It compares Allows with Mask at one step in every few.
func wander(t testing.TB, g *Grammar, random *rand.Rand, limit, every int) (tokens []int32, text string, ended bool) {
	t.Helper()
	v, m := g.vocabulary, g.Start()
	logits := make([]float32, len(v.pieces)+2)
	for step := range limit {
		choices := allowed(t, m, logits, random.IntN(every) == 0)
		if len(choices) == 0 {
			t.Fatalf("a dead end after %q", text)
		}
		if random.IntN(200) < step+10 {
			var closing []int32
			for _, id := range choices {
				if piece := v.pieces[id]; piece == "" || len(piece) == 1 && strings.Contains(`"]}@>!0n:`+testMark, piece) {
					closing = append(closing, id)
				}
			}
			if closing != nil {
				choices = closing
			}
		}
		token := choices[random.IntN(len(choices))]
		if m.Accept(token); v.pieces[token] == "" {
			return tokens, text, true
		}
		tokens, text = append(tokens, token), text+v.pieces[token]
	}
	return tokens, text, false
}

func rounds(quick int) int {
	if testenv.Full() {
		return 20 * quick
	}
	return quick
}

func TestWalksEndInValidDocuments(t *testing.T) {
	names, schemas := assorted(t)
	for i, name := range names {
		t.Run(name, func(t *testing.T) {
			g, validate := compileSchema(t, schemas[name], small()), mustValidator(t, schemas[name])
			random := rand.New(rand.NewPCG(1, uint64(i)))
			for range rounds(20) {
				_, text, ended := wander(t, g, random, 3000, 3)
				if err := validate(text); err != nil || !ended {
					t.Fatalf("%q, ended %v: %v", text, ended, err)
				}
				// A byte's change seldom leaves a document valid, and must not get an invalid one through.
				for range 20 {
					changed := []byte(text)
					changed[random.IntN(len(changed))] = `0159-.e"\,:[]{} anx`[random.IntN(19)]
					if err := validate(string(changed)); err != nil && matches(g, string(changed)) {
						t.Fatalf("%q is allowed: %v", changed, err)
					}
				}
				for _, indent := range []string{"", "  ", "\t"} {
					var out bytes.Buffer
					err := json.Compact(&out, []byte(text))
					if indent != "" {
						out.Reset()
						err = json.Indent(&out, []byte(text), "", indent)
					}
					deep := strings.Contains(out.String(), "\n"+strings.Repeat(indent, maxIndent/4+1)) && indent != ""
					if err != nil || !deep && !matches(g, out.String()) {
						t.Fatalf("%q is refused: %v", &out, err)
					}
				}
			}
		})
	}
}

// randomSchema combines keywords in ways that nobody would write down. Many of them are refused.
func randomSchema(random *rand.Rand, depth int) string {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	if depth == 0 || random.IntN(6) == 0 {
		return pick(`true`, `false`, `{"$ref":"#"}`, `{"type":"null"}`, `{"const":1}`, `{"const":"a"}`, `{"type":"integer"}`, `{"type":"string"}`)
	}
	var members []string
	for _, k := range random.Perm(19)[:1+random.IntN(4)] {
		a, b := randomSchema(random, depth-1), randomSchema(random, depth-1)
		count, number := pick("0", "1", "2", "3"), pick("-1.5", "0", "1", "1.25", "10", "99")
		members = append(members, []string{
			`"type":` + pick(`"object"`, `"array"`, `"string"`, `"number"`, `["integer","null"]`, `["object","string"]`),
			`"enum":` + pick(`[1,"a",null]`, `[1.0,2.5,"abc"]`, `[[1],[],{"a":1},{"b":"a"},{}]`),
			`"properties":{"a":` + a + `,` + pick(`"b"`, `"ab"`) + `:` + b + `}`, `"required":` + pick(`["a"]`, `["b","a"]`, `["c"]`),
			`"additionalProperties":` + a, `"items":` + a, `"prefixItems":[` + a + `,` + b + `]`,
			`"minItems":` + count, `"maxItems":` + count, `"minLength":` + count, `"maxLength":` + count,
			`"minimum":` + number, `"maximum":` + number, `"exclusiveMinimum":` + number, `"exclusiveMaximum":` + number,
			`"pattern":` + pick(`"a"`, `"^(aa)*$"`, `"^[^a]"`, `"0$"`),
			`"anyOf":[` + a + `,` + b + `]`, `"oneOf":[` + a + `,` + b + `]`, `"allOf":[` + a + `,` + b + `]`,
		}[k])
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestRandomSchemas(t *testing.T) {
	random, checked := rand.New(rand.NewPCG(2, 0)), 0
	for range rounds(500) {
		schema := randomSchema(random, 3)
		r, err := Schema([]byte(schema))
		if err != nil {
			continue
		}
		g, validate := compile(t, r, small()), mustValidator(t, schema)
		for range 4 {
			if _, text, ended := wander(t, g, random, 300, 10); ended {
				if checked++; validate(text) != nil {
					t.Fatalf("%s allows %q: %v", schema, text, validate(text))
				}
			}
		}
	}
	if checked < rounds(500) {
		t.Errorf("only %d documents were checked", checked)
	}
}

func TestGrammarIsShared(t *testing.T) {
	_, schemas := assorted(t)
	v := index(small().pieces, small().ends)
	g, texts := compileSchema(t, schemas["pydantic-user"], v), make([]string, 4)
	var group sync.WaitGroup
	for i := range texts {
		group.Go(func() { _, texts[i], _ = wander(t, g, rand.New(rand.NewPCG(3, 0)), 2000, 50) })
	}
	group.Wait()
	for _, text := range texts {
		if text != texts[0] || !matches(g, text) {
			t.Errorf("one seed gave %q and %q", texts[0], text)
		}
	}
}
