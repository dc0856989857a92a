package cu

import (
	"errors"
	"fmt"
	"unsafe"
)

// Step is one launch of a kernel. Without a kernel it zeroes its one range, or copies its first to its second.
type Step struct {
	Kernel  *Kernel
	Ranges  []Range  // their addresses are the kernel's first parameters
	Params  []uint32 // and these are the rest
	Grid    [3]int
	Threads int // of a block, along x

	// Overlap lets it run beside the steps since the last one without it. Otherwise it waits for all earlier steps.
	Overlap bool
}

func (s Step) check(d *Device) error {
	for i, r := range s.Ranges {
		if err := r.check(d); err != nil {
			return fmt.Errorf("buffer %d: %w", i, err)
		}
	}
	if n := len(s.Ranges); s.Kernel == nil && (n == 1 || n == 2) && s.Grid == [3]int{} {
		switch from, to := s.Ranges[0], s.Ranges[n-1]; {
		case from.Size != to.Size:
			return fmt.Errorf("it copies %d bytes into %d", from.Size, to.Size)
		case n == 2 && from.Buffer == to.Buffer && max(from.Offset, to.Offset)-min(from.Offset, to.Offset) < to.Size:
			return fmt.Errorf("the %d bytes at %d overlap their copy at %d", from.Size, from.Offset, to.Offset)
		}
		return nil
	}
	if s.Kernel == nil || s.Kernel.device != d {
		return errors.New("its kernel is not an open one of this device")
	}
	for i, n := range s.Grid {
		if most := d.Adapter.Grid[i]; n < 1 || n > most {
			return fmt.Errorf("it has %d blocks along %c, but the device allows 1 to %d", n, "xyz"[i], most)
		}
	}
	if most := 1024; s.Threads < 1 || s.Threads > most {
		return fmt.Errorf("a block has %d threads, but the device allows 1 to %d", s.Threads, most)
	}
	return nil
}

// launch points to each parameter. The driver copies as many bytes as the kernel declares, so on a little-endian
// host a 32-bit one may lie in 64.
func (s Step) launch() *kernelNodeParamsV1 {
	values := make([]uint64, 0, len(s.Ranges)+len(s.Params))
	for _, r := range s.Ranges {
		values = append(values, uint64(r.address()))
	}
	for _, p := range s.Params {
		values = append(values, uint64(p))
	}
	pointers := make([]unsafe.Pointer, len(values)+1) // a kernel that takes more meets nil, not a stray value
	for i := range values {
		pointers[i] = unsafe.Pointer(&values[i])
	}
	return &kernelNodeParamsV1{
		Func: s.Kernel.function, GridDimX: uint32(s.Grid[0]), GridDimY: uint32(s.Grid[1]), GridDimZ: uint32(s.Grid[2]),
		BlockDimX: uint32(s.Threads), BlockDimY: 1, BlockDimZ: 1, KernelParams: &pointers[0],
	}
}

// zeroing and copying are of one row, which needs no pitch.
func (s Step) zeroing() *memsetNodeParamsV1 {
	r, element := s.Ranges[0], 4
	if (r.Offset|r.Size)%element != 0 {
		element = 1
	}
	return &memsetNodeParamsV1{Dst: r.address(), ElementSize: uint32(element), Width: size(r.Size / element), Height: 1}
}

func (s Step) copying() *memcpy3DV2 {
	c := &memcpy3DV2{WidthInBytes: size(s.Ranges[0].Size), Height: 1, Depth: 1}
	c.SrcMemoryType, c.SrcHost, c.SrcDevice = s.Ranges[0].operand()
	c.DstMemoryType, c.DstHost, c.DstDevice = s.Ranges[1].operand()
	return c
}
