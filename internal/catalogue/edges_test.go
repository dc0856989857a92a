package catalogue_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/testing/edges"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/ir/kernels"
)

func TestEachOpHasOneResultOnEveryCPU(t *testing.T) {
	t.Parallel()
	var entries []catalogue.Entry
	trials, sets := map[string]verify.Trial{}, slices.DeleteFunc(emit.ISAs(), func(isa emit.ISA) bool { return isa.OnlyDot })
	for _, c := range edges.Cases() {
		k, params := irtest.Build(t, c.Describe), []uint32{uint32(c.N)}
		trials[c.Name] = verify.Trial{Kernel: k, Params: params, Before: [][]byte{c.In, irtest.Poison(len(c.Want))}, After: [][]byte{c.In, c.Want}}
		got := irtest.Poison(len(c.Want))
		if err := k.Run([][]byte{c.In, got}, params); err != nil || !bytes.Equal(got, c.Want) {
			t.Errorf("%s: the interpreter differs from plain Go (error %v)", c.Name, err)
		}
		for _, isa := range sets {
			along := codegen.Schedule{Axes: map[string]codegen.Split{"i": {Lanes: isa.Target.Lanes}}}
			entries = append(entries, catalogue.Entry{Kernel: &kernels.Kernel{Name: c.Name, Describe: c.Describe}, ISA: isa, Schedule: along})
		}
	}
	files, err := catalogue.Package("kernelsgen", entries)
	if err != nil {
		t.Fatal(err)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		k := emulate.Build(t, arch, files)
		for _, isa := range sets {
			if isa.Arch != "" && isa.Arch != arch {
				continue
			}
			var calls []emulate.Call
			for _, v := range k.Of(isa.Name) {
				calls = append(calls, k.CallWith(t, v, trials[v.Kernel]))
			}
			if len(calls) == 0 {
				t.Errorf("there are no variants for %s", isa.Name)
			}
			for i, err := range k.Run(t, k.Least(t, isa.Name), calls) {
				if err != nil {
					t.Errorf("%s on %s: %v", calls[i].Name, arch, err)
				}
			}
		}
	}
}
