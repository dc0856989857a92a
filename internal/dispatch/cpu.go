package dispatch

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/sys/isa"
)

// cpuSpace is a CPU's [Space]. It does no work until it is asked, since a model has use for only a few.
type cpuSpace struct {
	job  func() catalogue.Job
	sets []string
	seen sync.Map // what has been built
}

// behaviour is all of a variant that bears on its speed.
type behaviour struct {
	code  [sha256.Size]byte
	block int
}

func newCPUSpace(key Key, sets []string) *cpuSpace {
	return &cpuSpace{sets: sets, job: sync.OnceValue(func() catalogue.Job {
		return catalogue.Job{Kernel: catalogue.Find(key.Kernel, key.Format), Class: key.Class, Size: key.Size}
	})}
}

// best is the highest instruction set that has variants of its own, and no matrix unit.
func (s *cpuSpace) best() (isa emit.ISA) {
	for _, name := range slices.Backward(s.sets) {
		if isa, _ = catalogue.ISA(name); !isa.HasMatrix() && s.job().Runs(isa) {
			break
		}
	}
	return isa
}

func names(entries []catalogue.Entry) (all []string) {
	for _, e := range entries {
		all = append(all, e.Name())
	}
	return all
}

// matrix returns the set of the CPU's matrix unit, if it has one that suits the job and that the system lets it use.
func (s *cpuSpace) matrix() (emit.ISA, bool) {
	set, _ := catalogue.ISA(s.sets[len(s.sets)-1])
	return set, set.HasMatrix() && s.job().Runs(set) && isa.Enable(set.Name) == nil
}

func (s *cpuSpace) Plain() string { return s.job().Plain(s.best()).Name() }

// Starts has the matrix unit's right after the cost model's first choice, so that even a short search times them.
func (s *cpuSpace) Starts() []string {
	all := s.job().Starts(s.best())
	if set, ok := s.matrix(); ok {
		all = slices.Insert(all, 1, s.job().Starts(set)...)
	}
	return names(all)
}

func (s *cpuSpace) Neighbours(name string) []string {
	e, ok := s.job().Named(name)
	if !ok {
		return nil
	}
	return names(s.job().Neighbours(e))
}

func (s *cpuSpace) Name(set, schedule string) (string, error) {
	isa, known := catalogue.ISA(set)
	if set == "" {
		isa = s.best()
	} else if !known {
		return "", fmt.Errorf("there is no instruction set %.40q", set)
	}
	if set == "" && catalogue.WantsMatrix(schedule) {
		if matrix, ok := s.matrix(); ok {
			isa = matrix
		}
	}
	e, err := s.job().Parse(isa, schedule)
	if err != nil {
		return "", err
	}
	return e.Name(), nil
}

func (s *cpuSpace) Build(name string) (_ *abi.Variant, futile bool, _ error) {
	e, ok := s.job().Named(name)
	if !ok || e.ISA.Name == emit.Portable || !slices.Contains(s.sets, e.ISA.Name) {
		return nil, false, ErrNoVariant
	}
	v, code, err := e.Load()
	if err != nil {
		return nil, false, err
	}
	// The best tiles keep their outer sums in memory, so some spills are no reason to pass one over.
	const bytesToASpill = 20
	_, repeated := s.seen.LoadOrStore(behaviour{sha256.Sum256(code.Bytes), v.Block}, true)
	return &v, repeated || code.InnerSpills*bytesToASpill > len(code.Bytes), nil
}
