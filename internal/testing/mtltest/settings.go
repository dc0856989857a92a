package mtltest

import (
	"slices"
	"strings"
)

// Setting changes the hardware, or injects a fault.
type Setting func(*settings)

type gpu struct {
	name                      string
	apple7, unified, lowPower bool
	memory, width             int
}

var (
	apple      = gpu{name: "Stand-in M1", apple7: true, unified: true, memory: 8 << 30, width: 32}
	discrete   = gpu{name: "Stand-in Radeon", memory: 4 << 30, width: 64}
	integrated = gpu{name: "Stand-in Iris", unified: true, lowPower: true, memory: 6 << 30, width: 16}
)

type settings struct {
	gpus                    []gpu
	macOS                   int
	bufferBytes, maxThreads int

	allocations, commands countdown
	code                  Code
	uncompiled, skipped   pattern
	refused               map[string]bool
}

func usual() settings {
	return settings{gpus: []gpu{apple}, macOS: 15, bufferBytes: 2 << 30, maxThreads: 1024, refused: map[string]bool{}}
}

// A countdown fails its nth use and all later ones. At 0 it never does.
type countdown int

func (c *countdown) fails() bool {
	if *c > 1 {
		*c--
		return false
	}
	return *c == 1
}

// A pattern is parts of kernels' names.
type pattern []string

func (p pattern) matches(name string) bool {
	return slices.ContainsFunc(p, func(part string) bool { return strings.Contains(name, part) })
}

func eachGPU(change func(*gpu)) Setting {
	return func(s *settings) {
		for i := range s.gpus {
			change(&s.gpus[i])
		}
	}
}

// NoDevice is a Mac with no GPU, as some virtual machines are.
func NoDevice() Setting { return func(s *settings) { s.gpus = nil } }

// Discrete is one GPU that is not Apple's, with memory of its own.
func Discrete() Setting { return func(s *settings) { s.gpus = []gpu{discrete} } }

// TwoGPUs is an Intel Mac that lists a low-power GPU, and then the [Discrete] one.
func TwoGPUs() Setting { return func(s *settings) { s.gpus = []gpu{integrated, discrete} } }

// MacOS sets the system's major version. Before 15 there is no math mode.
func MacOS(version int) Setting { return func(s *settings) { s.macOS = version } }

// Memory sets the GPU's working set. As in Metal, allocations beyond it succeed, and a command buffer that needs
// more than it fails.
func Memory(bytes int) Setting { return eachGPU(func(g *gpu) { g.memory = bytes }) }

// BufferBytes sets the size of the largest buffer.
func BufferBytes(bytes int) Setting { return func(s *settings) { s.bufferBytes = bytes } }

// MaxThreads sets the most threads that a pipeline reports for a threadgroup.
func MaxThreads(n int) Setting { return func(s *settings) { s.maxThreads = n } }

// Width sets the threads that a pipeline reports for a simdgroup. Kernels run as mslsim runs them all the same.
func Width(n int) Setting { return eachGPU(func(g *gpu) { g.width = n }) }

// FailAllocations fails the nth buffer from now, counting from 1, and all later ones. With 0, none fails.
func FailAllocations(nth int) Setting { return func(s *settings) { s.allocations = countdown(nth) } }

// Code is an MTLCommandBufferError.
type Code int

// The usual ways for a command buffer to fail.
const (
	Timeout       Code = 2
	PageFault     Code = 3
	OutOfMemory   Code = 8
	DeviceRemoved Code = 11

	Interactivity Code = -1 // which macOS reports as an internal error, with a text of its own
)

// FailCommands fails the nth command buffer from now, counting from 1, and all later ones. With 0, none fails.
func FailCommands(nth int, code Code) Setting {
	return func(s *settings) { s.commands, s.code = countdown(nth), code }
}

// FailCompile fails to compile any source whose kernel has part in its name. Every name has "".
func FailCompile(part string) Setting {
	return func(s *settings) { s.uncompiled = append(s.uncompiled, part) }
}

// SkipKernel reports success for kernels that have part in their names, and does not run them.
func SkipKernel(part string) Setting {
	return func(s *settings) { s.skipped = append(s.skipped, part) }
}

// Refuse makes a method that returns an object or a pointer return nil, with no NSError.
func Refuse(selector string) Setting { return func(s *settings) { s.refused[selector] = true } }
