// Package report draws a sidecar as one HTML page, which has no script and asks for nothing else.
package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/crown/crown/cmd/crown/internal/status"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/tune/sidecar"
)

var (
	//go:embed page.html
	pageText string
	//go:embed page.css
	style string
)

// Gauge measures this box's CPU: its bandwidth in GB/s, and its peak in GMAC/s for each format. A limit that it cannot
// measure is 0.
type Gauge func(cpu sidecar.Box, formats []string) (gbs float64, gmacs map[string]float64, err error)

type section struct {
	status.Section
	Plot   *plot          // nil if no crown says what work it did
	Unused []status.Entry // for a reason of their own
	InUse  int
	Noisy  int
	Races  int
}

// Write writes the page. build says which binary judged the sections.
func Write(w io.Writer, build string, sections []status.Section, gauge Gauge) error {
	var all []section
	for _, s := range sections {
		p, err := roofline(s, gauge)
		if err != nil {
			return err
		}
		drawn := section{Section: s, Plot: p}
		for _, e := range slices.Concat(s.Crowns, s.Knobs) {
			drawn.Races++
			if e.Noisy {
				drawn.Noisy++
			}
			if e.State == dispatch.Used {
				drawn.InUse++
			} else if s.State == dispatch.Used {
				drawn.Unused = append(drawn.Unused, e)
			}
		}
		all = append(all, drawn)
	}
	page := template.Must(template.New("").Funcs(template.FuncMap{
		"bars": bars, "progress": progressOf,
		"times": status.Times, "percent": status.Percent, "figure": figure, "join": strings.Join, "split": strings.Split,
	}).Parse(strings.ReplaceAll(pageText, "\r", "")))
	var text strings.Builder
	css := template.CSS(strings.ReplaceAll(style, "\r", ""))
	if err := page.Execute(&text, map[string]any{"Style": css, "Build": build, "Sections": all}); err != nil {
		return err
	}
	_, err := io.WriteString(w, status.Tame(text.String()))
	return err
}

// A bar is a candidate's speed. Lengths are percentages of the room.
type bar struct {
	Name, Time      string
	Winner, Default bool
	Gain            float64 // over the default
	Length          float64
	Low, High       float64 // the ends of the noise, on the winner
}

// bars has the fastest few candidates, the winner and the default.
func bars(e status.Entry) (all []bar) {
	const fastest = 5
	ranking := e.Ranking()
	if !slices.Contains(ranking, e.Winner) {
		ranking = append(ranking, e.Winner)
	}
	// The noise may take a third of the room, and is cut off beyond that.
	spread := 1 + min(max(e.Noise, 0), 1e3)
	room := 99.5 / min(max(e.Gain(e.Winner, ranking[0])*spread, 1), 1.5)
	for i, name := range ranking {
		if i >= fastest && name != e.Winner && name != e.Default {
			continue
		}
		b := bar{Name: name, Time: duration(e.Timings[name]), Winner: name == e.Winner, Default: name == e.Default}
		b.Gain, b.Length = e.Gain(name, e.Default), round(room*e.Gain(name, ranking[0]))
		if b.Winner && spread > 1 {
			b.Low, b.High = round(b.Length/spread), round(min(b.Length*spread, 100))
		}
		all = append(all, b)
	}
	return all
}

func duration(ns int64) string {
	if ns <= 0 {
		return "no time"
	}
	n, units := float64(ns), []string{"ns", "µs", "ms", "s"}
	for ; n >= 999.5 && len(units) > 1; n /= 1000 {
		units = units[1:]
	}
	return figure(n) + " " + units[0]
}

// figure has three digits, and no exponent in the range that real boxes have.
func figure(x float64) string {
	if x >= 999.5 && x < 1e6 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}
