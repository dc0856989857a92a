package grammar

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

const testMark = "\xf5"

func compileQuoted(t *testing.T, schema string) *Grammar {
	t.Helper()
	r, err := (&Batch{Quote: testMark}).Schema([]byte(schema))
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	return compile(t, r, small())
}

// withMarks turns each ' into the mark.
func withMarks(texts ...string) []string {
	for i := range texts {
		texts[i] = strings.ReplaceAll(texts[i], "'", testMark)
	}
	return texts
}

func TestMarksInRules(t *testing.T) {
	g := compile(t, Sequence(Literal(testMark+"a"), Until(testMark), Text()), small())
	checkTexts(t, "marks", g, withMarks("'a'", "'aé\"\n'any é"), withMarks("a'", "'a", "'a''", "'a\xc3'", "'a'\xc3", "'a\xf6'"))
	wander(t, g, rand.New(rand.NewPCG(1, 1)), 100, 1)
}

func TestQuotedSpelling(t *testing.T) {
	g := compileQuoted(t, `{"properties": {"z": {"type": "string", "maxLength": 2}, "B": {"enum": ["\"", {"k": "v"}]}, "a:": {"const": 1}},
		"additionalProperties": {"type": "null"}}`)
	checkTexts(t, "quoted", g,
		withMarks(`{'a:':1,B:'"',z:'\n'}`, "{B: {k:'v'}, zz: null}", "{z:'é\n'}"),
		withMarks("{z:'a',B:'\"'}", `{z:"a"}`, "{z:'abc'}", "{z:null}", "{'z':null}", "{:null}"))
}

// Each walk is turned into JSON by other means than the product's, for the validator.
func TestQuotedWalksEndInValidDocuments(t *testing.T) {
	names, schemas := assorted(t)
	bare := regexp.MustCompile(`([{,][ \t\n]*)([^{}\[\],: \t\n][^{}\[\],:]*):`)
	for i, name := range names {
		g, validate := compileQuoted(t, schemas[name]), mustValidator(t, schemas[name])
		random := rand.New(rand.NewPCG(4, uint64(i)))
		for range rounds(5) {
			_, text, ended := wander(t, g, random, 3000, 3)
			parts := strings.Split(text, testMark)
			for j, part := range parts {
				if parts[j] = spell(part); j%2 == 0 {
					parts[j] = bare.ReplaceAllString(part, `$1"$2":`)
				}
			}
			if err := validate(strings.Join(parts, "")); err != nil || !ended {
				t.Fatalf("%s: %q, ended %v: %v", name, text, ended, err)
			}
		}
	}
}
