package main

import (
	"bytes"
	"os"
	"testing"
)

func TestTheCommittedChartIsFresh(t *testing.T) {
	doc, err := os.ReadFile("../../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	panels, err := parse(doc)
	if err != nil {
		t.Fatalf("docs/performance.md: %v", err)
	}
	svg, err := os.ReadFile("../../docs/performance.svg")
	if err != nil {
		t.Fatalf("%v: run `make chart`", err)
	}
	if !bytes.Equal(svg, draw(panels)) {
		t.Error("docs/performance.svg is not what docs/performance.md gives: run `make chart`")
	}
}
