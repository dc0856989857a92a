package generate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/ir"
)

// analysed is a kernel whose description is sound.
type analysed struct {
	Kernel
	description *ir.Kernel
	bounds      *contract.Bounds
}

func analyse(k Kernel) (*analysed, error) {
	description, err := ir.Build(k.Name, k.Describe)
	if err != nil {
		return nil, err
	}
	if !has(description, ir.OpStore) {
		return nil, fmt.Errorf("kernel %s stores nothing", k.Name)
	}
	bounds, err := contract.Analyze(description)
	return &analysed{k, description, bounds}, err
}

// A job makes one kernel's variants for one instruction set. Jobs run side by side.
type job struct {
	*analysed
	isa       emit.ISA
	schedules []codegen.Schedule // the user's, if there are any

	members []emit.Member
	notes   []string
}

// jobs calls the user's Schedules, on the caller's goroutine.
func (k *analysed) jobs() (all []*job, _ error) {
	for _, isa := range emit.UserISAs() {
		isa.Target.Exact = true
		j := &job{analysed: k, isa: isa}
		if k.Schedules != nil {
			j.schedules = k.Schedules(isa.Target.Lanes)
		}
		for _, s := range j.schedules {
			if err := s.CheckAxes(k.description); err != nil {
				return nil, fmt.Errorf("kernel %s: %w", k.Name, err)
			}
		}
		all = append(all, j)
	}
	return all, nil
}

func (j *job) run() error {
	var refusal error
	if j.Schedules == nil {
		refusal = j.choose()
	}
	for _, s := range j.schedules {
		refusal = cmp.Or(refusal, j.add(s))
	}
	portable := j.isa.Name == emit.Portable
	if portable && len(j.members) == 0 {
		return fmt.Errorf("kernel %s has no portable variant: %w", j.Name, cmp.Or(refusal, errors.New("it has no schedule for 1 lane")))
	}

	// Some variant must take the calls that none with constant sizes or a workspace suits.
	if slices.ContainsFunc(j.members, func(m emit.Member) bool { return len(m.Row.Sizes) == 0 && m.Row.Workspace == 0 }) {
		return nil
	}
	if i := slices.IndexFunc(j.schedules, func(s codegen.Schedule) bool { return len(s.Sizes) == 0 }); i >= 0 {
		before := len(j.members)
		if j.add(plan.Unstaged(j.schedules[i])) == nil && len(j.members) > before {
			return nil
		}
	}
	if portable {
		return j.add(codegen.Schedule{})
	}
	return nil
}

// choose takes the cost model's schedule, or notes and returns why there is none.
func (j *job) choose() error {
	space, err := plan.For(j.description, j.isa, nil)
	var s codegen.Schedule
	if err == nil {
		s, err = space.Choose()
	}
	if err == nil {
		j.schedules = []codegen.Schedule{s}
	} else if j.isa.Adds == 0 {
		j.notes = append(j.notes, fmt.Sprintf("left out %s for %s: %v", j.Name, j.isa.Name, err))
	}
	return err
}

// add makes a schedule's variant, or notes and returns why it cannot be had.
func (j *job) add(s codegen.Schedule) error {
	r := emit.Recipe{Name: emit.VariantName(j.Name, j.isa.Name, s), Description: j.Name, Schedule: s, ISA: j.isa}
	if slices.ContainsFunc(j.members, func(m emit.Member) bool { return m.Row.Schedule == s.String() }) {
		return nil
	}
	serves := j.isa.Adds == 0
	src, err := r.EmitFrom(j.description, func(_ string, k *ir.Kernel) { serves = serves || j.isa.Serves(k) })
	if !serves { // it would repeat the plain instruction set's code, or its error
		return nil
	}
	if err != nil {
		if note := fmt.Sprintf("left out %v", err); !slices.Contains(j.notes, note) {
			j.notes = append(j.notes, note)
		}
		return err
	}
	if n := src.Spills(); src.InnerSpills > 0 && j.Schedules != nil {
		const note = "variant %s overflows the registers and keeps %d values in memory: a smaller tile may be faster"
		j.notes = append(j.notes, fmt.Sprintf(note, r.Name, n))
	}
	j.members = append(j.members, emit.Member{ISA: j.isa, Stem: j.Name, Code: src.Code, Row: r.Variant(j.description, src)})
	return nil
}

func has(k *ir.Kernel, op ir.Op) bool {
	for n := range ir.Walk(k.Body) {
		if n.Op == op {
			return true
		}
	}
	return false
}
