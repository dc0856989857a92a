package runtime_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/internal/exec"
	"github.com/crown/crown/runtime/internal/exec/gpu"
	"github.com/crown/crown/runtime/internal/graph"
)

// An integratedBox has made-up times: the CPU's is a second.
type integratedBox struct {
	*cutest.Driver
	model   string
	gpuTime time.Duration
	failure error
	probes  int // of the GPU
}

func onIntegrated(t *testing.T, gpuTime time.Duration, more ...cutest.Setting) *integratedBox {
	b := &integratedBox{model: writeModel(t, withLayers("llama", 1), "F16"), gpuTime: gpuTime}
	b.Driver = onCards(t, []int{roomy}, append([]cutest.Setting{cutest.Attribute("INTEGRATED", 1)}, more...)...)
	runtime.SetProbe(t, func(_ context.Context, on exec.Loader, _ graph.Placement) (time.Duration, error) {
		if _, ok := on.(*gpu.Device); !ok {
			return time.Second, nil
		}
		b.probes++
		return b.gpuTime, b.failure
	})
	return b
}

// want opens the model, by default under "auto", and checks where it goes and how often the GPU has been probed by then.
func (b *integratedBox) want(t *testing.T, o runtime.Options, device string, probes int) {
	t.Helper()
	var log strings.Builder
	if o.Device == "" {
		o.Device = "auto"
	}
	o.Log, o.Context, o.MicroBatch = &log, 32, 1
	m := openModel(t, b.model, o)
	said := map[string]string{"cpu": "the CPU measured 2.0 times as fast as A, so it runs the model; --device cuda takes the GPU\n"}[device]
	if got := m.Tuning().Box.Device; got != device || b.probes != probes || log.String() != said {
		t.Errorf("got %s after %d probes, want %s after %d; the log is %q", got, b.probes, device, probes, &log)
	}
	must(t, m.Close())
}

func TestAutoKeepsToACPUThatIsFasterThanAnIntegratedGPU(t *testing.T) {
	b := onIntegrated(t, 2*time.Second)
	b.want(t, runtime.Options{}, "cpu", 1)
	starts := b.Calls("cuDevicePrimaryCtxRetain")
	if b.want(t, runtime.Options{DraftModel: b.model}, "cpu", 1); b.Calls("cuDevicePrimaryCtxRetain") != starts {
		t.Error("the GPU was started, though it is known to be slower")
	}
	b.want(t, runtime.Options{Device: "cuda"}, "cuda", 1)
	b.want(t, runtime.Options{GPULayers: 99}, "cuda", 1)

	files, _ := filepath.Glob(filepath.Join(os.Getenv("CROWN_HOME"), "probes", "*"))
	for i, damage := range []string{`{"cpu_ns":`, `{"cpu_ns":0,"gpu_ns":5}`} {
		must(t, os.WriteFile(files[0], []byte(damage), 0o666))
		b.want(t, runtime.Options{}, "cpu", 2+i)
	}
	b.want(t, runtime.Options{}, "cpu", 3)
	t.Setenv("CROWN_HOME", filepath.Join(b.model, "home")) // where not even root can write
	b.want(t, runtime.Options{}, "cpu", 4)
}

func TestAProbeHoldsForOneDriver(t *testing.T) {
	home := t.TempDir()
	for _, version := range []int{12000, 13000} {
		t.Run("", func(t *testing.T) {
			b := onIntegrated(t, 2*time.Second, cutest.Version(version))
			t.Setenv("CROWN_HOME", home)
			b.want(t, runtime.Options{}, "cpu", 1)
		})
	}
}

func TestAutoTakesAnIntegratedGPUThatIsNotSlower(t *testing.T) {
	b := onIntegrated(t, 2*time.Second)
	b.failure = errors.New("no room for the probe")
	b.want(t, runtime.Options{}, "cuda", 1)
	b.gpuTime, b.failure = time.Second/2, nil
	b.want(t, runtime.Options{}, "cuda", 2)
}

func TestACardIsNotProbed(t *testing.T) {
	onIntegrated(t, 2*time.Second, cutest.Attribute("INTEGRATED", 0)).want(t, runtime.Options{}, "cuda", 0)
}

func TestTheProbeRunsOnBothDevicesAndFreesItsMemory(t *testing.T) {
	driver := onCards(t, []int{roomy})
	hardware := (*exec.Device)(openDevice(t, "cuda"))
	card, err := hardware.GPU()
	must(t, err)
	for _, on := range []exec.Loader{hardware.CPU(), card} {
		_, err := exec.Probe{Width: 256, Matrices: 2, Prompt: 2}.Time(t.Context(), on, graph.Placement{ISAs: []string{"portable"}, Threads: 1, BatchThreads: 1})
		must(t, err)
	}
	if driver.Launches() < 4 || driver.Held(0) != 0 {
		t.Errorf("there were %d launches, and %d bytes are still held", driver.Launches(), driver.Held(0))
	}
}
