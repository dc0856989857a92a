package main

import (
	"slices"
	"testing"
)

// FuzzParse checks that a document is either refused or drawn as well-formed XML with an axis for each panel.
func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add("## <\x01\n" + head + "| \xff | a\\|b | | 99.99× | 0.01× | | extra |\n| | short |")
	f.Fuzz(func(t *testing.T, doc string) {
		panels, err := parse([]byte(doc))
		if err != nil {
			return
		}
		origins := slices.DeleteFunc(decode(t, draw(panels)).Texts, func(s string) bool { return s != "0×" })
		if len(panels) == 0 || len(origins) < len(panels) {
			t.Errorf("%d panels have %d axes", len(panels), len(origins))
		}
	})
}
