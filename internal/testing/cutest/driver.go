package cutest

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	lock      sync.Mutex // over everything, for the whole of a call
	installed *Driver
)

// Driver is the state of one test's stand-in.
type Driver struct {
	t testing.TB

	version           int
	gpus              []*gpu
	faults            map[nthCall]status
	rejected, dropped []string

	started bool
	calls   map[string]int
	pushed  int // contexts, over all threads
	objects map[uint64]object
	clock   time.Duration
}

// A status is an error's name after CUDA_ERROR_. Success is the empty one.
type status string

// A refusal is what a handler panics with to fail its call. If it has a reason, the caller is at fault.
type refusal struct {
	code   status
	reason string
}

func fail(code status) { panic(refusal{code: code}) }

func require(ok bool, code status, format string, args ...any) {
	if !ok {
		panic(refusal{code, fmt.Sprintf(format, args...)})
	}
}

// A call is a request while it is served.
type call struct {
	*Driver
	*request
	gpu *gpu // whose context is current
}

// A handler returns the call's result, if it has one. The C file says what its arguments are.
type handler func(c call, args []uint64) uint64

var handlers = map[string]handler{
	"cuInit": call.start, "cuDriverGetVersion": call.driverVersion,
	"cuDeviceGetCount": call.deviceCount, "cuDeviceGet": call.deviceAt, "cuDeviceGetName": call.deviceName,
	"cuDeviceTotalMem": call.totalMemory, "cuDeviceGetAttribute": call.attribute,
	"cuDevicePrimaryCtxRetain": call.retain, "cuDevicePrimaryCtxRelease": call.release,
	"cuCtxPushCurrent": call.push, "cuCtxPopCurrent": call.pop,
	"cuStreamCreate": call.newStream, "cuStreamSynchronize": call.synchronize, "cuStreamDestroy": destroy[*stream],
	"cuMemGetInfo": call.memoryInfo, "cuMemAlloc": call.allocate, "cuMemFree": call.free,
	"cuMemHostAlloc": call.allocateHost, "cuMemHostGetDevicePointer": call.mapHost, "cuMemFreeHost": call.freeHost,
	"cuModuleLoadDataEx": call.newModule, "cuModuleGetFunction": call.function, "cuModuleUnload": destroy[*module],
	"cuEventCreate": call.newEvent, "cuEventElapsedTime": call.elapsed, "cuEventDestroy": destroy[*event],
	"cuGraphCreate": call.newGraph, "cuGraphDestroy": destroy[*graph],
	"cuGraphAddKernelNode": adds(call.kernelNode), "cuGraphAddMemcpyNode": adds(call.copyNode),
	"cuGraphAddMemsetNode": adds(call.setNode), "cuGraphAddEventRecordNode": adds(call.eventNode),
	"cuGraphAddEmptyNode":         adds(call.emptyNode),
	"cuGraphInstantiateWithFlags": call.instantiate, "cuGraphLaunch": call.launch, "cuGraphExecDestroy": destroy[*instance],
}

// serve answers every call of the library, and returns its CUresult.
func serve(r *request) uintptr {
	lock.Lock()
	defer lock.Unlock()
	code := status("NO_DEVICE")
	if function := unversioned(goString(r.name)); strings.HasPrefix(function, "cuGetError") {
		code = explain(function, r)
	} else if installed != nil {
		code = installed.serve(function, r)
	}
	if code == "" {
		return 0
	}
	return uintptr(constant("CUDA_ERROR_" + string(code)))
}

// explain makes up an error's meaning from its name.
func explain(function string, r *request) status {
	for name, value := range constants {
		if code, ok := strings.CutPrefix(name, "CUDA_ERROR_"); ok && value == r.args[0] {
			if function == "cuGetErrorString" {
				name = strings.ToLower(strings.ReplaceAll(code, "_", " "))
			}
			r.result = cString(name)
			return ""
		}
	}
	return "INVALID_VALUE"
}

func (d *Driver) serve(function string, r *request) (code status) {
	defer func() { // a panic must not unwind through C
		switch p := recover().(type) {
		case nil:
		case refusal:
			if code = p.code; p.reason != "" {
				d.t.Errorf("cutest: %s: %s", function, p.reason)
			}
		default:
			code = "UNKNOWN"
			d.t.Errorf("cutest: %s: panic: %v", function, p)
		}
	}()
	d.calls[function]++
	c := call{Driver: d, request: r}
	first := function == "cuInit" || function == "cuDriverGetVersion"
	require(first || d.started, "NOT_INITIALIZED", "cuInit has not succeeded")
	if !first && !strings.HasPrefix(function, "cuDevice") && !strings.HasPrefix(function, "cuCtx") {
		if c.gpu = d.owner(r.context); c.gpu.lost != "" {
			return c.gpu.lost
		}
	}
	if code := d.faults[nthCall{function, d.calls[function]}]; code != "" {
		c.abandon(function)
		return code
	}
	r.result = handlers[function](c, r.args[:])
	return ""
}

// abandon spares the caller the blame for what a planted fault leaves undone.
func (c call) abandon(function string) {
	switch {
	case function == "cuStreamSynchronize":
		find[*stream](c, c.args[0]).waiting = nil
	case function == "cuCtxPopCurrent", strings.HasSuffix(function, "Release"), strings.HasSuffix(function, "Destroy"),
		strings.HasSuffix(function, "Unload"), strings.HasPrefix(function, "cuMemFree"):
		handlers[function](c, c.args[:])
	}
}

func (d *Driver) finish() {
	for i, g := range d.gpus {
		if g.retained > 0 {
			d.t.Errorf("cutest: the context of GPU %d was never released", i)
		}
	}
	if d.pushed != 0 {
		d.t.Errorf("cutest: %d contexts were left on their threads", d.pushed)
	}
}

// An object is what a handle stands for.
type object struct {
	gpu   *gpu
	value any
}

// handles never repeats, so that one test's handle means nothing in the next.
var handles uint64 = 0xc0de << 48

func newHandle() uint64 {
	handles += 16
	return handles
}

func (c call) add(value any) uint64 {
	handle := newHandle()
	c.objects[handle] = object{c.gpu, value}
	return handle
}

func kind(value any) string { return strings.TrimPrefix(fmt.Sprintf("%T", value), "*cutest.") }

func find[T any](c call, handle uint64) T {
	value, ok := c.objects[handle].value.(T)
	require(ok && c.objects[handle].gpu == c.gpu, "INVALID_HANDLE", "%#x is not a live %s of the current context", handle, kind(value))
	return value
}

func destroy[T any](c call, args []uint64) uint64 {
	if s, ok := any(find[T](c, args[0])).(*stream); ok {
		require(len(s.waiting) == 0, "INVALID_VALUE", "its work was never waited for")
	}
	delete(c.objects, args[0])
	return 0
}
