package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/tokenizer"
)

// shaderCache is a folder in which lavapipe keeps compiled shaders for one run of the tests. They start it some fifty times,
// and most of that time would go to compiling the same ones again.
var shaderCache string

// onLavapipe runs a command line in a process of its own, since a driver reads its settings as it is loaded.
func onLavapipe(t *testing.T, settings []vktest.Setting, args ...string) outcome {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Env = append(vktest.Env(t, settings...), asCrown+"=1", "MESA_SHADER_CACHE_DISABLE=false", "MESA_SHADER_CACHE_DIR="+shaderCache)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return outcome{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

func TestAGPUThatCannotServe(t *testing.T) {
	isolate(t)
	type settings = []vktest.Setting
	const tinyBytes = 3 << 20 // less than the tiny model needs for one layer
	for name, c := range map[string]struct {
		settings settings
		reason   string
		quiet    bool // "auto" has no reason to mention it
	}{
		"no loader":      {settings{vktest.NoLoader}, "no Vulkan driver is installed", true},
		"no driver":      {settings{vktest.NoDriver}, "no Vulkan driver is installed", true},
		"no device":      {settings{vktest.NoDevice}, "the installed drivers find none", true},
		"a small heap":   {settings{vktest.Discrete, vktest.Heap(tinyBytes)}, "too little memory: 1 layers", false},
		"a full heap":    {settings{vktest.Discrete, vktest.Room(tinyBytes)}, "too little memory", false},
		"a small budget": {settings{vktest.Newer, vktest.Discrete, vktest.Budget(tinyBytes)}, "too little memory: 1 layers", false},
		"a lost device":  {settings{vktest.Discrete, vktest.LostFrom(1)}, "the device was lost", false},
		"a wrong sum":    {settings{vktest.Discrete, vktest.Drop("rmsnorm")}, "the driver computes rmsnormquantize_", false},
	} {
		t.Run(name, func(t *testing.T) {
			args := []string{"logits", "-m", tiny, "--tokens", "1,2", "-o", "-", "--device"}
			named := onLavapipe(t, c.settings, append(args, "vulkan")...)
			if named.status != 1 || named.stdout != "" || strings.Count(named.stderr, "\n") != 1 || !strings.Contains(named.stderr, c.reason) {
				t.Errorf("by name: got %d and %q, want 1 and one line with %q", named.status, named.stderr, c.reason)
			}
			auto := onLavapipe(t, c.settings, append(args, "auto")...)
			if auto.stdout != crown(t, append(args, "cpu")...).stdout || strings.Contains(auto.stderr, c.reason) == c.quiet {
				t.Errorf("under auto: got %d and %q, want the CPU's logits", auto.status, auto.stderr)
			}
		})
	}
}

func TestADeviceLostMidReplyEndsIt(t *testing.T) {
	isolate(t)
	o := onLavapipe(t, []vktest.Setting{vktest.LostFrom(40)}, "run", "-m", tiny, "--raw", "-p", "a", "--temp", "0", "--device", "vulkan")
	if o.status != 1 || o.stdout == "" {
		t.Errorf("got %+v, want part of a reply and status 1", o)
	}
	wantText(t, o.stderr, "the device was lost")
}

func TestAutoTakesARealGPUAndFitsItsLayers(t *testing.T) {
	home := isolate(t)
	run := func(settings ...vktest.Setting) string {
		o := onLavapipe(t, settings, "logits", "-m", tiny, "--tokens", "1,2", "-o", os.DevNull, "-ub", "2", "--device", "auto")
		if o.status != 0 {
			t.Fatalf("%+v", o)
		}
		return o.stderr
	}
	if log := run(); strings.Contains(log, "llvmpipe") {
		t.Errorf("a software rasterizer was taken: %s", log)
	}
	wantText(t, run(vktest.Discrete), "2 of 2 layers")
	wantText(t, run(vktest.Discrete, vktest.Heap(1300<<10)), "1 of 2 layers")
	if cached, _ := filepath.Glob(filepath.Join(home, "pipelines", "*")); len(cached) != 1 {
		t.Errorf("the cached pipelines are %v", cached)
	} else {
		must(t, os.WriteFile(cached[0], bytes.Repeat([]byte("damage"), 99), 0o666))
		wantText(t, run(vktest.Discrete), "2 of 2 layers")
	}
}

func TestDoctorSaysWhatIsUsed(t *testing.T) {
	isolate(t)
	wantText(t, onLavapipe(t, nil, "doctor").stdout, "portable", "used: no GPU can serve", "llvmpipe", "subgroups of", "used only with --device vulkan")
	wantText(t, onLavapipe(t, []vktest.Setting{vktest.Discrete}, "doctor").stdout, "used with --device cpu", "\n  used\n")
	wantText(t, onLavapipe(t, []vktest.Setting{vktest.NoLoader}, "doctor").stdout, "vulkan\n  not used: there is no device")
}

func TestADumpForThisGPUHasItsFeatures(t *testing.T) {
	isolate(t)
	dump := []string{"kernels", "dump", "--target", "spirv", "--match", "matmul_q4_0_gpu_dots", "-o", t.TempDir()}
	wantFailure(t, 1, "no variant", dump...)
	wantText(t, onLavapipe(t, nil, append(dump, "--this-gpu")...).stderr, "wrote ")
	wantText(t, readFile(t, filepath.Join(dump[len(dump)-1], "matmul_q4_0_gpu_dots.txt")), "matmul_q4_0_gpu_dots")
}

func TestCheckTuneAndBenchOnVulkan(t *testing.T) {
	isolate(t)
	check := []string{"kernels", "check", "--device", "vulkan", "--match", "rmsnorm"}
	if o := onLavapipe(t, nil, check...); o.status != 0 || !strings.Contains(o.stdout, "variants match the interpreter") {
		t.Errorf("%+v", o)
	}
	if o := onLavapipe(t, []vktest.Setting{vktest.Drop("rmsnorm")}, check...); o.status != 1 || !strings.Contains(o.stdout, "wrongly") {
		t.Errorf("with a wrong driver: %+v", o)
	}

	model := []string{"-m", "random:tiny-qwen3:Q8_0", "--device", "vulkan", "-ub", "1"}
	tuneEnough(t, func(args ...string) outcome { return onLavapipe(t, nil, append(args, model...)...) })
	o := onLavapipe(t, nil, append([]string{"bench", "-p", "0", "-n", "2", "-r", "1", "-o", "json", "--profile", "--tune", "require"}, model...)...)
	var rows []struct {
		Speed   float64 `json:"avg_ts"`
		Profile []struct {
			Kernel string
			Calls  int
			Ms     float64
		}
	}
	if err := json.Unmarshal([]byte(o.stdout), &rows); err != nil || len(rows) != 1 || rows[0].Speed <= 0 {
		t.Fatalf("%v: %+v", err, o)
	}
	for _, share := range rows[0].Profile {
		if share.Kernel == "MatMul Q8_0" && share.Calls == 2*(2*4+1) && share.Ms > 0 {
			return
		}
	}
	t.Errorf("the profile is %+v", rows[0].Profile)
}

// greedy returns a prompt and the CPU's next tokens but the last, and its logits at each step.
func greedy(t *testing.T, model string, steps int) (tokens []int32, rows [][]float32) {
	m, err := runtime.Open(t.Context(), model, runtime.Options{Device: "cpu", Context: 64})
	must(t, err)
	defer func() { must(t, m.Close()) }()
	s, err := m.NewSequence()
	must(t, err)
	tokens = m.Tokenizer().Encode("The sky is blue because", tokenizer.Options{BOS: true})
	for range steps {
		must(t, m.Feed(t.Context(), []runtime.Input{{Sequence: s, Tokens: tokens[s.Len():]}}, func(_, _ int, row []float32) {
			tokens, rows = append(tokens, int32(slices.Index(row, slices.Max(row)))), append(rows, slices.Clone(row))
		}))
	}
	return tokens[:len(tokens)-1], rows
}

// replay feeds the tokens to `crown logits`, and returns the last rows.
func replay(t *testing.T, model string, tokens []int32, rows int, flags ...string) [][]float32 {
	list, err := json.Marshal(tokens)
	must(t, err)
	o := onLavapipe(t, nil, append([]string{"logits", "-m", model, "-c", "64", "--tokens", string(list), "-o", "-"}, flags...)...)
	logits := make([]float32, len(o.stdout)/4)
	if _, err := binary.Decode([]byte(o.stdout), binary.LittleEndian, logits); err != nil || o.status != 0 {
		t.Fatalf("%v: status %d, %v: %s", flags, o.status, err, o.stderr)
	}
	return slices.Collect(slices.Chunk(logits, len(logits)/len(tokens)))[len(tokens)-rows:]
}

func TestVulkanGivesTheCPUsGreedyTokens(t *testing.T) {
	const nearTie = 0.05
	isolate(t)
	t.Setenv("CROWN_IMAGE_CACHE", "0")             // writing one takes longer than repacking again
	steps, splits := 12, [][]string{{"-ngl", "2"}} // the CPU's tokens are fed in, so a batch shows each step's choice
	if testenv.Full() {
		steps, splits = 32, [][]string{{"-ngl", "all", "-ub", "1"}, {"-ngl", "15"}}
	}
	model := testenv.Model(t, runtime.DefaultModel) + ":F16"
	tokens, want := greedy(t, model, steps)
	for _, flags := range splits {
		differ := 0
		for step, row := range replay(t, model, tokens, steps, append(flags, "--device", "vulkan")...) {
			sorted := slices.Sorted(slices.Values(want[step]))
			top, gap := sorted[len(row)-1], sorted[len(row)-1]-sorted[len(row)-2]
			if got := slices.Index(row, slices.Max(row)); want[step][got] != top {
				if differ++; gap >= nearTie {
					t.Errorf("%v, step %d: Vulkan chose %d, and the CPU another by %.3f", flags, step, got, gap)
				}
			}
		}
		t.Logf("%v: %d of %d steps differ", flags, differ, steps)
	}
}

// A quantized model rounds its activations, so floats that differ in their last bit soon round apart, and two right
// devices end as far from each other as each is from the truth. That is wider than a near-tie, so a quantized file is
// judged by its distance from itself in F32, as it is against llama.cpp.
func TestVulkanIsAsNearTheTruthAsTheCPU(t *testing.T) {
	if !testenv.Full() {
		t.Skip("it runs a whole trained model on lavapipe; `make test-full` runs it")
	}
	const steps = 32
	isolate(t)
	t.Setenv("CROWN_IMAGE_CACHE", "0")
	model, exact := pulledPath(t, testenv.Model(t, runtime.DefaultModel)), filepath.Join(t.TempDir(), "f32.gguf")
	if log, err := exec.Command(testenv.Tool(t, "llama-quantize"), "--allow-requantize", model, exact, "F32").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, log)
	}
	tokens, onCPU := greedy(t, model, steps)
	truth := replay(t, exact, tokens, steps, "--device", "cpu")
	distance := func(rows [][]float32) (sum float64) {
		for i, row := range rows {
			for j, x := range row {
				sum += float64((x - truth[i][j]) * (x - truth[i][j]))
			}
		}
		return math.Sqrt(sum / float64(steps*len(truth[0])))
	}
	got, want := distance(replay(t, model, tokens, steps, "--device", "vulkan", "-ngl", "all")), distance(onCPU)
	if t.Logf("the RMS distance is %.4f on Vulkan, and %.4f on the CPU", got, want); !(got <= 1.25*want) {
		t.Error("that is more than 1.25 times")
	}
}
