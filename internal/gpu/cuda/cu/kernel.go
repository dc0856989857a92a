package cu

import (
	"fmt"
	"strings"
	"unsafe"
)

// Kernel is an entry of a PTX module, compiled for one device.
type Kernel struct {
	device   *Device // nil once it is closed
	module   module
	function function
}

// NewKernel has the driver compile PTX text. The driver keeps compiled code on disk by itself.
func (d *Device) NewKernel(ptx, entry string) (*Kernel, error) {
	k := &Kernel{device: d}
	err := d.with(func() error {
		if err := k.compile(ptx); err != nil {
			return err
		}
		if err := d.api.ModuleGetFunction(&k.function, k.module, cString(entry)); err != nil {
			_ = d.api.ModuleUnload(k.module)
			return fmt.Errorf("entry %s: %w", entry, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return k, nil
}

func (k *Kernel) compile(ptx string) error {
	var log [1024]byte // the first few errors; the last byte stays 0
	options := [...]jitOption{jitErrorLogBuffer, jitErrorLogBufferSizeBytes}
	// To the driver this is an array of pointers, one of which holds a number.
	values := struct {
		log  unsafe.Pointer
		size uintptr
	}{unsafe.Pointer(&log), uintptr(len(log) - 1)}
	err := k.device.api.ModuleLoadDataEx(&k.module, unsafe.Pointer(cString(ptx)), uint32(len(options)), &options[0], &values.log)
	if said := oneLine(goString(&log[0])); err != nil && said != "" {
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

// Close frees the kernel, once the graphs that use it are closed.
func (k *Kernel) Close() {
	if d := k.device; d != nil {
		d.free(func() error { return d.api.ModuleUnload(k.module) })
		*k = Kernel{}
	}
}
