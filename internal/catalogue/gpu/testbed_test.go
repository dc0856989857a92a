package gpu_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/testing/mslsim"
	"github.com/crown/crown/internal/testing/ptxsim"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
)

// A testbed is a device, and what stands in for it.
type testbed struct {
	name     string
	device   gpu.Target
	lavapipe int   // the subgroup size to run SPIR-V at, or 0 if it can only be validated
	newer    bool  // see [vktest.Newer]
	sms      []int // that PTX must assemble for
}

// Lavapipe has working matrices only in subgroups of 8. The newer one is slow to compile for subgroups of 16.
var testbeds = []testbed{
	{name: "baseline", device: gpu.Baseline(), lavapipe: 8},
	{name: "lavapipe4", device: featured(4, ir.Shape{}), lavapipe: 4, newer: true},
	{name: "lavapipe8", device: featured(8, lavapipeShape), lavapipe: 8, newer: true},
	{name: "lavapipe16", device: featured(16, ir.Shape{}), lavapipe: 16},
	{name: "subgroup32", device: featured(32, oblong)},
	{name: "subgroup64", device: featured(64, square)},
	{name: "sm_75", device: gpu.CUDA(75), sms: []int{75}},
	{name: "sm_80", device: gpu.CUDA(80), sms: []int{80, 90}},
	{name: "apple7", device: gpu.Metal(true, 32<<10)},
	{name: "mac2", device: gpu.Metal(false, 32<<10)},
}

func bedNamed(name string) testbed {
	return testbeds[slices.IndexFunc(testbeds, func(bed testbed) bool { return bed.name == name })]
}

// A candidate is a shader and the trials that it must pass.
type candidate struct {
	gpu.Shader
	trials []trial
}

func newCandidate(t *testing.T, e gpu.Entry, device gpu.Target) candidate {
	t.Helper()
	shader, err := e.Emit(device, nil)
	if err != nil {
		t.Fatal(err)
	}
	return candidate{Shader: shader}
}

func (c candidate) job(t *testing.T) vktest.Job {
	t.Helper()
	job := vktest.Job{Code: c.Code}
	for _, trial := range c.trials {
		job.Calls = append(job.Calls, vktest.NewCall(t, c.Program, trial.before, trial.params))
	}
	return job
}

func (c candidate) compare(job vktest.Job) error {
	for n, call := range job.Calls {
		trial := verify.Trial{Params: c.trials[n].params, Before: c.trials[n].before, After: c.trials[n].after}
		if c.Kernel != nil && c.Kernel.Stages != nil {
			trial.Kernel, _ = c.Kernel.IR() // which the shader was made from
			trial.Fused = true
		}
		if err := trial.Near(c.Program, call.Buffers); err != nil {
			return fmt.Errorf("trial %d: %w", n, err)
		}
	}
	return nil
}

// run makes each trial's call in turn.
func (c candidate) run(t *testing.T, call func(vktest.Call) error) error {
	t.Helper()
	job := c.job(t)
	for n := range job.Calls {
		if err := call(job.Calls[n]); err != nil {
			return fmt.Errorf("trial %d: %w", n, err)
		}
	}
	return c.compare(job)
}

// execute runs the emitted PTX or MSL text.
func (c candidate) execute(t *testing.T, language gpu.Language) error {
	t.Helper()
	return c.run(t, func(call vktest.Call) error {
		for i, data := range call.Buffers { // to whole words
			call.Buffers[i] = append(data, irtest.Poison(4)[:-len(data)&3]...)
		}
		if language == gpu.PTX {
			return ptxsim.Run(string(c.Code), call.Workgroups, c.Program.Lanes, call.Buffers, call.Params)
		}
		kernel, err := mslsim.Compile(t, string(c.Code))
		if err != nil {
			return err
		}
		arguments := call.Buffers
		if params, _ := binary.Append(nil, binary.LittleEndian, call.Params); len(params) > 0 {
			arguments = append(slices.Clip(arguments), params)
		}
		return kernel.Run(call.Workgroups, c.Program.Lanes, arguments)
	})
}

func (bed testbed) check(t *testing.T, all []candidate) {
	t.Helper()
	if bed.device.Language == gpu.SPIRV {
		bed.checkSPIRV(t, all)
		return
	}
	for _, c := range all {
		for _, sm := range bed.sms {
			ptxas := exec.CommandContext(t.Context(), testenv.Tool(t, "ptxas"), fmt.Sprint("-arch=sm_", sm),
				"--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error", "-o", os.DevNull, "-")
			ptxas.Stdin = bytes.NewReader(c.Code)
			if log, err := ptxas.CombinedOutput(); err != nil {
				t.Errorf("%s for sm_%d: %v: %s", c.Name(), sm, err, log)
			}
		}
		if err := c.execute(t, bed.device.Language); err != nil {
			t.Errorf("%s: %v", c.Name(), err)
		}
	}
}

// checkSPIRV interprets the programs even where lavapipe runs them, as that gives right answers with barriers missing.
func (bed testbed) checkSPIRV(t *testing.T, all []candidate) {
	t.Helper()
	var jobs []vktest.Job
	for _, c := range all {
		if err := c.run(t, func(call vktest.Call) error { return c.Program.RunThreads(call.Buffers, call.Params) }); err != nil {
			t.Fatalf("%s, interpreted: %v", c.Name(), err)
		}
		jobs = append(jobs, c.job(t))
	}
	for _, c := range all {
		if err := vktest.Validate(t, c.Code); err != nil {
			t.Fatalf("%s: %v", c.Name(), err)
		}
	}
	if bed.lavapipe == 0 {
		return
	}
	var settings []vktest.Setting
	if bed.newer {
		settings = append(settings, vktest.Newer)
	}
	for i, job := range vktest.Run(t, bed.lavapipe, jobs, settings...) {
		if err := all[i].compare(job); err != nil {
			t.Errorf("%s, on lavapipe: %v", all[i].Name(), err)
		}
	}
}
