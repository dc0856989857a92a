package doctor

import (
	"context"
	"errors"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/cmd/crown/internal/bench"
	"github.com/crown/crown/cmd/crown/internal/child"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/tune/sidecar"
)

// standIn is the variable that makes TestChild a child, and names the GPU that it installs.
const standIn = "CROWN_TEST_STAND_IN"

func TestChild(t *testing.T) {
	switch os.Getenv(standIn) {
	case "":
		t.Skip("the other tests start it")
	case "cuda":
		cutest.Install(t, cutest.Memory(8<<20), cutest.Drop("layernorm"))
	case "lost cuda":
		cutest.Install(t, cutest.LostFrom(3))
	}
	if err := Serve(t.Context(), os.Stdin, os.Stdout); err != nil {
		child.End(os.Stdout, err, time.Second)
	}
}

// small returns options for a few kernels and nothing else, with folders of their own for the report and for temporary files.
func small(t *testing.T, device, gpu string) Options {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	output, temporary, home := t.TempDir(), t.TempDir(), t.TempDir()
	t.Setenv(standIn, gpu)
	t.Setenv("TMPDIR", temporary)
	t.Setenv("CROWN_HOME", home)
	t.Setenv("CROWN_PIN", "nothing=that a child could take")
	t.Cleanup(func() {
		for _, pattern := range []string{temporary + "/crown-*", home + "/*"} {
			if left, _ := filepath.Glob(pattern); left != nil {
				t.Errorf("it left %v", left)
			}
		}
	})
	return Options{
		Device: device, Budget: time.Hour, Output: filepath.Join(output, "report.txt"), Child: []string{self, "-test.run=^TestChild$"},
		Out: io.Discard, Log: io.Discard, Scope: Scope{Match: "norm_", Patience: 5 * time.Minute},
	}
}

// examine returns the report's text, which must be in its file too.
func examine(ctx context.Context, t *testing.T, o Options) (string, error) {
	var out strings.Builder
	o.Out = &out
	err := Run(ctx, o)
	if t.Log(out.String()); string(testenv.Read(t, o.Output)) != out.String() {
		t.Error("the file differs from the output")
	}
	return out.String(), err
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("the report has no %q", part)
		}
	}
}

// A trigger is a log that calls a function at a line with some text.
type trigger struct {
	text string
	do   func()
}

func (w trigger) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		w.do()
	}
	return len(line), nil
}

// until examines a device, and interrupts that at a line of its progress.
func until(t *testing.T, o Options, text string) string {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Log = trigger{text, cancel}
	report, err := examine(ctx, t, o)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want an interruption", err)
	}
	return report
}

func TestEveryStageRuns(t *testing.T) {
	for _, device := range []string{"cpu", "vulkan"} {
		t.Run(device, func(t *testing.T) {
			if device == "vulkan" && !testenv.Full() {
				t.Skip("its searches take a minute; `make test-full` runs it")
			} else if device == "vulkan" {
				vktest.Setenv(t)
			}
			o := small(t, device, "none")
			o.Scope.Tiny, o.Scope.Shapes, o.Scope.Largest = []string{"random:tiny-llama:Q4_0", "random:tiny-bert:F16"}, []string{"tiny-llama"}, Workload{Prompt: 2, Generate: 2, Depth: 32}
			if device == "cpu" { // which has no probes to wait for, and no searches
				t.Setenv("CROWN_ISA", "portable")
			} else {
				o.Scope.Search = 45 * time.Second
			}
			report, err := examine(t.Context(), t, o)
			if err != nil {
				t.Error(err)
			}
			wantText(t, report, "kernels: ok", "models: ok, 2 of 2", "tiny-bert:F16: normalized", "tune tiny-llama: ", "time tiny-llama: ok, 4 of 4",
				"pp2: ", "tg2 @ d32: ", "tokens/s", " MatMul ", "0 failed")
			if device == "vulkan" {
				wantText(t, report, "bandwidth: ", "peak: ", "%); GMAC/s")
			}
			f, err := sidecar.Read(strings.Replace(o.Output, ".txt", ".tune.json", 1))
			if err != nil || len(f.Results) != 1 || len(f.Results[0].Crowns) == 0 || f.Results[0].Box.Device != device {
				t.Fatalf("the export is %+v: %v", f, err)
			}
			for key, c := range f.Results[0].Crowns {
				if c.Model != "" {
					t.Errorf("%s names the model %s", key, c.Model)
				}
			}
		})
	}
}

func TestAStageGoesOnAfterEachFailure(t *testing.T) {
	for name, c := range map[string]struct {
		fault vktest.Setting
		want  string
	}{
		"a wrong kernel": {vktest.Drop("layernorm"), "FAIL the driver computes layernorm_gpu wrongly"},
		"a crash":        {vktest.Crash("layernorm"), "FAIL it crashed in layernorm_gpu: SIGABRT"},
		"a hang":         {vktest.Hang("layernorm"), "FAIL it hung in layernorm_gpu"},
	} {
		t.Run(name, func(t *testing.T) {
			vktest.Setenv(t, c.fault)
			o := small(t, "vulkan", "none")
			if name == "a hang" && !testenv.Full() {
				t.Skip("it waits for the watchdog; `make test-full` runs it")
			} else if name == "a hang" {
				o.Scope.Patience = 15 * time.Second
			}
			report := until(t, o, "vulkan: limits")
			wantText(t, report, "llvmpipe", "kernels: FAILED, ", c.want, "models: ok", "1 failed", "interrupted", "no export")
			if strings.Count(report, "FAIL ") != 1 || strings.Contains(report, "gave up") || strings.Contains(report, " 0 of ") {
				t.Error("the other kernels did not pass")
			}
		})
	}
}

func TestTheBudgetEndsADriverThatHangs(t *testing.T) {
	vktest.Setenv(t, vktest.Hang("_gpu"))
	o := small(t, "vulkan", "none")
	o.Budget, o.Scope.Patience = 3*time.Second, time.Hour
	report, _ := examine(t.Context(), t, o)
	wantText(t, report, "it was stopped in", "were cut or skipped")
}

func TestAutoExaminesEachRealGPU(t *testing.T) {
	vktest.Setenv(t)
	o := small(t, "auto", "cuda")
	o.Scope.Shapes = []string{"llama-3.2-1b"}
	o.Scope.Tiny = []string{"random:tiny-gpt2:F16", "random:tiny-llama:Q4_K_M"}
	if !testenv.Full() { // a simulated product of that size takes long
		wantText(t, until(t, o, "bandwidth: "), "== cuda", "FAIL the driver computes layernorm_gpu", "FAIL tiny-gpt2:F16", "models: FAILED, 1 of 2", "distance from F32",
			"GB/s, reading", "== metal\n  there is no device",
			"examined only with --device vulkan", "time llama-3.2-1b: skipped")
		return
	}
	o.Scope.Patience = 2 * time.Minute // of which the peak takes half
	report, err := examine(t.Context(), t, o)
	if err == nil || !strings.Contains(err.Error(), "2 of 8 stages failed") || strings.Contains(report, "== cpu") {
		t.Errorf("got %v", err)
	}
	wantText(t, report, "peak: ", "cut: skipped, for want of memory")
}

func TestALostDeviceFailsOnlyTheItemThatMetIt(t *testing.T) {
	report, err := examine(t.Context(), t, small(t, "cuda", "lost cuda"))
	if err == nil || !strings.Contains(err.Error(), "stages failed") {
		t.Errorf("got %v", err)
	}
	wantText(t, report, "kernels: FAILED, ", "limits: FAILED", "FAIL the bandwidth", "FAIL the peak")
	if strings.Contains(report, "kernels: FAILED, 0 of") {
		t.Error("no kernel passed")
	}
}

func TestNoFileIsReplaced(t *testing.T) {
	o := small(t, "metal", "none")
	dir := filepath.Dir(o.Output)
	taken := []string{testenv.Write(t, dir, "report.txt", []byte("mine")), testenv.Write(t, dir, "report-2.tune.json", []byte("mine"))}
	if err := Run(t.Context(), o); err == nil {
		t.Skip("this box has Metal")
	}
	wantText(t, string(testenv.Read(t, filepath.Join(dir, "report-3.txt"))), "device: FAILED", "there is no device")
	if slices.ContainsFunc(taken, func(path string) bool { return string(testenv.Read(t, path)) != "mine" }) {
		t.Error("a file has changed")
	}
	o.Output = filepath.Join(dir, "absent", "report.txt")
	if err := Run(t.Context(), o); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v for a folder that does not exist", err)
	}
}

func TestALineLosesWhatIsPrivate(t *testing.T) {
	t.Setenv("HOME", "/home/Ada King/ada")
	u, err := user.Current()
	if err != nil {
		t.Skip(err)
	}
	public := anonymizer("/tmp/my files/crown-doctor1")
	for line, want := range map[string]string{
		"open /home/Ada King/ada/lib/libcuda.so: denied":      "open .../libcuda.so: denied",
		"/tmp/my files/crown-doctor1/crown.tune.json is full": ".../crown.tune.json is full",
		`"C:\Users\bob\vk.dll" and /opt/bob/x`:                `".../vk.dll" and .../x`,
		"ada has no\naccess, nor has " + u.Username:           "USER has no access, nor has USER",
		"MatMul/Q4_K/one on an adapter: 3 GB/s":               "MatMul/Q4_K/one on an adapter: 3 GB/s",
	} {
		if got := public(line); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWorkloadsFitTheDevice(t *testing.T) {
	card := func(gib int, gbs, gmacs float64) device {
		return device{Info: hal.Info{Memory: gib << 30, Discrete: true}, Limits: bench.Limits{Bandwidth: gbs, Peak: gmacs}}
	}
	for name, c := range map[string]struct {
		device        device
		hostGiB       int
		layers, depth int
		short         string
	}{
		"a large card":   {card(24, 900, 60000), 32, 32, 8192, ""},
		"a small card":   {card(4, 900, 60000), 32, 15, 8192, "memory"},
		"a small host":   {card(24, 900, 60000), 4, 14, 8192, "memory"},
		"a slow card":    {card(24, 100, 1000), 32, 8, 4096, "time"},
		"a crawling one": {card(24, 0.1, 0.1), 32, 0, 32, "time"},
	} {
		s, err := newSizer("llama-3.1-8b", c.device, c.hostGiB<<30)
		if err != nil {
			t.Fatal(err)
		}
		most := Everything().Largest
		most.Layers = s.layers
		if got, short := s.fit(most, func(l Workload) bool { return s.timing(l) <= 90*time.Second }); got.Layers != c.layers || got.Depth != c.depth || short != c.short {
			t.Errorf("%s: got %+v for want of %q", name, got, short)
		}
	}
}
