package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	extast "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var (
	peers  = [...]string{"llama.cpp", "ik_llama.cpp"}
	header = []string{"Model", "Test", "Crown, tokens/s", "Over " + peers[0], "Over " + peers[1], "Share of the limit"}
)

const firstRatioColumn = 3

// A panel holds the rows under one level-2 heading.
type panel struct {
	title string
	rows  []row
}

type row struct {
	model, test string
	ratios      [len(peers)]ratio
}

// A ratio is Crown's speed over a peer's. It is zero if it was not measured.
type ratio struct {
	hundredths int
	bold       bool // The document marks a miss or a loss so.
}

// parse reads every table that has the header. It leaves out the rows that have no ratio.
func parse(doc []byte) ([]panel, error) {
	root := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(doc))
	var panels []panel
	var title string
	for node := root.FirstChild(); node != nil; node = node.NextSibling() {
		switch node := node.(type) {
		case *ast.Heading:
			if node.Level == 2 {
				title = plain(node, doc)
			}
		case *extast.Table:
			if !slices.Equal(cellTexts(node.FirstChild(), doc), header) {
				continue
			}
			if title == "" {
				return nil, errors.New("a table of speeds has no ## heading above it to name its panel")
			}
			rows, err := parseTable(node, doc)
			if err != nil {
				return nil, fmt.Errorf("the table under %q: %w", title, err)
			}
			if len(panels) == 0 || panels[len(panels)-1].title != title {
				panels = append(panels, panel{title: title})
			}
			last := &panels[len(panels)-1]
			last.rows = append(last.rows, rows...)
		}
	}
	if len(panels) == 0 {
		return nil, fmt.Errorf("no table has the header | %s |", strings.Join(header, " | "))
	}
	return panels, nil
}

func parseTable(table *extast.Table, doc []byte) ([]row, error) {
	var rows []row
	var model string
	for i, line := range children(table)[1:] {
		cells, texts := children(line), cellTexts(line, doc)
		model = cmp.Or(texts[0], model)
		r := row{model: model, test: texts[1]}
		if r.model == "" || r.test == "" {
			return nil, fmt.Errorf("row %d has the model %q and the test %q, and needs both", i+1, r.model, r.test)
		}
		for peer := range peers {
			column := firstRatioColumn + peer
			if texts[column] == "" {
				continue
			}
			hundredths := parseHundredths(texts[column])
			if hundredths == 0 {
				return nil, fmt.Errorf("row %d (%s, %s): %s is %q, want nothing or a ratio from 0.01× to 99.99×, such as 2.57×",
					i+1, r.model, r.test, header[column], texts[column])
			}
			emphasis, ok := cells[column].FirstChild().(*ast.Emphasis)
			r.ratios[peer] = ratio{hundredths: hundredths, bold: ok && emphasis.Level == 2}
		}
		if r.ratios != [len(peers)]ratio{} {
			rows = append(rows, r)
		}
	}
	if len(rows) == 0 {
		return nil, errors.New("no row has a ratio")
	}
	return rows, nil
}

var ratioPattern = regexp.MustCompile(`^(\d{1,2})(?:\.(\d{1,2}))?×$`)

// parseHundredths returns 0 for a text that is not a ratio.
func parseHundredths(s string) int {
	parts := ratioPattern.FindStringSubmatch(s)
	if parts == nil {
		return 0
	}
	n, _ := strconv.Atoi(parts[1] + (parts[2] + "00")[:2]) // These are three or four digits.
	return n
}

func children(parent ast.Node) (nodes []ast.Node) {
	for node := parent.FirstChild(); node != nil; node = node.NextSibling() {
		nodes = append(nodes, node)
	}
	return nodes
}

func cellTexts(line ast.Node, doc []byte) (texts []string) {
	for _, cell := range children(line) {
		texts = append(texts, plain(cell, doc))
	}
	return texts
}

// plain returns a node's text without its markup.
func plain(node ast.Node, doc []byte) string {
	if leaf, ok := node.(*ast.Text); ok {
		return string(util.UnescapePunctuations(leaf.Value(doc)))
	}
	var all strings.Builder
	for _, child := range children(node) {
		all.WriteString(plain(child, doc))
	}
	return all.String()
}
