//go:build (darwin || linux) && !nogpu

package bridge

import (
	"math"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
)

// A sender calls objc_msgSend, which takes each method's arguments just as a C function of its prototype would.
//
// Purego's own ways to pass a struct reflect and allocate on each call, and a decode step makes thousands. So the
// arguments are laid out here. That also builds for Linux, where a test holds it against the C compiler.
type sender struct {
	function uintptr
	double   func(to ID, selector uintptr) float64 // SyscallN does not return the float register
}

func newSender(function uintptr) sender {
	s := sender{function: function}
	purego.RegisterFunc(&s.double, function)
	return s
}

func (s sender) Send(m *Message) Value {
	if m.Result == Double {
		return Word(Double, uintptr(math.Float64bits(s.double(m.To, m.Selector))))
	}
	m.layOut()
	result, _, _ := purego.SyscallN(s.function, m.words...)
	runtime.KeepAlive(m) // and with it all that the words point at
	switch m.Result {
	case Bool: // Only the register's low byte is defined.
		return Word(Bool, min(result&0xff, 1))
	case Pointer:
		return Value{Kind: Pointer, Pointer: *(*unsafe.Pointer)(unsafe.Pointer(&result))}
	}
	return Word(m.Result, result)
}

// layOut lists the words of the argument registers, and then those of the stack.
//
// Both processors pass an NSRange in two registers. An MTLSize is too large for that: arm64 takes the address of a
// copy, and amd64 takes the copy itself, on the stack. No method here has a struct after its registers have run out.
// The addresses hold still because a message, having been passed to an interface, is on the heap.
func (m *Message) layOut() {
	words := append(m.words[:0], uintptr(m.To), m.Selector)
	for i := range m.Args {
		switch v := &m.Args[i]; {
		case v.Kind == Pointer:
			words = append(words, uintptr(v.Pointer))
		case v.Kind == Range:
			words = append(words, v.Words[:2]...)
		case v.Kind != Size:
			words = append(words, v.Words[0])
		case runtime.GOARCH == "arm64":
			words = append(words, uintptr(unsafe.Pointer(&v.Words)))
		}
	}
	for _, v := range m.Args {
		if v.Kind == Size && runtime.GOARCH == "amd64" {
			const registers = 6
			for len(words) < registers {
				words = append(words, 0)
			}
			words = append(words, v.Words[:]...)
		}
	}
	m.words = words
}
