package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/crown/crown/cmd/crown/internal/check"
	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/gpu/gpus"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/runtime"
	hardware "github.com/crown/crown/runtime/device"
)

func instructionSets() ([]string, error) {
	ceiling, err := settings.ISA.Value()
	if err != nil {
		return nil, err
	}
	return isa.UpTo(ceiling)
}

// describe finds the device. Unless it was named, an API with no real GPU is no failure.
func (w *worker) describe(context.Context) error {
	w.doing("as it listed the devices", 0)
	sets, err := instructionSets()
	if err != nil {
		return err
	}
	d, host := w.Device, fmt.Sprintf("%v; %d cores, %d threads, %d MiB", isa.Box(sets), cores.Physical(), cores.Logical(), runtime.HostMemory()>>20)
	if w.onCPU() {
		d.Info.Box = isa.Box(sets)
		w.send(event{Device: &d, Line: host})
		return nil
	}
	switch c, err := gpus.Choose(d.Name); {
	case !w.Named && errors.Is(err, hal.ErrNoDevice):
		w.report("there is no device")
	case err != nil:
		return err
	case !w.Named && c.Target.Software:
		w.report("%s runs on the CPU, so it is examined only with --device %s", c.Box.Model, d.Name)
	default:
		d.Info = c.Info
		w.send(event{Device: &d, Line: fmt.Sprintf("%v; %d MiB, in bindings of up to %d MiB", c.Box, c.Memory>>20, c.BindingBytes>>20)})
		w.report("beside the %s", host)
	}
	return nil
}

// withDriver opens the GPU for a stage that runs no model.
func (w *worker) withDriver(do func(hal.Driver) error) error {
	w.doing("as it started the driver", 0)
	driver, err := gpus.Open(w.card(), "")
	if err != nil {
		return err
	}
	return cmp.Or(do(driver), driver.Close())
}

// checkKernels goes through the variants that are likeliest to run first, in case time runs out.
func (w *worker) checkKernels(context.Context) error {
	if w.onCPU() {
		sets := w.Device.Info.Box.Features
		suites, err := check.CPU(sets, check.MatrixEntries(sets), w.Match)
		if err != nil {
			return err
		}
		slices.Reverse(suites)
		return w.runSuites(suites...)
	}
	return w.withDriver(func(driver hal.Driver) error {
		entries := slices.DeleteFunc(check.Entries(driver.Info().Target), func(e gpu.Entry) bool { return !strings.Contains(e.Name(), w.Match) })
		rank := func(e gpu.Entry) int {
			timed := e.Kernel.Weights.Name == "" || e.Kernel.Format == "Q4_K" || e.Kernel.Format == "Q6_K"
			return slices.Index([]bool{e.Races != 0 && e.Default == 0, e.Kernel.Weights.Rare, !timed, true}, true)
		}
		slices.SortStableFunc(entries, func(a, b gpu.Entry) int { return rank(b) - rank(a) })
		return w.runSuites(check.GPU(driver, entries))
	})
}

func (w *worker) runSuites(suites ...check.Suite) error {
	const trials = 2 // the largest sizes, and subnormal scales
	var items []item
	for _, s := range suites {
		for _, c := range s.Checks {
			items = append(items, item{name: c.Variant, do: func() error { return c.Run(trials) }})
		}
	}
	return w.each(items)
}

// compareModels holds a GPU to the CPU, and the CPU to its portable kernels, whose bits it must give.
func (w *worker) compareModels(ctx context.Context) (err error) {
	w.doing("as it started the driver", 0)
	shared, err := hardware.Open(w.card()) // which compiles each kernel once
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, shared.Close()) }()
	var items []item
	for _, name := range w.Tiny {
		short := strings.TrimPrefix(name, "random:")
		items = append(items, item{short, w.Patience / 2, func() error {
			got, err := results(ctx, name, runtime.Options{On: shared})
			if err != nil {
				return err
			}
			measure, distance, most, err := w.distance(ctx, name, got)
			if err != nil {
				return fmt.Errorf("on the CPU: %w", err)
			}
			if !(distance <= most) {
				return fmt.Errorf("the %s is %.3g, and the most is %g", measure, distance, most)
			}
			w.report("%s: %s %.3g", short, measure, distance)
			return nil
		}})
	}
	return w.each(items)
}

// distance says how far a model's results are from the CPU's. Quantized activations soon round apart on two right devices,
// so such a model is judged by its distance from the same weights in F32.
func (w *worker) distance(ctx context.Context, name string, got []float32) (measure string, distance, most float64, _ error) {
	reference, most := runtime.Options{Device: "cpu"}, verify.MatrixTolerance
	if w.onCPU() {
		reference.ISA, most = emit.Portable, 0
	}
	want, err := results(ctx, name, reference)
	if err != nil {
		return "", 0, 0, err
	}
	if w.onCPU() || strings.HasSuffix(name, ":F16") {
		return "normalized squared error", squaredError(got, want), most, nil
	}
	home, err := settings.Home.Value() // which is the run's own
	path := filepath.Join(home, "exact.gguf")
	if err == nil {
		err = runtime.Quantize(ctx, name, path, "F32", runtime.QuantizeOptions{AllowRequantize: true})
	}
	if err != nil {
		return "", 0, 0, err
	}
	truth, err := results(ctx, path, reference)
	return "distance from F32 over the CPU's", math.Sqrt(squaredError(got, truth) / squaredError(want, truth)), 1.25, err
}

// results returns a model's logits after many tokens, a few and single ones, or else the embedding of a text.
func results(ctx context.Context, name string, o runtime.Options) (all []float32, err error) {
	o.Context, o.Tune, o.DraftMax = 64, "off", -1
	m, err := runtime.Open(ctx, name, o)
	if err != nil {
		return nil, err
	}
	defer func() { err = cmp.Or(err, m.Close()) }()
	if m.Tuning().Embeds {
		vectors, err := m.Embed(ctx, []string{"A text of more than a few tokens."})
		return slices.Concat(vectors...), err
	}
	s, err := m.NewSequence()
	if err != nil {
		return nil, err
	}
	defer s.Close()
	for _, n := range []int{37, 9, 1, 1} {
		if err := m.Feed(ctx, []runtime.Input{{Sequence: s, Tokens: m.Tuning().Tokens(n)}}, func(_, _ int, row []float32) { all = append(all, row...) }); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func squaredError(got, want []float32) float64 {
	var wrong, total float64
	for i, x := range want {
		off := float64(got[i]) - float64(x)
		wrong, total = wrong+off*off, total+float64(x)*float64(x)
	}
	return wrong / total
}
