// Package hal is the layer between Crown and any GPU: what a [Driver] must do, and what can be done with one and no model.
// That is to record steps with the waits that they need, and to check and time single kernels.
package hal

import (
	"errors"
	"strconv"
	"time"

	"github.com/crown/crown/codegen/abi"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/tune/sidecar"
)

// Driver is all that differs between one kind of GPU and another.
type Driver interface {
	Info() Info
	// Free is how many more bytes the system says that the device has for this process, or [math.MaxInt] if it does not say.
	// Past that, some drivers go on in the host's memory, at a fraction of the speed.
	Free() int
	// Alloc returns memory of undefined contents. Its error wraps [ErrOutOfMemory] if there is no room.
	Alloc(size int, where Memory) (Buffer, error)
	// Record prepares steps to be run as one submission, any number of times.
	Record(steps []Step, timed bool) (Recording, error)
	// Release frees a kernel's compiled code, which no open recording may use. A later step compiles it again.
	Release(k *Kernel)
	// Close frees the device, once its buffers and recordings are closed.
	Close() error
}

// Mapper is a [Driver] whose device can read the host's memory in place.
type Mapper interface {
	// Map makes a buffer of data, which is whole pages and may be read-only. Kernels only read it, and it outlives the
	// buffer.
	Map(data []byte) (Buffer, error)
}

// MapAlignment is the largest page of any host that has a [Mapper].
const MapAlignment = 16 << 10

// The failures that a caller can do something about.
var (
	ErrNoDevice    = errors.New("there is no device") // for want of a library, a driver or a GPU
	ErrOutOfMemory = errors.New("too little memory")
	ErrInterrupted = errors.New("the system stopped the work to keep the screen responsive") // and the device is still sound
)

// Info is what planning needs to know of a device.
type Info struct {
	Box          sidecar.Box
	Target       catalogue.Target // what its variants are emitted for
	Memory       int              // bytes
	BindingBytes int              // the most that a kernel may be given as one buffer
	MaxGroups    [3]int           // along x, y and z of a grid
	Discrete     bool             // its memory is its own
	Index        int              // its place in the driver's list
	UUID         [16]byte         // if its API may list a card twice, as Vulkan does under two drivers
}

// Name is the device as --device spells it, such as "cuda1".
func (i Info) Name() string { return i.Box.Device + strconv.Itoa(i.Index) }

// Candidate is a device that has been found.
type Candidate struct {
	Info
	Unfit error // why it cannot serve, if it cannot

	// Open starts it. A driver that does not keep compiled code by itself keeps it in cacheDir, unless that is empty.
	Open func(cacheDir string) (Driver, error)
}

// Alignment is what every range's offset is a multiple of. No device asks for more.
const Alignment = 256

// Memory is a kind of memory.
type Memory uint8

// The kinds of memory.
const (
	OnDevice Memory = iota // the host does not see it
	ToDevice               // the host writes it, and kernels read it
	Staging                // copies pass through it, in either direction
)

// Buffer is a piece of memory.
type Buffer interface {
	// Bytes is the host's view, if it has one.
	Bytes() []byte
	Close()
}

// Range is part of a buffer.
type Range struct {
	Buffer       Buffer
	Offset, Size int
}

// From is the range without its first bytes.
func (r Range) From(offset int) Range { return Range{r.Buffer, r.Offset + offset, r.Size - offset} }

// First is the start of the range.
func (r Range) First(size int) Range { return Range{r.Buffer, r.Offset, size} }

// Bytes is the host's view, which the buffer must have.
func (r Range) Bytes() []byte { return r.Buffer.Bytes()[r.Offset:][:r.Size] }

// Kernel is a variant's code for one device. In PTX and MSL its entry point has its program's name. A driver compiles
// each hash once, so two codes for one driver need two hashes.
type Kernel struct {
	abi.Variant // with no Run
	Program     *ir.Kernel
	Code        []byte

	File      string // if the code is an edit
	Generated []byte // the code before that edit

	beyond map[string]int // the steps of one more trial, if a search chose the schedule
}

// Emit makes a variant's code for a device, and does not yet compile it.
func Emit(t catalogue.Target, e catalogue.Entry) (*Kernel, error) {
	s, err := e.Emit(t, nil)
	if err != nil {
		return nil, err
	}
	v := e.Row(t.Language)
	v.Hash = s.Hash
	k := &Kernel{Variant: v, Program: s.Program, Code: s.Code}
	if e.Tag != "" {
		k.beyond = e.Beyond()
	}
	return k, nil
}

// Step is one call of a kernel. Without a kernel it zeroes its one range, or copies its first to its second.
type Step struct {
	Kernel *Kernel
	Ranges []Range
	Params []uint32
	Grid   [3]int
	Wait   bool // for all earlier steps to end

	Bytes, MACs int64 // about what it reads and multiplies, if it is a matmul or attention
}

// Recording is steps that are ready to run.
type Recording interface {
	// Queue starts the steps after those that were queued before, and need not wait for them. A Run must follow before
	// their memory is touched or anything is closed, unless Queue fails: all that was queued has then ended.
	Queue() error
	// Run is Queue, and returns when all that was queued has ended.
	Run() error
	// Times is how long each step of the last run took by the device's clock, if the recording is timed.
	Times() ([]time.Duration, error)
	Close()
}
