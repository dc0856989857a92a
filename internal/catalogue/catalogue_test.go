package catalogue

import (
	"bytes"
	"maps"
	"strings"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/quant"
)

// Entries drops a name that it has seen, so a clash would lose a variant without a word.
func TestANameStandsForOneRecipe(t *testing.T) {
	type recipe struct {
		kernel, format, isa, schedule string
		tile                          tile
	}
	shipped := map[string]recipe{}
	recipeOf := func(e Entry) recipe {
		return recipe{e.Kernel.Name, e.Kernel.Format, e.ISA.Name, e.Schedule.String(), e.tile}
	}
	for _, e := range Entries(quant.All()) {
		if _, ok := shipped[e.Name()]; ok {
			t.Errorf("there are two of %s", e.Name())
		}
		shipped[e.Name()] = recipeOf(e)
	}
	for _, isa := range emit.ISAs() {
		for _, f := range quant.All() {
			for _, e := range FormatEntries(isa, f) {
				if got := shipped[e.Name()]; got != recipeOf(e) {
					t.Errorf("%s stands for both %v and %v", e.Name(), got, recipeOf(e))
				}
			}
		}
	}
}

func TestEachFamilyHasOneDefaultForEachClass(t *testing.T) {
	needs := map[string]abi.Classes{"MatMul": one | few | many, "Attend": many, "AttendValues": many}
	led, kernelOf := map[string]abi.Classes{}, map[string]string{}
	for _, e := range Entries(quant.All()) {
		family := join(e.Kernel.Signature, e.Kernel.Format, e.ISA.Name)
		if led[family]&e.tile.leads != 0 {
			t.Errorf("%s is a second default for the classes %03b", e.Name(), led[family]&e.tile.leads)
		}
		led[family], kernelOf[family] = led[family]|e.tile.leads, e.Kernel.Signature
	}
	met := map[string]bool{}
	for family, kernel := range kernelOf {
		if met[kernel] = true; needs[kernel]&^led[family] != 0 {
			t.Errorf("%s has no default for the classes %03b", family, needs[kernel]&^led[family])
		}
	}
	for kernel := range needs {
		if !met[kernel] {
			t.Errorf("there is no %s", kernel)
		}
	}
}

func TestTheUsualFormatsHaveThreeSchedulesInEachRace(t *testing.T) {
	type race struct {
		format, isa string
		class       abi.Classes
	}
	classes, schedules := map[string]abi.Classes{"one": one, "few": few, "many": many}, map[race]map[string]bool{}
	for _, e := range Entries(quant.All()) {
		for _, class := range classes {
			if r := (race{e.Kernel.Format, e.ISA.Name, class}); strings.HasPrefix(e.Kernel.Name, "MatMul") && (e.tile.races|e.tile.leads)&class != 0 {
				if schedules[r] == nil {
					schedules[r] = map[string]bool{}
				}
				schedules[r][e.Schedule.String()] = true
			}
		}
	}
	for _, format := range []string{"Q4_0", "Q8_0", "Q3_K", "Q4_K", "Q5_K", "Q6_K", "IQ4_XS", "MXFP4"} {
		for _, isa := range []string{"avx2", "avxvnni", "avx512", "avx512vnni"} {
			for name, class := range classes {
				if n := len(schedules[race{format, isa, class}]); n < 3 {
					t.Errorf("%s on %s races %d schedules for the class %q, want at least 3", format, isa, n, name)
				}
			}
		}
	}
}

func TestGeneratingTwiceGivesTheSameBytes(t *testing.T) {
	var entries []Entry
	seen := map[string]bool{}
	for i, e := range Entries(quant.All()) {
		if family := join(e.Kernel.Name, e.ISA.Name); !seen[family] || i%16 == 0 || testenv.Full() {
			seen[family], entries = true, append(entries, e)
		}
	}
	first, err := Package("p", entries)
	if err != nil {
		t.Fatal(err)
	}
	second, err := Package("p", entries)
	if err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(first, func(name string, text []byte) bool { return bytes.Equal(text, second[name]) })
	for name := range first {
		t.Errorf("%s differs from one run to the next", name)
	}
}
