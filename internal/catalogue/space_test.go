package catalogue

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// wander returns variants that a search on an instruction set could reach, and that compile.
func wander(t *testing.T, set emit.ISA, n int) (all []Entry) {
	random := rand.New(rand.NewPCG(1, 2))
	open := slices.DeleteFunc(jobs(quant.All()), func(j Job) bool { return !j.Runs(set) })
	for range n {
		j := open[random.IntN(len(open))]
		starts := append(j.Starts(set), j.Plain(set))
		e := starts[random.IntN(len(starts))]
		for range random.IntN(5) {
			if next := j.Neighbours(e); len(next) > 0 {
				e = next[random.IntN(len(next))]
			}
		}
		byName, ok := j.Named(e.Name())
		byText, err := j.Parse(set, e.Schedule.String())
		if !ok || err != nil || byName.Schedule.String() != e.Schedule.String() || byText.Name() != e.Name() {
			t.Errorf("%s is {%v}; its name gives {%v}, and its schedule %s, %v", e.Name(), e.Schedule, byName.Schedule, byText.tag, err)
		}
		if _, err := e.Emit(nil); err == nil && !slices.ContainsFunc(all, func(other Entry) bool { return other.Name() == e.Name() }) {
			all = append(all, e)
		}
	}
	if len(all) < n*2/3 {
		t.Errorf("only %d of %d compile", len(all), n)
	}
	return all
}

func TestSearchedVariantsGiveTheInterpretersBits(t *testing.T) {
	for _, set := range emit.ISAs()[1:] {
		t.Run(set.Name, func(t *testing.T) {
			t.Parallel()
			if !slices.Contains(isa.Usable(), set.Name) {
				entries := wander(t, set, map[bool]int{false: 4, true: 24}[testenv.Full()])
				files, err := Package("kernelsgen", entries)
				if err != nil {
					t.Fatal(err)
				}
				k := emulate.Build(t, set.Arch, files)
				k.Verify(t, k.Least(t, set.Name), k.Of(set.Name))
				return
			}
			for _, e := range wander(t, set, map[bool]int{false: 40, true: 600}[testenv.Full()]) {
				v, _, err := e.Load()
				if err == nil {
					err = verify.Variant(v, 2)
				}
				if err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestThePlainLoopsOfEveryJobCompile(t *testing.T) {
	for n, set := range emit.ISAs() {
		for i, j := range jobs(quant.All()) {
			if !j.Runs(set) || (i+n)%7 != 0 && !testenv.Full() {
				continue
			}
			if _, err := j.Plain(set).Emit(nil); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestTheProbesGiveTheInterpretersBits(t *testing.T) {
	for _, name := range isa.Usable()[1:] {
		set, _ := ISA(name)
		probes := Probes(set, kernels.Read)
		for _, format := range []string{"F16", "Q4_0", "Q8_0"} {
			f, _ := quant.Lookup(format)
			probes = append(probes, Probes(set, kernels.Peak(f, set.Target.Signed))...)
		}
		if len(probes) == 0 && !set.HasMatrix() {
			t.Errorf("%s has no probe", name)
		}
		for _, e := range probes {
			v, _, err := e.Load()
			if err == nil {
				err = verify.Variant(v, 1)
			}
			if err != nil {
				t.Error(err)
			}
		}
	}
}

func TestTheNamesThatTheManualShows(t *testing.T) {
	f, _ := quant.Lookup("Q4_0")
	for name, want := range map[string]string{
		"matmul_q4_0_avx2_32x1p1": "row: streams(2) tile(2) lanes(8); prefetch w +1024",
		"matmul_q4_0_avx2_16x1p2": "row: tile(2) lanes(8); prefetch w +2048",
	} {
		if e, ok := (Job{Kernel: kernels.MatMul(f), Class: abi.One}).Named(name); !ok || e.Schedule.String() != want {
			t.Errorf("%s is {%v}, %v", name, e.Schedule, ok)
		}
	}
}
