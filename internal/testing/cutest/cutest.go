// Package cutest is a stand-in for NVIDIA's driver, on Linux. The real binding finds it as libcuda.so.1, and its kernels
// run on [ptxsim].
//
// It takes every liberty that the API allows a driver, and fails the test for whatever a real one might let pass:
//
//   - A call needs cuInit, and a context on its own thread. Handles must be live and of that context.
//   - Each GPU has its own context and memory, pinned memory included, and is lost by itself.
//   - The host cannot follow a device's pointer, fresh memory is poisoned, and copies stay within one allocation.
//   - Nothing runs until a synchronise, and then each node runs ahead of all earlier ones that it does not depend on.
//   - All that is made must be freed, and not while work that uses it is waiting.
//
// Its clock is made up: a step takes a microsecond, and a nanosecond more for each thread or byte.
package cutest

import (
	"fmt"
	"strings"
	"testing"
)

// Install makes the stand-in this process's libcuda until the test ends. After that it finds no GPU, and hides any real
// one. The test must not be parallel, and must close whatever it opens.
//
// Unless settings say otherwise there is one GPU, of compute capability 8.0 and with 4 GiB, under a driver for CUDA 13.0.
func Install(t testing.TB, settings ...Setting) *Driver {
	t.Helper()
	lock.Lock()
	defer lock.Unlock()
	load(t)
	if installed != nil {
		t.Fatal("cutest: another test's stand-in is still installed")
	}
	d := &Driver{t: t, version: 13000, calls: map[string]int{}, objects: map[uint64]object{}, faults: map[nthCall]status{}}
	Another(80, 4<<30)(d)
	for _, set := range settings {
		set(d)
	}
	installed = d
	t.Cleanup(func() {
		lock.Lock()
		defer lock.Unlock()
		installed = nil
		d.finish()
	})
	return d
}

// Calls is how often a function has been called. Its name needs no version, so "cuMemAlloc" will do.
func (d *Driver) Calls(function string) int {
	lock.Lock()
	defer lock.Unlock()
	return d.calls[d.known(function)]
}

// Held is how many bytes are allocated on the GPU of an ordinal.
func (d *Driver) Held(ordinal int) int {
	lock.Lock()
	defer lock.Unlock()
	return d.gpus[ordinal].held
}

// Launches is how many graphs have been launched.
func (d *Driver) Launches() int { return d.Calls("cuGraphLaunch") }

// Instantiations is how many graphs have been made ready to launch.
func (d *Driver) Instantiations() int { return d.Calls("cuGraphInstantiateWithFlags") }

func (d *Driver) known(function string) string {
	if function = unversioned(function); handlers[function] == nil {
		d.t.Fatalf("cutest: there is no function %s", function)
	}
	return function
}

func unversioned(function string) string { return strings.TrimSuffix(function, "_v2") }

// A Setting changes the box, or plants a fault. One that describes a GPU is of the latest so far.
type Setting func(*Driver)

func (d *Driver) latest() *gpu { return d.gpus[len(d.gpus)-1] }

// Another adds a GPU.
func Another(sm, memory int) Setting {
	return func(d *Driver) {
		d.gpus = append(d.gpus, &gpu{name: fmt.Sprint("Stand-in GPU ", len(d.gpus)), sm: sm, memory: memory, room: memory, attributes: map[uint64]int{}})
	}
}

// Named sets the GPU's name, which by default has its ordinal.
func Named(name string) Setting { return func(d *Driver) { d.latest().name = name } }

// Capability sets the compute capability, as 10 × major + minor.
func Capability(sm int) Setting { return func(d *Driver) { d.latest().sm = sm } }

// Memory gives the GPU so many bytes. Allocations fail once they would hold more together.
func Memory(bytes int) Setting {
	return func(d *Driver) { d.latest().memory, d.latest().room = bytes, bytes }
}

// Room is [Memory] with no change to the size that the GPU reports, as if other programs held the rest.
func Room(bytes int) Setting { return func(d *Driver) { d.latest().room = bytes } }

// Spills is a [Setting] under which an allocation beyond the GPU's room succeeds, as on Windows.
func Spills(d *Driver) { d.latest().spills = true }

// FailNext is [Fail] for a function's next n calls.
func (d *Driver) FailNext(function string, n int, code string) {
	made := d.Calls(function)
	lock.Lock()
	defer lock.Unlock()
	for i := range n {
		Fail(function, made+1+i, code)(d)
	}
}

// Attribute sets one of the GPU's attributes, named as in cuda.h after CU_DEVICE_ATTRIBUTE_.
func Attribute(name string, value int) Setting {
	return func(d *Driver) { d.latest().attributes[constant("CU_DEVICE_ATTRIBUTE_"+name)] = value }
}

// Version sets the newest CUDA that the driver supports, as 1000 × major + 10 × minor. It refuses later PTX.
func Version(version int) Setting { return func(d *Driver) { d.version = version } }

// NoDevice is a [Setting] under which the driver finds no GPU.
func NoDevice(d *Driver) { d.gpus = nil }

// Fail has the nth call of a function, counted from 1, return an error, named as in cuda.h after CUDA_ERROR_.
func Fail(function string, n int, code string) Setting {
	return func(d *Driver) {
		if _, ok := constants["CUDA_ERROR_"+code]; !ok {
			d.t.Fatalf("cutest: cuda.h has no CUDA_ERROR_%s", code)
		}
		d.faults[nthCall{d.known(function), n}] = status(code)
	}
}

type nthCall struct {
	function string
	n        int
}

// LostFrom loses the GPU in its nth launch of a graph, counted from 1. As on a real one, the launch itself succeeds,
// and the synchronise and all later calls in its context fail.
func LostFrom(n int) Setting { return func(d *Driver) { d.latest().lostFrom = n } }

// Lose loses the GPU of an ordinal in its next launch.
func (d *Driver) Lose(ordinal int) {
	lock.Lock()
	defer lock.Unlock()
	d.gpus[ordinal].lostFrom = d.gpus[ordinal].launches + 1
}

// RejectPTX has the compiler refuse every module that contains the text, with a log of several lines.
func RejectPTX(text string) Setting { return func(d *Driver) { d.rejected = append(d.rejected, text) } }

// Drop skips every kernel whose name contains the text, and reports no error.
func Drop(text string) Setting { return func(d *Driver) { d.dropped = append(d.dropped, text) } }
