package main

import (
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
)

// A standIn installs a vendor's driver in this process.
type standIn struct {
	device  string
	install func(t *testing.T)
}

func cuda(with ...cutest.Setting) standIn {
	return standIn{"cuda", func(t *testing.T) { cutest.Install(t, with...) }}
}

func metal(with ...mtltest.Setting) standIn {
	return standIn{"metal", func(t *testing.T) { mtltest.Install(t, with...) }}
}

func (s standIn) run(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(s.device+"/"+name, func(t *testing.T) {
		isolate(t)
		s.install(t)
		test(t)
	})
}

func logitsOn(device string, more ...string) []string {
	return append([]string{"logits", "-m", tiny, "-c", "32", "--tokens", "1,2", "-ub", "1", "-o", "-", "--device", device}, more...)
}

func wantNear(t *testing.T, got, want string) {
	t.Helper()
	g, w := make([]float32, len(want)/4), make([]float32, len(want)/4)
	_, err := binary.Decode([]byte(got), binary.LittleEndian, g)
	must(t, err)
	_, err = binary.Decode([]byte(want), binary.LittleEndian, w)
	must(t, err)
	var wrong, total float32
	for i := range w {
		wrong, total = wrong+(g[i]-w[i])*(g[i]-w[i]), total+w[i]*w[i]
	}
	if !(wrong < 5e-4*total) {
		t.Errorf("the normalized squared error is %g", wrong/total)
	}
}

// tuneEnough tunes for no longer than it takes to satisfy `--tune require`. A GPU's whole search would take minutes.
func tuneEnough(t *testing.T, withModel func(args ...string) outcome) {
	t.Helper()
	for budget := 2 * time.Second; withModel("run", "-n", "0", "--tune", "require").status != 0; budget *= 2 {
		if o := withModel("tune", "--budget", budget.String()); o.status != 0 || budget > 5*time.Minute {
			t.Fatalf("with a budget of %v: %+v", budget, o)
		}
	}
}

func TestEveryCommandWorksOnCUDAAndMetal(t *testing.T) {
	for _, s := range []standIn{cuda(), metal()} {
		s.run(t, "commands", func(t *testing.T) {
			want := crown(t, logitsOn("cpu")...).stdout
			for layers, flags := range map[string][]string{"2 of 2 layers": logitsOn("auto", "-ngl", "all"), "1 of 2 layers": logitsOn(s.device, "-ngl", "1")} {
				o := crown(t, flags...)
				wantText(t, o.stderr, layers)
				wantNear(t, o.stdout, want)
			}
			wantText(t, crown(t, "doctor").stdout, s.device+"0: ", "\n  used\n")
			wantText(t, crown(t, "kernels", "check", "--device", s.device, "--match", "rmsnorm").stdout,
				"crown ", "cpu: ", s.device+": ", "driver ", "3 of 3 variants match the interpreter")

			model := []string{"-m", tiny, "--device", s.device, "-ub", "1", "-c", "32"}
			tuneEnough(t, func(args ...string) outcome { return callWith(t.Context(), nil, append(args, model...)...) })
			wantText(t, crown(t, append([]string{"bench", "-p", "0", "-n", "2", "-r", "1", "--profile", "--tune", "require"}, model...)...).stdout, "MatMul Q4_0")
		})
	}
}

func TestAVendorsGPUThatCannotServe(t *testing.T) {
	for _, c := range []struct {
		standIn
		reason string
		quiet  bool // "auto" has no reason to mention it
	}{
		{cuda(cutest.NoDevice), "there is no device", true},
		{cuda(cutest.Capability(61)), "cannot use", false},
		{cuda(cutest.Memory(1 << 18)), "too little memory", false},
		{cuda(cutest.Room(1 << 18)), "too little memory", false},
		{cuda(cutest.Room(1<<18), cutest.Spills), "and it has 0; use fewer layers", false},
		{cuda(cutest.LostFrom(1)), "cuStreamSynchronize", false},
		{cuda(cutest.Fail("cuGraphLaunch", 1, "LAUNCH_OUT_OF_RESOURCES")), "LAUNCH_OUT_OF_RESOURCES", false},
		{cuda(cutest.RejectPTX("rmsnorm")), "variant rmsnormquantize_", false},
		{cuda(cutest.Drop("rmsnorm")), "the driver computes rmsnormquantize_", false},
		{metal(mtltest.NoDevice()), "use cpu", true},
		{metal(mtltest.FailAllocations(1)), "too little memory", false},
		{metal(mtltest.FailCompile("rmsnorm")), "variant rmsnormquantize_", false},
		{metal(mtltest.SkipKernel("rmsnorm")), "the driver computes rmsnormquantize_", false},
	} {
		c.run(t, c.reason, func(t *testing.T) { wantFailure(t, 1, c.reason, logitsOn(c.device)...) })
		c.run(t, c.reason+" under auto", func(t *testing.T) {
			flags := map[string][]string{"metal": {"-ngl", "all"}}[c.device] // or its unified memory would have it timed
			auto := crown(t, logitsOn("auto", flags...)...)
			if auto.stdout != crown(t, logitsOn("cpu")...).stdout || strings.Contains(auto.stderr, c.reason) == c.quiet {
				t.Errorf("got %q, want the CPU's logits", auto.stderr)
			}
		})
	}
}

// Vulkan's layers must be loaded first in their process, so the test starts a copy of itself.
func TestAutoGoesOnToVulkanWhenCUDAFails(t *testing.T) {
	if os.Getenv("VK_TEST_CHILD") == "" {
		cutest.Install(t) // which skips the test where the child would
		self, err := os.Executable()
		must(t, err)
		child := exec.CommandContext(t.Context(), self, "-test.run=^"+t.Name()+"$", "-test.v")
		child.Env = append(vktest.Env(t, vktest.Discrete), "VK_TEST_CHILD=1")
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()+"/cuda/a_check") {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	for name, fault := range map[string]cutest.Setting{"to start": cutest.Fail("cuStreamCreate", 1, "UNKNOWN"), "a check": cutest.Drop("rmsnorm")} {
		cuda(fault).run(t, name, func(t *testing.T) {
			o := crown(t, logitsOn("auto")...)
			wantText(t, o.stderr, "llvmpipe", "2 of 2 layers")
			wantNear(t, o.stdout, crown(t, logitsOn("cpu")...).stdout)
		})
	}
}

func TestTheCheckReportsAWrongVariant(t *testing.T) {
	cuda(cutest.Drop("rmsnorm")).run(t, "check", func(t *testing.T) {
		o := callWith(t.Context(), nil, "kernels", "check", "--device", "cuda", "--match", "norm_gpu")
		if wantText(t, o.stdout, "FAIL the driver computes rmsnorm_gpu wrongly", "1 of 2 variants match"); o.status != 1 {
			t.Errorf("the status is %d", o.status)
		}
	})
}

func TestADecodeStepIsOneLaunchOfOneGraph(t *testing.T) {
	isolate(t)
	driver := cutest.Install(t)
	count := func(tokens string) (graphs, launches int) {
		graphs, launches = driver.Instantiations(), driver.Launches()
		crown(t, logitsOn("cuda", "--tokens", tokens)...)
		return driver.Instantiations() - graphs, driver.Launches() - launches
	}
	graphs, launches := count("1")
	if moreGraphs, moreLaunches := count("1,2,3,4"); moreGraphs != graphs || moreLaunches != launches+3 {
		t.Errorf("three more steps made %d graphs and %d launches", moreGraphs-graphs, moreLaunches-launches)
	}
}

func TestMetalMapsTheWeights(t *testing.T) {
	home := isolate(t)
	model, images := tiny, 0
	if testenv.Full() { // large enough for its prepared weights to be kept
		model, images = "random:smollm2-135m:Q4_0", 1
	}
	model = pulledPath(t, model)
	file, err := os.Stat(model)
	must(t, err)
	device := mtltest.Install(t)
	args := []string{"logits", "-m", model, "-c", "32", "--tokens", "1", "-ub", "1", "-o", "-", "--device", "metal"}
	first := crown(t, args...).stdout
	if c := device.Counts(); c.Mapped < int(file.Size())/2 || c.Blitted > int(file.Size())/10 {
		t.Errorf("of %d bytes, %d were mapped and %d copied", file.Size(), c.Mapped, c.Blitted)
	}
	if found, _ := filepath.Glob(filepath.Join(home, "images", "*.image")); len(found) != images || crown(t, args...).stdout != first {
		t.Errorf("a second load, from %v, gives other logits", found)
	}
}

func TestAGPUMapsNoDamagedWeights(t *testing.T) {
	home := isolate(t)
	model := pulledPath(t, "random:smollm2-135m:Q4_0")
	mtltest.Install(t)
	load := func() string {
		return crown(t, "run", "-m", model, "-c", "32", "-ub", "1", "-p", "a", "-n", "0", "--device", "metal").stderr
	}
	load()
	found, _ := filepath.Glob(filepath.Join(home, "images", "*.image"))
	sound := readFile(t, found[0])
	must(t, os.Chmod(found[0], 0o666))
	must(t, os.WriteFile(found[0], []byte(sound[:1<<20]+strings.Repeat("x", 4096)+sound[1<<20+4096:]), 0o666))
	if wantText(t, load(), "fails its checksum"); readFile(t, found[0]) != sound {
		t.Error("the prepared weights were not rebuilt")
	}
}

func TestPTXAndMSLDumpOnAnyBox(t *testing.T) {
	for target, file := range map[string][2]string{"ptx": {".ptx", ".entry rmsnorm_gpu("}, "msl": {".metal", "kernel void rmsnorm_gpu("}} {
		dir := t.TempDir()
		crown(t, "kernels", "dump", "--target", target, "--match", "rmsnorm", "-o", dir)
		wantText(t, readFile(t, filepath.Join(dir, "rmsnorm_gpu"+file[0])), file[1])
	}
}

func TestAFaultyMatrixUnitIsLeftOut(t *testing.T) {
	for _, s := range []standIn{cuda(cutest.Drop("_gpu_bytes")), metal(mtltest.FailCompile("attendprompt"))} {
		s.run(t, "fault", func(t *testing.T) {
			prompt := []string{"-ub", "20", "--tokens", "1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20"}
			o := crown(t, logitsOn(s.device, prompt...)...)
			wantText(t, o.stderr, "; going on without the matrix unit", "2 of 2 layers")
			wantNear(t, o.stdout, crown(t, logitsOn("cpu", prompt...)...).stdout)
		})
	}
}
