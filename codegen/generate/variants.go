package generate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/ir"
)

type generator struct {
	members []emit.Member
	notes   []string
	recipes map[string]string // by variant
}

func (g *generator) kernel(k Kernel) error {
	description, err := ir.Build(k.Name, k.Describe)
	if err != nil {
		return err
	}
	if !has(description, ir.OpStore) {
		return fmt.Errorf("kernel %s stores nothing", k.Name)
	}
	for _, isa := range emit.ISAs() {
		before, refusal := len(g.members), error(nil)
		for _, s := range k.Schedules(isa.Target.Lanes) {
			if err := s.CheckAxes(description); err != nil {
				return fmt.Errorf("kernel %s: %w", k.Name, err)
			}
			r := emit.Recipe{Name: variantName(k.Name, isa, s), Description: k.Name, Describe: k.Describe, Schedule: s, ISA: isa}
			recipe := fmt.Sprintf("%s under {%v}", k.Name, s)
			switch other, seen := g.recipes[r.Name]; {
			case !seen:
				g.recipes[r.Name] = recipe
				refusal = cmp.Or(refusal, g.variant(r, description))
			case other != recipe:
				return fmt.Errorf("%s and %s would both be named %s", other, recipe, r.Name)
			}
		}
		if isa.Name == emit.Portable && len(g.members) == before {
			return fmt.Errorf("kernel %s has no portable variant: %w", k.Name, cmp.Or(refusal, errors.New("it has no schedule for 1 lane")))
		}
	}
	return nil
}

// variant adds a recipe's variant, or notes and returns why it cannot be had.
func (g *generator) variant(r emit.Recipe, description *ir.Kernel) error {
	dots := false
	src, err := r.Emit(func(_ string, k *ir.Kernel) { dots = dots || has(k, ir.OpDot4) })
	if r.ISA.OnlyDot && !dots { // it would repeat the plain instruction set's code, or its error
		return nil
	}
	if err != nil {
		g.notes = append(g.notes, fmt.Sprintf("left out %v", err))
		return err
	}
	if n := src.Spills(); n > 0 {
		const note = "variant %s overflows the registers and keeps %d values in memory: a smaller tile may be faster"
		g.notes = append(g.notes, fmt.Sprintf(note, r.Name, n))
	}
	g.members = append(g.members, emit.Member{ISA: r.ISA, Stem: r.Description, Code: src.Code, Row: abi.Variant{
		Name: r.Name, Kernel: r.Description, Schedule: r.Schedule.String(), Hash: contract.Stamp(src.Hash(), description),
		Steps: emit.Steps(r.Schedule), Sizes: r.Schedule.Sizes,
	}})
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

var punctuation = regexp.MustCompile(`\W+`)

// variantName spells the schedule out, so that a race's log says what won.
func variantName(kernel string, isa emit.ISA, s codegen.Schedule) string {
	words := strings.NewReplacer("(", "", ")", "").Replace(s.String())
	return strings.ToLower(kernel) + "_" + isa.Name + "_" + punctuation.ReplaceAllString(words, "_")
}
