package gpu_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir/quant"
)

func spaceOf(t *testing.T, device gpu.Target, e gpu.Entry, class abi.Classes) *gpu.Space {
	t.Helper()
	sp, err := device.Space(e, class)
	if err != nil {
		t.Fatal(err)
	}
	return sp
}

// bases has each kernel's, for the formats that differ most in structure.
func bases(device gpu.Target) []gpu.Entry {
	return device.Entries(slices.DeleteFunc(quant.All(), func(f quant.Format) bool {
		return !slices.Contains([]string{"F16", "Q5_0", "Q4_K", "Q6_K"}, f.Name)
	})...)
}

// walk takes a few random steps from a base, to variants that take can use.
func walk(t *testing.T, device gpu.Target, e gpu.Entry, random *rand.Rand, take func(gpu.Entry) bool) gpu.Entry {
	t.Helper()
	sp := spaceOf(t, device, e, abi.Any)
	for range 4 {
		if all := sp.Neighbours(e); len(all) > 0 {
			if next := all[random.IntN(len(all))]; take(next) {
				e = next
			}
		}
	}
	return e
}

func TestRandomSchedulesAreRight(t *testing.T) {
	for i, name := range []string{"lavapipe8", "sm_80", "apple7"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed, random := bedNamed(name), rand.New(rand.NewPCG(uint64(i), 0))
			bed.sms = nil // A searched variant may spill, and then loses its race.
			chosen := bases(bed.device)
			if !testenv.Full() {
				random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
				chosen = chosen[:4]
			}
			lowers := func(e gpu.Entry) bool {
				shader, err := e.Emit(bed.device, nil)
				if err != nil && !strings.Contains(err.Error(), "shared memory") && !strings.Contains(e.Schedule.String(), "matrix") {
					t.Errorf("a schedule that is past no limit does not lower: %v", err)
				}
				return err == nil && shader.Program.Workspace() == 0
			}
			var all []candidate
			for i, base := range chosen {
				if i%2 == 1 { // half of the walks set out from where a search would
					starts := spaceOf(t, bed.device, base, cmp.Or(base.Default, abi.Any)).Starts()
					if start := starts[random.IntN(len(starts))]; lowers(start) {
						base = start
					}
				}
				c, source := newCandidate(t, walk(t, bed.device, base, random, lowers), bed.device), irtest.NewSource(2)
				source.Steps = c.Beyond()
				c.trials = []trial{newTrial(t, irtest.IR(t, c.Kernel), irtest.Draw(t, c.Kernel, source)), draw(t, c.Entry, 1)}
				all = append(all, c)
			}
			bed.check(t, all)
		})
	}
}

func TestNamesAndSchedulesGiveEachOther(t *testing.T) {
	device, random := gpu.CUDA(80), rand.New(rand.NewPCG(1, 1))
	for _, base := range bases(device) {
		sp := spaceOf(t, device, base, abi.Any)
		e := walk(t, device, base, random, func(gpu.Entry) bool { return true })
		if len(sp.Neighbours(base)) == 0 {
			t.Errorf("%s has no neighbours", base.Name())
		}
		for _, e := range []gpu.Entry{base, e, sp.Plain()} {
			for _, named := range []func(string) (gpu.Entry, bool){device.Named, gpu.Named} {
				if got, ok := named(e.Name()); !ok || got.Kernel != e.Kernel || got.Schedule.String() != e.Schedule.String() {
					t.Errorf("%s gives %q, want %q", e.Name(), got.Schedule, e.Schedule)
				}
			}
			s, err := codegen.ParseSchedule(e.Schedule.String())
			if err != nil {
				t.Fatal(err)
			}
			if got, err := sp.Entry(s); err != nil || got.Name() != e.Name() {
				t.Errorf("%q does not give %s: %v", s, e.Name(), err)
			}
		}
	}
}

func TestWhatIsOutsideASpaceIsRefused(t *testing.T) {
	device := gpu.Baseline()
	e, _ := device.Named("matmul_q4_k_gpu_tokens")
	s := e.Schedule
	for want, s := range map[string]codegen.Schedule{
		"must be one of":          s.With("token", codegen.Tile, 1<<29),
		"takes 256 threads":       s.With("block", codegen.Lanes, 32),
		"its tile has 256 values": s.With("token", codegen.Tile, 16).With("row", codegen.Tile, 16),
		"writes out":              s.With("token", codegen.Tile, 16).With("row", codegen.Tile, 4).With("group", codegen.Unroll, 8),
		"takes 2 rows":            s.With("row", codegen.Lanes, 1).With("row", codegen.Tile, 2),
		"has no tile":             s.With("row", codegen.Tile, 1).With("row", codegen.Lanes, 8).With("block", codegen.Lanes, 8),
		"cannot vary":             s.With("row", codegen.Grid, 0),
		"other numbers of tokens": s.With("token", codegen.Tile, 1).With("token", codegen.Lanes, 1),
	} {
		if _, err := spaceOf(t, device, e, abi.Many).Entry(s); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want an error with %q", s, err, want)
		}
	}
	for _, name := range []string{
		"", "_gpu", "matmul_q4_k_gpu", "matmul_q4_k_gpu_dots", "matmul_q4_k_gpu_tokens_tokentile4", "matmul_q4_k_gpu_tokens_tokentile999999",
		"matmul_q4_k_gpu_tokens_rowtile2_blocklanes2", "matmul_q4_k_q4_k_q4_k_q4_k_gpu_splitk", "matmul_q4_k_q6_k_gpu_tokens",
		"attendbatch_9999x4x64_gpu", "attendbatch_1x4x33_gpu", "repack_q4_k_gpu",
	} {
		if _, ok := device.Named(name); ok {
			t.Errorf("%q names a variant", name)
		}
	}
}
