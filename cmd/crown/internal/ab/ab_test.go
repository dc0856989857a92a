package ab

import (
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/dispatch/race"
	kernelsgen "github.com/crown/crown/kernels_gen"
)

// scripted returns a worker whose clock moves only when it is told to.
func scripted(out io.Writer) (w *worker, spend func(time.Duration) time.Duration) {
	clock := time.Now()
	w = &worker{now: func() time.Time { return clock }, deadline: clock.Add(time.Hour), out: out}
	return w, func(d time.Duration) time.Duration { clock = clock.Add(d); return d }
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		speed, noise float64 // of the edit, and of every lap
		want         string
	}{
		{0.5, 0, "slower, 0.50× (0.50 to 0.50)"},
		{1.25, 0, "faster, 1.25× (1.25 to 1.25)"},
		{1.015, 0, "no difference, 1.0"},
		{0.985, 0, "no difference, 0.9"},
		{0.95, 0.05, "slower, 0.9"},
		{1.05, 0.05, "faster, 1.0"},
	} {
		w, spend := scripted(io.Discard)
		random, drift := rand.New(rand.NewPCG(1, 2)), 1.0
		got, err := w.runAB(t.Context(), "", 1, func(side int) (time.Duration, error) {
			drift *= 1.0001
			ms := 7 * drift * math.Exp(c.noise*random.NormFloat64()) / [2]float64{1, c.speed}[side]
			return spend(time.Duration(ms * float64(time.Millisecond))), nil
		})
		if err != nil || !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestEqualCodeIsSeldomCalledDifferent(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, rounds := range []int{race.SureRounds, 2 * race.SureRounds, 50, mostRounds} {
		wrong := 0
		for range 1000 {
			var times [2][]time.Duration
			for i := range 2 * rounds {
				times[i%2] = append(times[i%2], time.Duration(1e6*math.Exp(0.3*random.NormFloat64())))
			}
			if v := verdict(times); strings.HasPrefix(v, "faster") || strings.HasPrefix(v, "slower") {
				wrong++
			}
		}
		if wrong > 3 {
			t.Errorf("with %d rounds, %d of 1000 races found a difference", rounds, wrong)
		}
	}
}

func TestASmallDifferenceGetsTheRoundsToRepeat(t *testing.T) {
	w, spend := scripted(io.Discard)
	w.deadline = w.now()
	got, err := w.runAB(t.Context(), "", 1, func(side int) (time.Duration, error) { return spend(window * time.Duration(9+side) / 9), nil })
	if want := "slower, 0.90× (0.90 to 0.90)"; err != nil || got != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestLongRoundsKeepToTheBudget(t *testing.T) {
	w, spend := scripted(io.Discard)
	w.deadline = w.now()
	laps := 0
	got, err := w.runAB(t.Context(), "", 1, func(side int) (time.Duration, error) {
		laps++
		return spend(time.Second << side), nil
	})
	if err != nil || laps != 4 || !strings.HasPrefix(got, "undecided") {
		t.Errorf("got %q and %v after %d laps, want no verdict from a warm-up and one round", got, err, laps)
	}
}

// portable names the binary's first portable variant of a kernel.
func portable(kernel, format string) string {
	all := kernelsgen.Variants()
	return all[slices.IndexFunc(all, func(v abi.Variant) bool { return v.Kernel == kernel && v.Format == format && v.ISA == "portable" })].Name
}

// pairOf returns a variant, and an edit that calls it after a change of its arguments.
func pairOf(w *worker, name string, before [2]func(*abi.Args)) (*cpuPair, abi.Variant) {
	v, _ := cpuVariant(name)
	p := &cpuPair{w, [2]abi.Variant{v, v}}
	for side := range p.sides {
		p.sides[side].Run = func(a *abi.Args) { before[side](a); v.Run(a) }
	}
	return p, v
}

func TestASlowedKernelIsCalledSlower(t *testing.T) {
	for name, c := range map[string]course{portable("Add", ""): {}, portable("MatMul", "Q4_0"): {rows: 128, tokens: 2}} {
		var out strings.Builder
		w, spend := scripted(&out)
		w.deadline = w.now() // which leaves the fewest rounds
		p, v := pairOf(w, name, [2]func(*abi.Args){func(*abi.Args) { spend(window / 8) }, func(*abi.Args) { spend(window / 2) }})
		err := w.raceKernel(t.Context(), p, v, []course{c}, "one thread")
		if want := "slower, 0.25× (0.25 to 0.25); the kernel alone, one thread"; err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("%s: got %v and %q, want %q", name, err, out.String(), want)
		}
	}
}

func TestAnEditThatIsWrongOnlyAtSizeIsNotTimed(t *testing.T) {
	var out strings.Builder
	w, _ := scripted(&out)
	p, v := pairOf(w, portable("MatMul", "Q4_0"), [2]func(*abi.Args){func(*abi.Args) {}, func(a *abi.Args) { a.Params[0] = min(a.Params[0], 64) }})
	if v.Run = p.sides[edited].Run; verify.Variant(v, trials) != nil {
		t.Fatal("the small trials find it")
	}
	err := w.raceKernel(t.Context(), p, v, []course{{rows: 128, tokens: 1}}, "")
	if err == nil || !strings.Contains(err.Error(), "the generated kernel's is") || strings.Contains(out.String(), "in the race") {
		t.Errorf("got %v after %q", err, out.String())
	}
}

func TestAMatMulHasACourseForEachClass(t *testing.T) {
	v := abi.Variant{Kernel: "MatMul", Steps: map[string]int{"token": 7}, Races: abi.Few, Default: abi.Many}
	if got, want := coursesOf(v), []course{{matrixRows, 14, true}, {matrixRows, 126, false}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDistance(t *testing.T) {
	want, nan := []float32{3, 4}, float32(math.NaN())
	if text, err := distance([]float32{3, 4.5}, want, false); err != nil || !strings.Contains(text, "up to 0.5, with a normalized squared error of 0.01") {
		t.Errorf("got %q, %v", text, err)
	}
	if text, err := distance([]float32{3, 4.5}, want, true); err == nil {
		t.Errorf("on a CPU, got %q", text)
	}
	if text, err := distance([]float32{nan, 4}, want, false); err == nil {
		t.Errorf("with a NaN, got %q", text)
	}
}
