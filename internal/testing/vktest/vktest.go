// Package vktest runs shaders on lavapipe, Mesa's Vulkan driver for the CPU, always under the validation layer. It also
// makes the driver fail in chosen ways, and finds the Khronos tools and headers.
package vktest

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/vulkan"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

// Lavapipe calls [Setenv] and returns the driver's adapter.
func Lavapipe(t testing.TB, settings ...Setting) vulkan.Adapter {
	t.Helper()
	Setenv(t, settings...)
	adapter, err := lavapipe()
	if errors.Is(err, vulkan.ErrUnavailable) {
		testenv.Missing(t, "%v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	return adapter
}

// lavapipe takes the only adapter that the environment leaves.
func lavapipe() (vulkan.Adapter, error) {
	adapters, err := vulkan.Adapters(validationLayer) // by name, since the loader ignores a missing one in the environment
	if len(adapters) == 0 {
		return vulkan.Adapter{}, fmt.Errorf("lavapipe: %w", cmp.Or(err, vulkan.ErrUnavailable))
	}
	return adapters[0], nil
}

// Job is a shader and some calls of it.
type Job struct {
	Code  []byte
	Calls []Call
}

// Call is the arguments of a dispatch.
type Call struct {
	Buffers    [][]byte
	Params     []uint32
	Workgroups [3]int
}

// NewCall completes a description's arguments for a lane program of it, with copies of the buffers.
func NewCall(t testing.TB, program *ir.Kernel, buffers [][]byte, params []uint32) Call {
	t.Helper()
	size, err := program.Workgroups(params)
	if err != nil {
		t.Fatal(err)
	}
	call := Call{Params: params, Workgroups: size}
	for _, data := range buffers {
		call.Buffers = append(call.Buffers, bytes.Clone(data))
	}
	if each := program.Workspace(); each > 0 {
		call.Buffers = append(call.Buffers, bytes.Repeat([]byte{0xff}, each*size[0]*size[1]*size[2]))
	}
	return call
}

const workerFlag = "-lavapipe-worker"

// Run returns the jobs as lavapipe leaves them, with subgroups of 4, 8 or 16 threads. The driver fixes that size when
// it is loaded, so the work is done in a copy of the test, whose TestMain must call [Main].
func Run(t testing.TB, subgroup int, jobs []Job, settings ...Setting) []Job {
	t.Helper()
	var in bytes.Buffer
	if err := gob.NewEncoder(&in).Encode(jobs); err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	worker := testenv.Command{Input: in.String(), Env: variables(t, append([]Setting{Subgroup(subgroup)}, settings...))}
	var done []Job
	if err := gob.NewDecoder(bytes.NewReader(worker.Output(t, self, workerFlag, fmt.Sprint(subgroup)))).Decode(&done); err != nil {
		t.Fatal(err)
	}
	return done
}

// Main runs the tests, or the jobs if this is the copy that [Run] started.
func Main(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != workerFlag {
		m.Run()
	} else if err := work(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func work(subgroup string) error {
	var jobs []Job
	if err := gob.NewDecoder(os.Stdin).Decode(&jobs); err != nil {
		return err
	}
	adapter, err := lavapipe()
	if err != nil {
		return err
	}
	if fmt.Sprint(adapter.Subgroup) != subgroup {
		return fmt.Errorf("the driver chose subgroups of %d", adapter.Subgroup)
	}
	const batch = 64 // A driver keeps all that it has compiled until it is closed.
	for first := 0; first < len(jobs); first += batch {
		if err := runJobs(adapter, jobs[first:min(first+batch, len(jobs))], first); err != nil {
			return err
		}
	}
	return gob.NewEncoder(os.Stdout).Encode(jobs)
}

func runJobs(adapter vulkan.Adapter, jobs []Job, first int) error {
	driver, err := adapter.Open("")
	if err != nil {
		return err
	}
	defer driver.Close() //nolint:errcheck // It cannot fail.
	for i, job := range jobs {
		kernel := &hal.Kernel{Variant: abi.Variant{Hash: fmt.Sprint(i)}, Code: job.Code}
		for _, call := range job.Calls {
			if err := call.run(driver, kernel); err != nil {
				return fmt.Errorf("job %d: %w", first+i, err)
			}
		}
	}
	return nil
}

// run binds each buffer with a margin after it, since the driver would quietly drop a store beyond the binding.
func (c Call) run(driver hal.Driver, kernel *hal.Kernel) error {
	margin := bytes.Repeat([]byte{0xff}, 1024)
	step := hal.Step{Kernel: kernel, Params: c.Params, Grid: c.Workgroups, Wait: true}
	for _, data := range c.Buffers {
		buffer, err := driver.Alloc(len(data)+len(margin), hal.ToDevice)
		if err != nil {
			return err
		}
		defer buffer.Close()
		size := copy(buffer.Bytes(), slices.Concat(data, margin))
		step.Ranges = append(step.Ranges, hal.Range{Buffer: buffer, Size: size})
	}
	recording, err := driver.Record([]hal.Step{step}, false)
	if err != nil {
		return err
	}
	defer recording.Close()
	if err := recording.Run(); err != nil {
		return err
	}
	for i, r := range step.Ranges {
		copy(c.Buffers[i], r.Bytes())
		if !bytes.HasSuffix(r.Bytes(), margin) {
			return fmt.Errorf("the shader wrote past the end of buffer %d", i)
		}
	}
	return nil
}
