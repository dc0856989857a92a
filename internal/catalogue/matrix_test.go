package catalogue

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/testing/emulate"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// onMatrixUnit returns the starts of each format's search, and for each a schedule a few steps away. A quick run takes
// one start of the commonest formats.
func onMatrixUnit(t *testing.T, set emit.ISA) (all []Entry) {
	random := rand.New(rand.NewPCG(1, 2))
	for i, f := range quant.All() {
		j := Job{Kernel: kernels.MatMul(f), Class: abi.Many}
		starts := j.Starts(set)
		if (len(starts) == 0) != (f.Float != 0) {
			t.Errorf("%s has %d starts on %s", f.Name, len(starts), set.Name)
		}
		if !testenv.Full() {
			if !slices.Contains([]string{"Q8_0", "Q4_0", "Q4_K", "Q6_K"}, f.Name) {
				continue
			}
			starts = starts[i%len(starts):][:1]
		}
		for _, start := range starts {
			far := start
			for range 3 {
				next := j.Neighbours(far)
				far = next[random.IntN(len(next))]
			}
			for _, e := range []Entry{start, far} {
				if byName, ok := Named(e.Name()); !ok || byName.Schedule.String() != e.Schedule.String() {
					t.Errorf("%s is {%v}, and its name gives {%v}", e.Name(), e.Schedule, byName.Schedule)
				}
				if !slices.ContainsFunc(all, func(other Entry) bool { return other.Name() == e.Name() }) {
					all = append(all, e)
				}
			}
		}
	}
	return all
}

func TestMatrixUnitsGiveTheInterpretersBits(t *testing.T) {
	for _, set := range emit.MatrixISAs() {
		t.Run(set.Name, func(t *testing.T) {
			t.Parallel()
			entries := onMatrixUnit(t, set)
			files, err := Package("kernelsgen", entries)
			if err != nil {
				t.Fatal(err)
			}
			k := emulate.Build(t, set.Arch, files)
			var calls []emulate.Call
			for _, e := range entries {
				source, err := e.Emit(nil)
				if err != nil {
					t.Fatal(err)
				}
				for n, guard := range []emulate.Guard{emulate.PageAfter, emulate.Poison} {
					call := k.Call(t, e.Row(source), n)
					if !bytes.HasPrefix(call.Code, source.Bytes) { // The linker's bytes run here, and the encoder's in a search.
						t.Errorf("the encoder and Go's assembler disagree on %s", e.Name())
					}
					call.Guard = guard
					calls = append(calls, call)
				}
			}
			for i, err := range k.Run(t, k.Least(t, set.Name), calls) {
				if err != nil {
					t.Errorf("%s, trial %d: %v", calls[i].Name, i%2, err)
				}
			}
			t.Logf("%d calls of %d variants ran", len(calls), len(entries))
			lesser := map[string]string{"arm64": "sdot", "amd64": "avx512vnni"}[set.Arch]
			if k.Run(t, k.Least(t, lesser), calls[:1])[0] == nil {
				t.Errorf("%s runs without the matrix unit", calls[0].Name)
			}
		})
	}
}

func TestMatrixUnitsTakeEveryDotProduct(t *testing.T) {
	for _, set := range emit.MatrixISAs() {
		for _, e := range MatrixEntries(set.Name) {
			if irtest.Trials(e.Kernel.Format, testenv.Full(), 1, 1) == 0 {
				continue
			}
			var program *ir.Kernel
			source, err := e.Emit(func(_ string, k *ir.Kernel) { program = k })
			if err != nil {
				t.Fatal(err)
			}
			if slices.ContainsFunc(slices.Collect(ir.Walk(program.Body)), func(n *ir.Node) bool { return n.Op == ir.OpDot4 }) {
				t.Errorf("%s still has a dot instruction", e.Name())
			}
			trial, err := verify.Draw(e.Row(source), 3)
			if err == nil {
				err = program.Run(trial.Before, trial.Params)
			}
			if err != nil || !slices.EqualFunc(trial.Before, trial.After, bytes.Equal) {
				t.Errorf("the lane program of %s differs from its description: %v", e.Name(), err)
			}
		}
	}
}

func TestSchedulesThatNoMatrixUnitTakes(t *testing.T) {
	for _, set := range emit.MatrixISAs() {
		sound := MatrixEntries(set.Name)[0]
		lesser := sound
		lesser.ISA.Target.Matrix = ir.Shape{}
		with := func(axis string, role codegen.Role, n int) Entry {
			e := sound
			e.Schedule = e.Schedule.With(axis, role, n)
			return e
		}
		for _, c := range []struct {
			entry Entry
			want  string
		}{
			{lesser, "a CPU with a matrix unit"},
			{with("token", codegen.Matrix, 1), "not an integer sum"},
			{with("token", codegen.Tile, 1), "no sum of bytes suits"},
			{with("weight", codegen.Sums, 2), "no sum of bytes suits"},
		} {
			if _, err := c.entry.Emit(nil); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("{%v} on %s: got %v, want %q", c.entry.Schedule, set.Name, err, c.want)
			}
		}
	}
}
