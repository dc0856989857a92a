package grammar

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

func TestBoundsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 0))
	number := func(integer bool) string {
		text := []string{"0", "1", "2", "9", "10", "11", "19", "99", "100", "101", "110", "1000"}[random.IntN(12)]
		if !integer {
			text += []string{"", ".0", ".1", ".10", ".09", ".101", ".9", ".99", ".001"}[random.IntN(9)]
		}
		if random.IntN(2) == 0 && strings.Trim(text, "0.") != "" {
			text = "-" + text
		}
		return text
	}
	for range rounds(150) {
		kind := []string{"integer", "number"}[random.IntN(2)]
		lo, hi := number(false), number(false)
		schema := fmt.Sprintf(`{"type":%q,%q:%s,%q:%s}`, kind,
			[]string{"minimum", "exclusiveMinimum"}[random.IntN(2)], lo, []string{"maximum", "exclusiveMaximum"}[random.IntN(2)], hi)
		r, err := Schema([]byte(schema))
		validate := mustValidator(t, schema)
		for i := range 60 {
			text := number(kind == "integer")
			if bound := []string{lo, hi}[i%2]; i < 2 && (kind == "number" || !strings.Contains(bound, ".")) {
				text = bound
			}
			if got, want := err == nil && matches(compile(t, r, small()), text), validate(text) == nil; got != want {
				t.Fatalf("%s (%v): %s is allowed: %v", schema, err, text, got)
			}
		}
	}
}

func TestExclusiveBoundSurvivesRounding(t *testing.T) {
	for _, text := range []string{"0", "0.1", "-0.3", "1", "1e22", "123456789.125"} {
		x, _ := new(big.Rat).SetString(text)
		limit, _ := x.Float64()
		for _, sign := range []int{1, -1} {
			nearest, _ := new(big.Rat).SetFrac(bound{x, true}.scaled(fractionDigits, sign), power(fractionDigits)).Float64()
			if (nearest-limit)*float64(sign) <= 0 {
				t.Errorf("the bound %s, on side %d, allows what reads as %v", text, sign, nearest)
			}
		}
	}
}

// Every string of a few letters is tried, so this shows both that all matches are allowed and that no other is.
func TestPatternsAgreeWithRegexp(t *testing.T) {
	texts := []string{""}
	for i := 0; utf8.RuneCountInString(texts[i]) < 5; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"A", texts[i]+"é", texts[i]+"\n")
	}
	for _, source := range []string{
		``, `^$`, `$^`, `a`, `^a|é$`, `aA?a`, `^(a|aA)*é{2,3}$`, `^.+$`, `[^a]{2}`, `^[aA]\W`, `(^|é)a($|\n)`, `^(?<x>a*?)\p{Ll}$`, `^[[a]+$`,
	} {
		for _, lengths := range [][2]int{{0, 9}, {2, 4}} {
			r, err := Schema(fmt.Appendf(nil, `{"pattern":%s,"minLength":%d,"maxLength":%d}`, spell(source), lengths[0], lengths[1]))
			var g *Grammar
			if err == nil {
				g = compile(t, r, small())
			}
			re := regexp.MustCompile(source)
			for _, text := range texts {
				n := utf8.RuneCountInString(text)
				if got, want := g != nil && matches(g, spell(text)), re.MatchString(text) && n >= lengths[0] && n <= lengths[1]; got != want {
					t.Fatalf("%s of length %v (%v): %q is allowed: %v", source, lengths, err, text, got)
				}
			}
		}
	}
}

func TestEverySpellingOfARune(t *testing.T) {
	const class = `^[\x7f-\x{801}\x{d7fe}-\x{e001}\x{fffe}-\x{10400}\x{1f600}\x{10ffff}]$`
	g, re := compileSchema(t, `{"pattern":`+spell(class)+`}`, small()), regexp.MustCompile(class)
	for _, middle := range []rune{0x80, 0x800, 0xd000, 0xd800, 0xe000, 0x10000, 0x10400, 0x1f600, unicode.MaxRune} {
		for r := middle - 65; r < middle+65; r++ {
			if !utf8.ValidRune(r) {
				continue
			}
			var lower, upper string
			for _, unit := range utf16.AppendRune(nil, r) {
				lower, upper = lower+fmt.Sprintf(`\u%04x`, unit), upper+fmt.Sprintf(`\u%04X`, unit)
			}
			for _, text := range []string{string(r), lower, upper} {
				if got := matches(g, `"`+text+`"`); got != re.MatchString(string(r)) {
					t.Errorf("%s is allowed: %v", text, got)
				}
			}
		}
	}
}

func TestSpacesAreComplements(t *testing.T) {
	b := new(budget)
	space, other := pattern(b, `^\s$`), pattern(b, `^\S$`)
	for r := range rune(0x10001) {
		want := unicode.Is(unicode.Zs, r) || strings.ContainsRune("\t\n\v\f\r\u2028\u2029\ufeff", r)
		if space.accepts(string(r)) != want || other.accepts(string(r)) == want {
			t.Errorf("%U is a space: want %v", r, want)
		}
	}
}
