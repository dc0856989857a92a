package tune

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/internal/dispatch/track"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/tune/sidecar"
)

const (
	window      = 20 * time.Millisecond // of one entrant at a time
	shortLayers = 1                     // of a prompt's pass are enough to time a knob
)

// An event is the race for a slot or a knob.
type event struct {
	name, key string
	standard  string // the default entrant
	rank      int    // races of a lower rank come first
	tokens    int    // that a pass needs to show its effect, if more than the phase's

	weigh   func(pass track.Costs) float64 // its claim on the budget
	prepare func() error                   // lists the entrants, if the last pass had a use for any
	take    func(entrant int) error
	window  func() (time.Duration, error)
	suspect func(winner int) bool // whether a noisy race's winner may owe its win to the noise; may be nil
	settle  func(sidecar.Race) sidecar.Results

	weight   float64  // what weigh gave
	entrants []string // the incumbent first
	work     track.Cost
	race     *race.Race
	result   race.Result
}

// events lists what is still to be decided in a phase.
func (t *tuner) events(ctx context.Context, p phase) (all []*event) {
	for _, c := range t.Contests() {
		if c.Class == p.class && !slices.Contains(t.Pinned, c.Slot) && (!t.OnlyMissing || !slices.Contains(*t.Crowned, c.Slot)) {
			all = append(all, t.slotEvent(ctx, c))
		}
	}
	for _, k := range t.Knobs() {
		if k.Class == p.class && !t.OnlyMissing {
			all = append(all, t.knobEvent(ctx, k, p))
		}
	}
	return slices.DeleteFunc(all, func(e *event) bool { return t.decided[e.key] })
}

func (t *tuner) slotEvent(ctx context.Context, c track.Contest) *event {
	e := &event{name: c.String(), key: c.Device + c.String(), standard: c.Default.Name}
	var sound []abi.Variant
	dispatches := 0
	e.weigh = func(pass track.Costs) float64 {
		const floor = 0.1 // so that a slot with little of the time still gets some rounds
		share := floor
		for _, cost := range pass {
			if strings.HasPrefix(cost.Name, c.Kernel) && strings.Contains(cost.Name, c.Format) {
				share += float64(cost.Time) / float64(max(pass.Total().Time, 1))
			}
		}
		return share
	}
	e.take = func(i int) error { return t.Crown(c.Slot, e.entrants[i]) }
	e.prepare = func() error {
		refused := map[string]string{}
		if sound = t.sound(c, refused); len(sound) == 0 {
			return fmt.Errorf("%v: no variant gives the right result on this device", c.Slot)
		}
		if len(refused) > 0 { // which holds however the race ends
			t.save(ctx, sidecar.Results{Box: c.Box, Refused: refused})
		}
		if err := t.Crown(c.Slot, sound[0].Name); err != nil { // which is not the holder if that was refused
			return err
		}
		dispatches = t.windowLength(c.Slot)
		for i := 0; i < len(sound) && dispatches > 0; i++ {
			e.entrants = append(e.entrants, sound[i].Name)
		}
		return nil
	}
	e.window = func() (_ time.Duration, err error) {
		e.work, err = t.Repeat(c.Slot, dispatches)
		return e.work.Time, err
	}
	e.settle = func(evidence sidecar.Race) sidecar.Results {
		if !slices.Contains(*t.Crowned, c.Slot) {
			*t.Crowned = append(*t.Crowned, c.Slot)
		}
		crown := sidecar.Crown{Variant: sound[e.result.Winner].Name, Hash: sound[e.result.Winner].Hash, Race: evidence}
		return sidecar.Results{Box: c.Box, Crowns: map[string]sidecar.Crown{e.name: crown}}
	}
	return e
}

// sound returns the entrants that equal the interpreter, the holder first, and notes the others' hashes.
func (t *tuner) sound(c track.Contest, refused map[string]string) (entrants []abi.Variant) {
	for _, v := range c.Entrants {
		if err, ok := t.checked[v.Name]; !ok || err != nil { // a device must see a wrong one fail for itself
			if t.checked[v.Name] = c.Check(v); !ok && t.checked[v.Name] != nil {
				fmt.Fprintf(t.Log, "refused: %v\n", t.checked[v.Name])
			}
		}
		switch {
		case t.checked[v.Name] != nil:
			refused[v.Name] = v.Hash
		case v.Name == c.Holder.Name:
			entrants = slices.Insert(entrants, 0, v)
		default:
			entrants = append(entrants, v)
		}
	}
	return entrants
}

// windowLength is how many of the slot's dispatches fill a window. When decoding that is most or all of them, so the
// weights come from as far away as they do in a real pass.
func (t *tuner) windowLength(s track.Slot) int {
	all := t.Dispatches(s)
	for n := 4; n < all; n *= 2 { // a layer has four projections
		if cost, err := t.Repeat(s, n); cost.Time >= window || err != nil { // the race will meet the error again
			return n
		}
	}
	return all
}

func (t *tuner) knobEvent(ctx context.Context, k track.Knob, p phase) *event {
	e := &event{name: k.Name, key: k.Box.Device + k.Name, standard: strconv.Itoa(k.Default), rank: 1, tokens: p.tokens}
	values, weight := []int{*k.Value}, 0.15
	if k.Name == "micro-batch" { // which shows only in a prompt that it cuts
		e.tokens, weight = k.Default, 0.3
	}
	threads := strings.HasPrefix(k.Name, "threads")
	if threads { // all else is then raced on the winner, while the other knobs' best values follow from the kernels
		e.rank = -1
	}
	e.weigh = func(track.Costs) float64 { return weight }
	e.take = func(i int) error { *k.Value = values[i]; return nil }
	e.prepare = func() error {
		values = append(values, slices.DeleteFunc(slices.Clone(k.Values), func(v int) bool { return v == values[0] })...)
		for _, v := range values {
			e.entrants = append(e.entrants, strconv.Itoa(v))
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
		return sidecar.Results{Box: k.Box, Knobs: map[string]sidecar.Knob{k.Name: knob}}
	}
	return e
}
