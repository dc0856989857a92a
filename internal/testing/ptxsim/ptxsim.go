// Package ptxsim runs PTX text on the CPU, for tests, and reports what a GPU would let pass in silence:
//
//   - an access that is misaligned, or outside its own allocation or shared variable;
//   - a read of a register that the thread has not written, or of shared memory that the block has not;
//   - two threads that touch a byte, one of them writing, with no barrier between, even if they share a warp;
//   - a touch of what cp.async copies to, or a change in what it copies from, before its thread has waited for it;
//   - ld.global.nc of a byte that the launch writes;
//   - a barrier or a .sync instruction that some threads miss, and a branch that splits a warp;
//   - an integer division by zero, a loop that does not end, and a launch or an instruction that the module rules out.
//
// It is written from NVIDIA's specification and not from the emitter that it judges. Section numbers in comments are
// those of PTX ISA 9.1. Floats are IEEE's, bit for bit, but for two things: a NaN has the host's bits, and mma, whose
// rounding is unspecified, rounds once.
//
// Blocks run one after another. In a block, each warp in turn runs to the next barrier, 32 lanes to an instruction.
package ptxsim

import (
	"fmt"
	"slices"
)

// A Kernel is a parsed PTX module, which has one .entry. It may be launched from several goroutines at once.
type Kernel struct {
	Version    int // from .version: 65 for 6.5
	Target     int // from .target: 75 for sm_75
	Name       string
	ParamSizes []int // in bytes, 4 or 8 each
	Shared     int   // bytes of shared memory that it declares

	required  int // .reqntid, or 0
	budget    int // a block that runs more warp instructions than this is taken to loop for ever
	variables []variable
	code      []instruction
	values    []value      // a warp's register file has a place for each
	stored    uint64       // a bit for each parameter that some store's address comes from
	granule   [spaces]uint // the logarithm of the narrowest store's size
}

// A variable is an array in shared memory.
type variable struct {
	name    string
	address uint32
	size    int
}

// Memory is a device's global memory.
type Memory interface {
	// Find returns the whole allocation that holds the address, and the address of its first byte.
	Find(address uint64) (data []byte, start uint64, ok bool)
}

// Run launches the module's kernel on buffers, which it changes in place. Each buffer is an allocation of its own.
// Their addresses are the leading parameters, and the 32-bit params follow.
func Run(text string, grid [3]int, threads int, buffers [][]byte, params []uint32) error {
	k, err := Parse(text)
	if err != nil {
		return err
	}
	var values []uint64
	var sizes []int
	for i := range buffers {
		values, sizes = append(values, bufferAddress(i)), append(sizes, 8)
	}
	for _, p := range params {
		values, sizes = append(values, uint64(p)), append(sizes, 4)
	}
	if !slices.Equal(sizes, k.ParamSizes) {
		return fmt.Errorf("%s takes parameters of %v bytes, but got %d buffers and %d numbers",
			k.Name, k.ParamSizes, len(buffers), len(params))
	}
	return k.Launch(grid, threads, values, separate(buffers))
}

// separate is the memory of Run.
type separate [][]byte

// bufferAddress is aligned to 256 bytes and no more. It lies just under a multiple of 2^32, so a lost carry shows.
func bufferAddress(i int) uint64 { return uint64(i+1)<<40 | (1<<32 - 256) }

func (s separate) Find(address uint64) ([]byte, uint64, bool) {
	i := int(address>>40) - 1
	if i < 0 || i >= len(s) || address-bufferAddress(i) >= uint64(len(s[i])) {
		return nil, 0, false
	}
	return s[i], bufferAddress(i), true
}

// A fault is a panic that carries a report out of the parser or out of an instruction, whose speed matters.
type fault struct{ error }

func catch(err *error) {
	switch f := recover().(type) {
	case nil:
	case fault:
		*err = f.error
	default:
		panic(f)
	}
}
