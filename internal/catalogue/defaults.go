package catalogue

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"strings"
	"sync"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir/quant"
	"github.com/crown/crown/tune/sidecar"
)

// defaults has what `crown tune export` wrote on each kind of machine.
//
//go:embed defaults/*.tune.json
var defaults embed.FS

var shippedResults = sync.OnceValues(func() (all []sidecar.Results, _ error) {
	paths, _ := fs.Glob(defaults, "defaults/*") // the pattern is sound
	for _, path := range paths {
		var f sidecar.File
		data, err := defaults.ReadFile(path)
		if err == nil {
			err = json.Unmarshal(data, &f)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, f.Results...)
	}
	return all, nil
})

// Key is a job's name in a sidecar, such as "MatMul/Q4_0/one", "Attend/one/4" or "SiLU".
func Key(kernel, format string, class abi.Classes, size int) string {
	parts := []string{kernel, format, map[abi.Classes]string{abi.One: "one", abi.Few: "few", abi.Many: "many"}[class]}
	if size > 0 {
		parts = append(parts, fmt.Sprint(size))
	}
	return strings.Join(strings.Fields(strings.Join(parts, " ")), "/")
}

func (j Job) String() string { return Key(j.Kernel.Name, j.Kernel.Format, j.Class, j.Size) }

// A shipped variant is the default on a kind of machine.
type shipped struct {
	Entry
	kind string
}

// shipped passes over a default that is not in the job's space; [CheckDefaults] finds those.
func (j Job) shipped(isa emit.ISA) (all []shipped) {
	results, _ := shippedResults()
	for _, r := range results {
		if crown, ok := r.Crowns[j.String()]; ok && crown.ISA == isa.Name {
			if e, err := j.Parse(isa, crown.Schedule); err == nil {
				all = append(all, shipped{e, r.Box.Kind()})
			}
		}
	}
	return all
}

// ShippedGPU returns the crowns that were won on a model of GPU under its API, with any driver.
func ShippedGPU(box sidecar.Box) map[string]sidecar.Crown {
	results, _ := shippedResults()
	return crownsOn(results, box)
}

func crownsOn(results []sidecar.Results, box sidecar.Box) map[string]sidecar.Crown {
	for _, r := range results {
		if r.Box.Device == box.Device && r.Box.Model == box.Model {
			return r.Crowns
		}
	}
	return nil
}

// checkGPU reports a crown that no device could have, or results that an earlier file has for the same GPU.
func checkGPU(r sidecar.Results, earlier []sidecar.Results) error {
	if crownsOn(earlier, r.Box) != nil {
		return fmt.Errorf("two files have defaults for %v", r.Box)
	}
	for key, crown := range r.Crowns {
		if e, ok := gpu.Named(crown.Variant); !ok || e.Schedule.String() != crown.Schedule {
			return fmt.Errorf("the default for %s on %v: there is no variant %s with its schedule", key, r.Box, crown.Variant)
		}
	}
	return nil
}

// Parse is [Job.Entry] for a schedule's text.
func (j Job) Parse(isa emit.ISA, schedule string) (Entry, error) {
	s, err := codegen.ParseSchedule(schedule)
	if err != nil {
		return Entry{}, err
	}
	return j.Entry(isa, s)
}

// CheckDefaults reports a shipped default whose job or schedule is gone, or that a second file has too.
func CheckDefaults() error {
	results, err := shippedResults()
	known, seen := map[string]Job{}, map[string]bool{}
	for _, j := range jobs(quant.All()) {
		known[j.String()] = j
	}
	for i, r := range results {
		if r.Box.Device != "cpu" {
			err = cmp.Or(err, checkGPU(r, results[:i]))
			continue
		}
		for key, crown := range r.Crowns {
			isa, hasISA := ISA(crown.ISA)
			j, hasJob := known[key]
			place := key + " on " + r.Box.Kind()
			if !hasISA || !hasJob || seen[place] {
				return fmt.Errorf("the default for %s is a second one, or is for no job or instruction set", place)
			}
			if _, err := j.Parse(isa, crown.Schedule); err != nil {
				return fmt.Errorf("the default for %s: %w", place, err)
			}
			seen[place] = true
		}
	}
	return err
}
