package grammar

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func randomRule(random *rand.Rand, depth int) (r Rule, expression string) {
	if depth == 0 {
		text := []string{"", "a", "b", "ab", "aa"}[random.IntN(5)]
		return Literal(text), text
	}
	a, x := randomRule(random, depth-1)
	b, y := randomRule(random, random.IntN(depth))
	switch random.IntN(6) {
	case 0, 1:
		return Sequence(a, b), "(?:" + x + ")(?:" + y + ")"
	case 2, 3:
		return Choice(a, b), x + "|" + y
	case 4:
		return Repeat(a, 2, 3), "(?:" + x + "){2,3}"
	}
	least := random.IntN(2)
	return Repeat(a, least, -1), "(?:" + x + ")" + "*+"[least:least+1]
}

func TestRulesAgreeWithRegexp(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 6; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b")
	}
	random := rand.New(rand.NewPCG(5, 0))
	for range rounds(100) {
		r, expression := randomRule(random, 4)
		g, re := compile(t, r, small()), regexp.MustCompile("^(?:"+expression+")$")
		for _, text := range texts {
			if got := matches(g, text); got != re.MatchString(text) {
				t.Fatalf("%s: %q is allowed: %v", expression, text, got)
			}
		}
		if _, text, ended := wander(t, g, random, 12, 1); ended && !re.MatchString(text) {
			t.Fatalf("%s allows %q", expression, text)
		}
	}
}

func TestUntil(t *testing.T) {
	checkTexts(t, "</think>", compile(t, Sequence(Until("</think>"), Literal("{")), small()),
		[]string{"</think>{", "é\x00\"<</thin</think>{"}, []string{"", "</think>", "</think></think>{", "\xff</think>{", "\xc3</think>{"})
	checkTexts(t, "aaéa", compile(t, Until("aaéa"), small()), []string{"aaaéa", "aaééaaéa"}, []string{"aaéaaéa", "aéa"})
	checkTexts(t, "nothing", compile(t, Until(""), small()), []string{""}, []string{"a"})

	g, random := compile(t, Sequence(Until(">"), Until("a>"), Repeat(Literal("{"), 0, 1)), small()), rand.New(rand.NewPCG(6, 0))
	re := regexp.MustCompile(`^[^>]*>(?s:.*?)a>\{?$`)
	for range 10 {
		if _, text, ended := wander(t, g, random, 300, 1); ended && (!utf8.ValidString(text) || !re.MatchString(text)) {
			t.Errorf("%q is allowed", text)
		}
	}
}

func TestBadRules(t *testing.T) {
	for want, r := range map[string]Rule{
		"never made":        Sequence(Literal("a"), Rule{}),
		"nothing to choose": Repeat(Choice(), 0, 1),
		"at least 2":        Repeat(Literal("a"), 2, 1),
		"at least -1":       Repeat(Literal("a"), -1, 1),
		"not valid UTF-8":   Choice(Literal("a"), Until("\xff")),
		"too large":         Literal(strings.Repeat("a", 1<<17)),
	} {
		if _, err := Compile(r, small()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestMissingTokensAreNoDeadEnd(t *testing.T) {
	pieces := slices.Clone(small().pieces)
	pieces[byteToken('q')] = ""
	v := index(pieces, small().ends)
	for schema, fits := range map[string]bool{
		`{"type":"string","maxLength":3}`:        true,
		`{"enum":["a","q"]}`:                     true,
		`{"const":"q"}`:                          false,
		`{"enum":["a","bq"]}`:                    false,
		`{"pattern":"^a(q|bbb)$","maxLength":3}`: false,
	} {
		r, err := Schema([]byte(schema))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Compile(r, v); (err == nil) != fits || err != nil && !strings.Contains(err.Error(), "0x71") {
			t.Errorf("%s: got %v", schema, err)
		}
	}
	if _, err := Compile(Literal("a"), index(pieces, nil)); err == nil {
		t.Error("a reply that cannot end is allowed")
	}
}

// Two alternatives read each level alike until its end, which a parser with a stack for each would pay 2^depth for.
func TestAmbiguityDoesNotGrow(t *testing.T) {
	_, schemas := assorted(t)
	m, most := compileSchema(t, schemas["late-discriminator"], small()).Start(), 0
	for i, c := range []byte(strings.Repeat(`[{"of":`, 200) + "null" + strings.Repeat(`,"by":1}],"op":"not"},null]`, 100)) {
		if !m.Allows(byteToken(c)) {
			t.Fatalf("byte %d is refused", i)
		}
		m.Accept(byteToken(c))
		most = max(most, len(m.now.threads))
	}
	if !m.Allows(end) || most > 10 {
		t.Errorf("complete: %v, with up to %d threads", m.Allows(end), most)
	}
}
