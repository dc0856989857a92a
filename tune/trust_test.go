package tune

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/tune/sidecar"
)

var (
	trustModel  = flag.String("model", "random:llama-3.2-1b:Q4_K_M", "for BenchmarkTrust")
	trustRounds = flag.Int("rounds", 15, "of prompts in BenchmarkTrust; decoding has ten times as many")
)

// A choice is a variant for each tunable and a value for each knob.
type choice struct {
	name     string
	variants map[dispatch.Key]string
	values   map[string]int
}

func choiceOf(name string, p dispatch.Tuning) choice {
	c := choice{name, map[dispatch.Key]string{}, map[string]int{}}
	for _, tunable := range p.Tunables() {
		c.variants[tunable.Key] = tunable.Selected.Name
	}
	for _, k := range p.Knobs() {
		c.values[k.Name] = *k.Value
	}
	return c
}

func (c choice) apply(b *testing.B, p dispatch.Tuning) {
	for _, t := range p.Tunables() {
		if err := t.Select(t.Candidate(c.variants[t.Key])); err != nil {
			b.Fatal(err)
		}
	}
	for _, k := range p.Knobs() {
		*k.Value = c.values[k.Name]
	}
}

// within is the part of a choice that bears on a class.
func (c choice) within(p dispatch.Tuning, class abi.Classes) (key string) {
	for _, tunable := range p.Tunables() {
		if tunable.Class == class {
			key += c.variants[tunable.Key] + " "
		}
	}
	for _, k := range p.Knobs() {
		if k.Class == class {
			key += fmt.Sprintf("%s=%d ", k.Name, c.values[k.Name])
		}
	}
	return key
}

// worst gives each tunable and knob to the slowest candidate of a tune.
func worst(p dispatch.Tuning, r sidecar.Results) choice {
	slowest := func(timings map[string]int64) string {
		return slices.MaxFunc(slices.Collect(maps.Keys(timings)), func(a, b string) int { return cmp.Compare(timings[a], timings[b]) })
	}
	c := choiceOf("worst", p)
	for tunable := range c.variants {
		c.variants[tunable] = slowest(r.Crowns[tunable.String()].Timings)
	}
	for name := range c.values {
		c.values[name], _ = strconv.Atoi(slowest(r.Knobs[name].Timings))
	}
	return c
}

// BenchmarkTrust tunes five times from the defaults and once from the worst of everything. It then times whole passes
// under each result in turn, and prints their speeds over the defaults'. Results that are the same are timed once.
func BenchmarkTrust(b *testing.B) {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	m, err := runtime.Open(b.Context(), *trustModel, runtime.Options{Context: 512, TuneFile: filepath.Join(b.TempDir(), "crown.tune.json")})
	check(err)
	defer func() { check(m.Close()) }()
	p := m.Tuning()
	choices := []choice{choiceOf("defaults", p)}
	tuned := func(name string, from choice) {
		from.apply(b, p)
		fmt.Println("==", name)
		check(Model(b.Context(), m, Options{Log: os.Stdout}))
		choices = append(choices, choiceOf(name, p))
	}
	for i := range 5 {
		tuned(fmt.Sprint("tune ", i+1), choices[0])
	}
	file, err := sidecar.Read(p.TuneFile)
	check(err)
	choices = append(choices, worst(p, file.Results[0]))
	tuned("from the worst", choices[len(choices)-1])

	s, err := m.NewSequence()
	check(err)
	for _, phase := range phases[:2] {
		var keys []string
		for _, c := range choices {
			if key := c.within(p, phase.class); !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
		times, rounds := map[string][]time.Duration{}, *trustRounds
		if phase.class == abi.One {
			rounds *= 10
		}
		for round := range rounds {
			for turn := range keys {
				key := keys[(turn+round)%len(keys)]
				choices[slices.IndexFunc(choices, func(c choice) bool { return c.within(p, phase.class) == key })].apply(b, p)
				took, err := timePass(b.Context(), m, s, p.Tokens(phase.tokens))
				check(err)
				times[key] = append(times[key], took)
			}
		}
		for _, c := range choices {
			key := c.within(p, phase.class)
			gain := race.Compare(times[keys[0]], times[key])
			fmt.Printf("%-9s %-15s %.3f (%.3f to %.3f)  %s\n", phase.name, c.name, gain.Ratio, gain.Low, gain.High, key)
		}
	}
}
