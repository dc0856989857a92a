package cuda

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/sys/dylib"
)

// A kernel is an entry of a PTX module, compiled for one device.
type kernel struct {
	module   module
	function function
}

// compile needs the device's context.
func (d *driver) compile(source *hal.Kernel) (k kernel, err error) {
	d.compiling.Lock()
	defer d.compiling.Unlock()
	if lanes, most := source.Program.Lanes, d.info.Target.Threads; lanes < 1 || lanes > most {
		return k, fmt.Errorf("a block has %d threads, but the device allows 1 to %d", lanes, most)
	}
	if k, ok := d.kernels[source.Hash]; ok {
		return k, nil
	}
	if err := d.loadModule(&k.module, string(source.Code)); err != nil {
		return k, err
	}
	if err := d.api.ModuleGetFunction(&k.function, k.module, dylib.CString(source.Program.Name)); err != nil {
		_ = d.api.ModuleUnload(k.module)
		return k, fmt.Errorf("entry %s: %w", source.Program.Name, err)
	}
	d.kernels[source.Hash] = k
	return k, nil
}

func (d *driver) Release(source *hal.Kernel) {
	d.compiling.Lock()
	defer d.compiling.Unlock()
	if k, ok := d.kernels[source.Hash]; ok {
		d.free(func() error { return d.api.ModuleUnload(k.module) })
		delete(d.kernels, source.Hash)
	}
}

func (d *driver) loadModule(m *module, ptx string) error {
	var log [1024]byte // the first few errors; the last byte stays 0
	options := [...]jitOption{jitErrorLogBuffer, jitErrorLogBufferSizeBytes}
	// To the driver this is an array of pointers, one of which holds a number.
	values := struct {
		log  unsafe.Pointer
		size uintptr
	}{unsafe.Pointer(&log), uintptr(len(log) - 1)}
	err := d.api.ModuleLoadDataEx(m, unsafe.Pointer(dylib.CString(ptx)), uint32(len(options)), &options[0], &values.log)
	if said := oneLine(dylib.GoString(&log[0])); err != nil && said != "" {
		return fmt.Errorf("%w; the compiler says: %s", err, said)
	}
	return err
}

func oneLine(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
	}
	return strings.Join(lines, " | ")
}

// launching points to each parameter: first the ranges' addresses, and then the numbers. The driver copies as many bytes
// as the kernel declares, so on a little-endian host a 32-bit one may lie in 64.
func (k kernel) launching(s hal.Step) *kernelNodeParamsV1 {
	var pointers []unsafe.Pointer
	for _, r := range s.Ranges {
		pointers = append(pointers, unsafe.Pointer(new(address(r))))
	}
	for _, p := range s.Params {
		pointers = append(pointers, unsafe.Pointer(new(uint64(p))))
	}
	pointers = append(pointers, nil) // a kernel that takes more meets nil, not a stray value
	return &kernelNodeParamsV1{
		Func: k.function, GridDimX: uint32(s.Grid[0]), GridDimY: uint32(s.Grid[1]), GridDimZ: uint32(s.Grid[2]),
		BlockDimX: uint32(s.Kernel.Program.Lanes), BlockDimY: 1, BlockDimZ: 1, KernelParams: &pointers[0],
	}
}
