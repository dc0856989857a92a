package runtime

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/crown/crown/internal/settings"
	"github.com/crown/crown/internal/sys/atomicfile"
	"github.com/crown/crown/internal/sys/isa"
	"github.com/crown/crown/runtime/internal/exec"
)

// probeTimes is what [exec.Probe] took on the CPU and on an integrated GPU.
type probeTimes struct {
	CPU time.Duration `json:"cpu_ns"`
	GPU time.Duration `json:"gpu_ns"`
}

// probe is a variable for tests, which time nothing.
var probe = exec.UsualProbe.Time

// keepsToCPU reports whether "auto" should pass over the main GPU, because that is an integrated one and the slower. A setting
// that says how to use the GPU has chosen it. If the probe fails the GPU gets its try, and the model's own load says what is wrong.
func (f *fitter) keepsToCPU(ctx context.Context) bool {
	chosen := f.Device != "auto" || f.GPULayers > 0 || f.shares != nil || f.MainGPU != "auto" || f.CPUMoE == "on" || f.CPUMoELayers > 0
	if chosen || f.main.Discrete {
		return false
	}
	path := f.probePath()
	times, known := recallProbe(path)
	if !known {
		var err error
		if times, err = f.runProbe(ctx); err != nil {
			return false
		}
		rememberProbe(path, times)
	}
	if times.CPU < times.GPU {
		fmt.Fprintf(f.Log, "the CPU measured %.1f times as fast as %s, so it runs the model; --device %s takes the GPU\n",
			float64(times.GPU)/float64(times.CPU), f.main.Box.Model, f.main.Box.Device)
	}
	return times.CPU < times.GPU
}

func (f *fitter) runProbe(ctx context.Context) (times probeTimes, err error) {
	if err := f.start(f.main); err != nil {
		return times, err
	}
	if times.CPU, err = probe(ctx, f.hardware.CPU(), f.p); err != nil {
		return times, err
	}
	times.GPU, err = probe(ctx, f.main.device, f.p)
	return times, err
}

// probePath is named for both devices, the driver and the threads. It is empty if there is no home.
func (f *fitter) probePath() string {
	home, err := settings.Home.Value()
	if err != nil {
		return ""
	}
	key := sha256.Sum256(fmt.Appendln(nil, isa.Box(f.p.ISAs), f.p.Threads, f.p.BatchThreads, f.main.Box))
	return filepath.Join(home, "probes", fmt.Sprintf("%x.json", key[:8]))
}

func recallProbe(path string) (times probeTimes, known bool) {
	data, err := os.ReadFile(path)
	known = err == nil && json.Unmarshal(data, &times) == nil && times.CPU > 0 && times.GPU > 0
	return times, known
}

// rememberProbe may fail, and the next load then measures again.
func rememberProbe(path string, times probeTimes) {
	if data, err := json.Marshal(times); err == nil && path != "" && os.MkdirAll(filepath.Dir(path), 0o777) == nil {
		_ = atomicfile.WriteBytes(path, data)
	}
}
