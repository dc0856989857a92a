package grammar

import (
	"strings"
	"sync"
	"testing"
)

const end = 0 // the token that ends a reply, in the small vocabulary

// small has every byte, and tokens that straddle lexemes and characters, as a trained vocabulary does.
var small = sync.OnceValue(func() *Vocabulary {
	pieces := []string{"", ""} // the end, and a control token
	for c := range 256 {
		pieces = append(pieces, string([]byte{byte(c)}))
	}
	pieces = append(pieces, strings.Split(`{"|":|": |":"|": "|","|", "|",|"}|"]|"},|}}|]}|]]|[[|[{|[{"|},{"|{}|[]|""|"a|a"|."|, |null|true|false|`+
		`,"|0,|1}|00|12|999|-1|.5|e+|name|type|id|the| the|ing|abc|ab|aa|a|"|\"|\\|\n|\u|\u00|\ud83d|\ude00|d8|@a|.com|://|T0|`+
		`é|éé|日本|😀|</|think|</think>|>{|k>a|<<|`+"\xf0\x9f|\x98\x80|\xa9\"|a\xc3|\xa9a|\xed\xa0|\xc0\x80|{\n|,\n|\n  |  |\n}|\",\n|\n\n|"+
		strings.Repeat("x", 31)+"|"+strings.Repeat("é", 32)+"|"+strings.Repeat("y", 40), "|")...)
	return index(append(pieces, "", ""), []int32{end})
})

func byteToken(c byte) int32 { return 2 + int32(c) }

func compile(t testing.TB, r Rule, v *Vocabulary) *Grammar {
	t.Helper()
	g, err := Compile(r, v)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func compileSchema(t testing.TB, schema string, v *Vocabulary) *Grammar {
	t.Helper()
	r, err := Schema([]byte(schema))
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	return compile(t, r, v)
}

// matches feeds text a byte at a time, to a grammar of the small vocabulary.
func matches(g *Grammar, text string) bool {
	m := g.Start()
	for _, c := range []byte(text) {
		if !m.Allows(byteToken(c)) {
			return false
		}
		m.Accept(byteToken(c))
	}
	return m.Allows(end)
}

func checkTexts(t *testing.T, name string, g *Grammar, good, bad []string) {
	t.Helper()
	for _, text := range good {
		if !matches(g, text) {
			t.Errorf("%s refuses %q", name, text)
		}
	}
	for _, text := range bad {
		if matches(g, text) {
			t.Errorf("%s allows %q", name, text)
		}
	}
}
