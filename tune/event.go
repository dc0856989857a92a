package tune

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/tune/sidecar"
)

const (
	window      = 20 * time.Millisecond // of one candidate at a time
	shortLayers = 1                     // of a prompt's pass are enough to time a knob
)

// An event is the race for a tunable or a knob.
type event struct {
	name, key string
	standard  string // the default candidate
	rank      int    // races of a lower rank come first
	tokens    int    // that a pass needs to show its effect, if more than the phase's

	weigh   func(pass dispatch.Costs) float64 // its claim on the budget
	prepare func() error                      // lists the candidates, if the last pass had a use for any
	take    func(candidate int) error
	window  func() (time.Duration, error)
	suspect func(winner int) bool // whether a noisy race's winner may owe its win to the noise; may be nil
	settle  func(sidecar.Race) sidecar.Results

	weight     float64  // what weigh gave
	candidates []string // the incumbent first
	work       dispatch.Cost
	race       *race.Race
	result     race.Result
}

// events lists what is still to be decided in a phase.
func (t *tuner) events(ctx context.Context, p phase) (all []*event) {
	for _, c := range t.Tunables() {
		if c.Class == p.class && (c.Source == dispatch.ByDefault || c.Source == dispatch.Crowned && !t.OnlyMissing) {
			all = append(all, t.tunableEvent(ctx, c))
		}
	}
	for _, k := range t.Knobs() {
		if k.Class == p.class && !t.OnlyMissing {
			all = append(all, t.knobEvent(ctx, k, p))
		}
	}
	return slices.DeleteFunc(all, func(e *event) bool { return t.decided[e.key] })
}

func (t *tuner) tunableEvent(ctx context.Context, c *dispatch.Tunable) *event {
	e := &event{name: c.String(), key: c.Table.Box.Device + c.String(), standard: c.Default.Name}
	var sound []*abi.Variant
	dispatches := 0
	e.weigh = func(pass dispatch.Costs) float64 {
		const floor = 0.1 // so that a tunable with little of the time still gets some rounds
		share := floor
		for _, cost := range pass {
			if strings.HasPrefix(cost.Name, c.Kernel) && strings.Contains(cost.Name, c.Format) {
				share += float64(cost.Time) / float64(max(pass.Total().Time, 1))
			}
		}
		return share
	}
	e.take = func(i int) error { return c.Select(sound[i]) }
	e.prepare = func() error {
		refused := map[string]string{}
		sound = t.sound(c, refused)
		if len(sound) == 0 {
			return fmt.Errorf("%v: no variant gives the right result on this device", c.Key)
		}
		if len(refused) > 0 { // which holds however the race ends
			t.save(ctx, sidecar.Results{Box: c.Table.Box, Refused: refused})
		}
		if err := c.Select(sound[0]); err != nil { // the selected one, unless that was refused
			return err
		}
		dispatches = t.windowLength(c)
		for i := 0; i < len(sound) && dispatches > 0; i++ {
			e.candidates = append(e.candidates, sound[i].Name)
		}
		return nil
	}
	e.window = func() (_ time.Duration, err error) {
		e.work, err = t.Repeat(c, dispatches)
		return e.work.Time, err
	}
	e.settle = func(evidence sidecar.Race) sidecar.Results {
		c.Source = dispatch.Crowned
		crown := sidecar.Crown{Variant: sound[e.result.Winner].Name, Hash: sound[e.result.Winner].Hash, Race: evidence}
		return sidecar.Results{Box: c.Table.Box, Crowns: map[string]sidecar.Crown{e.name: crown}}
	}
	return e
}

// sound returns the candidates that equal the interpreter, the selected one first, and notes the others' hashes.
func (t *tuner) sound(c *dispatch.Tunable, refused map[string]string) (candidates []*abi.Variant) {
	for _, v := range c.Candidates {
		if !c.Table.Has(v) {
			continue
		}
		earlier, known := t.checked[v.Name]
		if !known || earlier != nil { // each model's table must see a wrong one fail for itself
			t.checked[v.Name] = c.Table.Check(v)
		}
		if !known && t.checked[v.Name] != nil {
			fmt.Fprintf(t.Log, "refused: %v\n", t.checked[v.Name])
		}
		switch {
		case t.checked[v.Name] != nil:
			refused[v.Name] = v.Hash
		case v == c.Selected:
			candidates = slices.Insert(candidates, 0, v)
		default:
			candidates = append(candidates, v)
		}
	}
	return candidates
}

// windowLength is how many of the tunable's dispatches fill a window. When decoding that is most or all of them, so the
// weights come from as far away as they do in a real pass.
func (t *tuner) windowLength(c *dispatch.Tunable) int {
	all := t.Dispatches(c)
	for n := 4; n < all; n *= 2 { // a layer has four projections
		if cost, err := t.Repeat(c, n); cost.Time >= window || err != nil { // the race will meet the error again
			return n
		}
	}
	return all
}

func (t *tuner) knobEvent(ctx context.Context, k *dispatch.Knob, p phase) *event {
	e := &event{name: k.Name, key: k.Table.Box.Device + k.Name, standard: strconv.Itoa(k.Default), rank: 1, tokens: p.tokens}
	values, weight := []int{*k.Value}, 0.15
	if k.Name == "micro-batch" { // which shows only in a prompt that it cuts
		e.tokens, weight = k.Default, 0.3
	}
	threads := strings.HasPrefix(k.Name, "threads")
	if threads { // all else is then raced on the winner, while the other knobs' best values follow from the kernels
		e.rank = -1
	}
	e.weigh = func(dispatch.Costs) float64 { return weight }
	e.take = func(i int) error { *k.Value = values[i]; return nil }
	e.prepare = func() error {
		values = append(values, slices.DeleteFunc(slices.Clone(k.Values), func(v int) bool { return v == values[0] })...)
		for _, v := range values {
			e.candidates = append(e.candidates, strconv.Itoa(v))
		}
		return nil
	}
	e.window = func() (time.Duration, error) {
		if p.class == abi.Many {
			t.Shorten(shortLayers)
			defer t.Shorten(0)
		}
		return t.passes(ctx, e.tokens)
	}
	// Beside a busy process fewer threads do win, time after time, but only for as long as that runs.
	e.suspect = func(winner int) bool { return threads && values[winner] < values[0] }
	e.settle = func(evidence sidecar.Race) sidecar.Results {
		knob := sidecar.Knob{Value: values[e.result.Winner], CPUs: cores.Logical(), Race: evidence}
		return sidecar.Results{Box: k.Table.Box, Knobs: map[string]sidecar.Knob{k.Name: knob}}
	}
	return e
}
