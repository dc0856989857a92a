// Package vktest runs shaders on lavapipe, Mesa's Vulkan driver for the CPU, always under the validation layer. It also
// makes the driver fail in chosen ways, and finds the Khronos tools and headers.
package vktest

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/vulkan/vk"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

// Lavapipe calls [Setenv] and returns the driver's adapter.
func Lavapipe(t testing.TB, settings ...Setting) vk.Adapter {
	t.Helper()
	Setenv(t, settings...)
	instance, adapter, err := lavapipe()
	if errors.Is(err, vk.ErrUnavailable) {
		testenv.Missing(t, "%v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(instance.Close)
	return adapter
}

func lavapipe() (*vk.Instance, vk.Adapter, error) {
	instance, err := vk.Open(validationLayer) // by name, since the loader ignores a missing one in the environment
	if err != nil {
		return nil, vk.Adapter{}, err
	}
	adapters, err := instance.Adapters()
	i := slices.IndexFunc(adapters, func(a vk.Adapter) bool { return strings.HasPrefix(a.Name, "llvmpipe") })
	if i < 0 {
		instance.Close()
		return nil, vk.Adapter{}, fmt.Errorf("lavapipe: %w", errors.Join(vk.ErrUnavailable, err))
	}
	return instance, adapters[i], nil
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
	var in, log bytes.Buffer
	if err := gob.NewEncoder(&in).Encode(jobs); err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	worker := exec.CommandContext(t.Context(), self, workerFlag, fmt.Sprint(subgroup))
	worker.Env = Env(t, append([]Setting{Subgroup(subgroup)}, settings...)...)
	worker.Stdin, worker.Stderr = &in, &log
	out, err := worker.Output()
	var done []Job
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(out)).Decode(&done)
	}
	if err != nil {
		t.Fatalf("lavapipe with subgroups of %d: %v\n%s", subgroup, err, &log)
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
	instance, adapter, err := lavapipe()
	if err != nil {
		return err
	}
	defer instance.Close()
	if fmt.Sprint(adapter.Subgroup) != subgroup {
		return fmt.Errorf("the driver chose subgroups of %d", adapter.Subgroup)
	}
	device, err := adapter.Open()
	if err != nil {
		return err
	}
	defer device.Close()
	for i, job := range jobs {
		if err := job.run(device); err != nil {
			return fmt.Errorf("job %d: %w", i, err)
		}
	}
	return gob.NewEncoder(os.Stdout).Encode(jobs)
}

func (j Job) run(device *vk.Device) error {
	pipeline, err := device.NewPipeline(j.Code, len(j.Calls[0].Buffers), len(j.Calls[0].Params))
	if err != nil {
		return err
	}
	defer pipeline.Close()
	for _, call := range j.Calls {
		if err := call.run(device, pipeline); err != nil {
			return err
		}
	}
	return nil
}

// run binds each buffer with a margin after it, since the driver would quietly drop a store beyond the binding.
func (c Call) run(device *vk.Device, pipeline *vk.Pipeline) error {
	margin := bytes.Repeat([]byte{0xff}, 1024)
	dispatch := vk.Dispatch{Pipeline: pipeline, Params: c.Params, Workgroups: c.Workgroups}
	for _, data := range c.Buffers {
		buffer, err := device.NewBuffer(len(data) + len(margin))
		if err != nil {
			return err
		}
		defer buffer.Close()
		copy(buffer.Bytes[copy(buffer.Bytes, data):], margin)
		dispatch.Buffers = append(dispatch.Buffers, buffer.All())
	}
	commands, err := device.Record(dispatch)
	if err != nil {
		return err
	}
	defer commands.Close()
	if err := commands.Run(); err != nil {
		return err
	}
	for i, r := range dispatch.Buffers {
		if !bytes.Equal(r.Buffer.Bytes[copy(c.Buffers[i], r.Buffer.Bytes):], margin) {
			return fmt.Errorf("the shader wrote past the end of buffer %d", i)
		}
	}
	return nil
}
