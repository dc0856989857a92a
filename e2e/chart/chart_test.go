package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const head = `
| Model | Test | Crown, tokens/s | Over llama.cpp | Over ik_llama.cpp | Share of the limit |
|---|---|---|---|---|---|
`

const sample = "# Speed\n## AVX2\n" + head + `| A & B, Q4_0 | pp512 | 191.7 | 2.5× | **0.98×** | 67% |
| | tg128 | 53.2 | | | 89% |
| | pp8192, ` + "`q8_0`" + ` cache | 133 | | 1.40× | 40% |

| Model | Test |
|---|---|
| other | table |

### More
` + head + "| C | tg128 | 9 | 3× | | |\n\n## AVX-512\n" + head + "| D | pp512 | 9 | 1.05× | 2.00× | 5% |\n"

func TestParseReadsEachTableWithTheHeader(t *testing.T) {
	got, err := parse([]byte(sample))
	if err != nil {
		t.Fatal(err)
	}
	want := []panel{
		{"AVX2", []row{
			{"A & B, Q4_0", "pp512", [2]ratio{{hundredths: 250}, {hundredths: 98, bold: true}}},
			{"A & B, Q4_0", "pp8192, q8_0 cache", [2]ratio{1: {hundredths: 140}}},
			{"C", "tg128", [2]ratio{{hundredths: 300}}},
		}},
		{"AVX-512", []row{{"D", "pp512", [2]ratio{{hundredths: 105}, {hundredths: 200}}}}},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(panel{}, row{}, ratio{})); diff != "" {
		t.Error(diff)
	}
}

func TestParseNamesWhatIsWrong(t *testing.T) {
	const table = "## Box\n" + head
	cases := map[string]string{
		"":                                       "no table has the header | Model | Test |",
		strings.ReplaceAll(sample, "Over", "vs"): "no table has the header",
		head + "| A | pp512 | 1 | 2× | | |":      "no ## heading",
		table:                                    `under "Box": no row has a ratio`,
		table + "| | pp512 | 1 | 2× | | |":       `row 1 has the model ""`,
		table + "| A |":                          `row 1 has the model "A" and the test ""`,
	}
	for _, cell := range []string{"2.57", "2.57x", "0.00×", "-1×", "100×", "1.234×", "1.2 to 1.3×", "NaN×", "67%"} {
		doc := table + "| A | pp512 | 1 | 2× | | |\n| | tg128 | 1 | 2× | " + cell + " | |"
		cases[doc] = `under "Box": row 2 (A, tg128): Over ik_llama.cpp is "` + cell + `"`
	}
	for doc, want := range cases {
		if _, err := parse([]byte(doc)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave the error %v, want one with %q", doc, err, want)
		}
	}
}

type picture struct {
	Texts []string `xml:"text"`
	Rects []struct {
		X     int    `xml:"x,attr"`
		Width int    `xml:"width,attr"`
		Fill  string `xml:"fill,attr"`
	} `xml:"rect"`
}

func decode(t *testing.T, svg []byte) (p picture) {
	t.Helper()
	if err := xml.Unmarshal(svg, &p); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestDrawPutsBarsAndTheLineOnOneScale(t *testing.T) {
	p := decode(t, draw([]panel{{"Box", []row{{"A & B", "pp512", [2]ratio{{hundredths: 305}, {hundredths: 50}}}}}}))
	for _, want := range []string{"Box", "A & B", "pp512", "3.05×", "0.50×", "over llama.cpp", "over ik_llama.cpp"} {
		if !slices.Contains(p.Texts, want) {
			t.Errorf("the texts %q lack %q", p.Texts, want)
		}
	}
	starts, widths := map[string]int{}, map[string]int{}
	for _, r := range p.Rects { // A bar comes after its legend, and replaces it here.
		starts[r.Fill], widths[r.Fill] = r.X, r.Width
	}
	one := starts["#000"] + widths["#000"]/2 - starts[colours[0]]
	if one <= 0 || widths[colours[0]] != one*305/100 || widths[colours[1]] != one/2 {
		t.Errorf("1× is %d long, 3.05× %d and 0.50× %d", one, widths[colours[0]], widths[colours[1]])
	}
}

func TestRunKeepsItsFilesWhenItFails(t *testing.T) {
	dir := t.TempDir()
	good, bad, out := filepath.Join(dir, "good.md"), filepath.Join(dir, "bad.md"), filepath.Join(dir, "out.svg")
	for path, doc := range map[string]string{good: sample, bad: "no table"} {
		if err := os.WriteFile(path, []byte(doc), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := run(good, good); err == nil {
		t.Error("the chart replaced its document")
	}
	if err := run(good, out); err != nil {
		t.Fatal(err)
	}
	if err := run(bad, out); err == nil || !strings.Contains(err.Error(), bad) {
		t.Errorf("got the error %v, want one that names %s", err, bad)
	}
	svg, err := os.ReadFile(out)
	if err != nil {
		t.Fatal(err)
	}
	if texts := decode(t, svg).Texts; !slices.Contains(texts, "AVX2") || !slices.Contains(texts, "AVX-512") {
		t.Errorf("the chart's texts are %q, want both panels' titles", texts)
	}
}
