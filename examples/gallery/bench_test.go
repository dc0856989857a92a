package gallery_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/crown/crown/examples/gallery"
	"github.com/crown/crown/examples/gallery/kernels"
	"github.com/crown/crown/internal/dispatch/race"
	"github.com/crown/crown/tune"
)

var python = flag.String("python", "", "a Python with numpy and simsimd, for the peers")

// A timer returns the time of one call, from a window of some milliseconds.
type timer func() (time.Duration, error)

func timing(call func() error) timer {
	return func() (time.Duration, error) {
		calls, start := 0, time.Now()
		for time.Since(start) < 20*time.Millisecond {
			for range calls/8 + 1 { // a short call takes less time than a look at the clock
				if err := call(); err != nil {
					return 0, err
				}
				calls++
			}
		}
		return time.Since(start) / time.Duration(calls), nil
	}
}

func (p pair) timers() (crown, plain timer) {
	return timing(func() error { return p.crown(kernels.Options{}) }), timing(func() error { p.plain(); return nil })
}

// versus times the two in turn, and reports Crown's time and how many times as fast it is, by the median of the turns.
func versus(b *testing.B, crown, rival timer, scale float64, unit string) {
	var times []time.Duration
	gain, err := race.AB(b.Context(), 11, 41, 4*time.Second, func(side int) (time.Duration, error) {
		if side == 0 {
			return rival()
		}
		t, err := crown()
		times = append(times, t)
		return t, err
	})
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(race.Median(times)), "ns/op")
	b.ReportMetric(gain.Ratio*scale, unit)
}

func BenchmarkPlainGo(b *testing.B) {
	for _, c := range []struct {
		name    string
		rows, n int
	}{
		{"Gemm", 256, 256}, {"Dots", 10000, 384}, {"L2", 10000, 384}, {"Hamming", 10000, 16}, {"Softmax", 100, 1000}, {"Blur", 480, 641},
		{"SpMV", 10000, 8}, {"SpMV", 10000, 64}, {"Axpy", 1, 1000},
	} {
		b.Run(fmt.Sprintf("%s/%dx%d", c.name, c.rows, c.n), func(b *testing.B) {
			crown, plain := pairs[c.name](c.rows, c.n).timers()
			versus(b, crown, plain, 1, "×go")
		})
	}
}

// BenchmarkOneMore compares the speed for each element at a round size and at the next.
func BenchmarkOneMore(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		for _, n := range []int{256, 512, 1024} {
			b.Run(fmt.Sprintf("%s/%d", name, n+1), func(b *testing.B) {
				const rows = 64
				round, odd, scale := pairs[name](rows, n), pairs[name](rows, n+1), float64(n+1)/float64(n)
				if name == "Gemm" {
					round, odd, scale = gemmPair(n, n, n), gemmPair(n+1, n+1, n+1), scale*scale*scale
				}
				crown, _ := odd.timers()
				rival, _ := round.timers()
				versus(b, crown, rival, scale, "×round")
			})
		}
	}
}

func BenchmarkACallOn16Floats(b *testing.B) {
	x, y, wide, sums := random[float32](16), random[float32](16), random[float64](16), random[float64](16)
	b.Run("L2", func(b *testing.B) {
		for b.Loop() {
			_ = kernels.L2(x, x, y, 1, 16)
		}
	})
	b.Run("Softmax", func(b *testing.B) {
		for b.Loop() {
			_ = kernels.Softmax(x, y, 1, 16)
		}
	})
	b.Run("Axpy", func(b *testing.B) {
		for b.Loop() {
			_ = kernels.Axpy(wide, sums, 16, 0.5)
		}
	})
}

// peer starts testdata/peers.py on one thread, and returns the timer for a line of its input.
func peer(b *testing.B) func(args ...any) timer {
	if *python == "" {
		b.Skip("it needs -python")
	}
	cmd := exec.CommandContext(b.Context(), *python, "testdata/peers.py")
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "OPENBLAS_NUM_THREADS=1"), os.Stderr
	in, _ := cmd.StdinPipe()
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = cmd.Wait() })
	return func(args ...any) timer {
		return func() (t time.Duration, err error) {
			fmt.Fprintln(in, args...)
			_, err = fmt.Fscanln(out, &t)
			return t, err
		}
	}
}

var gemmSizes = [][3]int{{255, 255, 255}, {256, 256, 256}, {1000, 999, 1001}, {2048, 2048, 2048}}

func BenchmarkPeers(b *testing.B) {
	rival := peer(b)
	for _, name := range []string{"Dots", "L2"} {
		for _, n := range []int{384, 385} {
			b.Run(fmt.Sprintf("%s/%d", name, n), func(b *testing.B) {
				crown, _ := pairs[name](10000, n).timers()
				versus(b, crown, rival(name, 10000, n), 1, "×simsimd")
			})
		}
	}
	for _, s := range gemmSizes {
		b.Run(fmt.Sprintf("Gemm/%dx%dx%d", s[0], s[1], s[2]), func(b *testing.B) {
			crown, _ := gemmPair(s[0], s[1], s[2]).timers()
			versus(b, crown, rival("Gemm", s[0], s[1], s[2]), 1, "×openblas")
		})
	}
}

// BenchmarkTuned is the matrix products of [BenchmarkPeers] after a search of 30 s.
func BenchmarkTuned(b *testing.B) {
	rival := peer(b)
	for _, s := range gemmSizes {
		m, n, k := s[0], s[1], s[2]
		b.Run(fmt.Sprintf("Gemm/%dx%dx%d", m, n, k), func(b *testing.B) {
			defer func() { _ = kernels.GemmKernel.Install() }()
			x, y, out := random[float32](m*k), random[float32](k*n), make([]float32, m*n)
			result, err := tune.Kernel(b.Context(), kernels.GemmKernel, gallery.Gemm, tune.Options{Budget: 30 * time.Second}, x, y, out, m, n, k)
			if err != nil {
				b.Fatal(err)
			}
			b.Logf("%+v", result)
			versus(b, timing(func() error { return kernels.Gemm(x, y, out, m, n, k) }), rival("Gemm", m, n, k), 1, "×openblas")
		})
	}
}
