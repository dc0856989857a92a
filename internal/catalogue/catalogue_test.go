package catalogue

import (
	"bytes"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/quant"
)

var committed = sync.OnceValue(func() []Entry { return Entries(quant.All()) })

func TestEachJobHasOneDefault(t *testing.T) {
	defaults := map[string]int{}
	for _, e := range committed() {
		for _, class := range []abi.Classes{abi.One, abi.Few, abi.Many} {
			if e.leads&class != 0 && (e.Kernel.Signature == "MatMul" || class == abi.Many) {
				defaults[Key(e.Kernel.Signature, e.Kernel.Format, class, 0)+" "+e.ISA.Name]++
			}
		}
	}
	for _, isa := range emit.ISAs() {
		for _, j := range jobs(quant.All()) {
			key := Key(j.Kernel.Signature, j.Kernel.Format, min(j.Class, abi.Many), 0) + " " + isa.Name
			if j.Kernel.Name == j.Kernel.Signature && j.Size == 0 && j.committed(isa) && defaults[key] != 1 {
				t.Errorf("%s has %d defaults", key, defaults[key])
			}
		}
	}
}

func TestTheShippedDefaultsAreInTheBinary(t *testing.T) {
	if err := CheckDefaults(); err != nil {
		t.Fatal(err)
	}
	results, _ := shippedResults()
	for _, r := range results {
		for key, crown := range r.Crowns {
			if !slices.ContainsFunc(committed(), func(e Entry) bool { return e.Name() == crown.Variant && e.shipped[r.Box.Kind()] != 0 }) {
				t.Errorf("%s on %s lacks %s", key, r.Box.Kind(), crown.Variant)
			}
		}
	}
}

func TestACommittedNameSpellsItsSchedule(t *testing.T) {
	for _, e := range committed() {
		if got, ok := Named(e.Name()); !ok || got.Kernel != e.Kernel || got.ISA.Name != e.ISA.Name || got.Schedule.String() != e.Schedule.String() {
			t.Errorf("%s is {%v}, and its name gives {%v}, %v", e.Name(), e.Schedule, got.Schedule, ok)
		}
	}
}

func TestGeneratingTwiceGivesTheSameBytes(t *testing.T) {
	var entries []Entry
	seen := map[string]bool{}
	for i, e := range committed() {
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
