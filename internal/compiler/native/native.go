// Package native runs machine code that was made after the program was linked.
package native

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/compiler/native/jump"
	"github.com/crown/crown/internal/sys/mmap"
)

// ErrRefused is in the error where no machine code can be loaded.
var ErrRefused = errors.New("the system does not allow executable memory")

// A mapping is executable memory, which lasts as long as something may run from it.
type mapping struct{ code []byte }

// Load returns a function that runs a copy of a kernel's machine code: a frameless leaf in Go's assembly convention,
// which refers to no address outside itself. The copy is never writable and executable at once, and is freed when
// the function is garbage.
func Load(code []byte) (run func(*abi.Args), err error) {
	var v abi.Variant
	err = LoadInto(&v, code)
	return v.Run, err
}

// LoadInto is [Load] for a variant, whose Run and Entry it sets. Entry is valid for as long as Run is reachable.
func LoadInto(v *abi.Variant, code []byte) error {
	if len(code) == 0 {
		return errors.New("there is no machine code to load")
	}
	if err := Available(); err != nil {
		return err
	}
	memory, err := executable(code)
	if err != nil {
		return err
	}
	m := &mapping{memory}
	runtime.AddCleanup(m, func(memory []byte) { _ = mmap.Free(memory) }, memory) // Nobody is left to tell.
	v.Leaf, v.Entry = nil, &memory[0]
	v.Run = func(args *abi.Args) {
		jump.To(args, &m.code[0])
		runtime.KeepAlive(m)
	}
	return nil
}

func executable(code []byte) ([]byte, error) {
	memory, err := mmap.Alloc(len(code))
	if err != nil {
		return nil, err
	}
	copy(memory, code)
	if err := makeExecutable(memory); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrRefused, err), mmap.Free(memory))
	}
	return memory, nil
}

// Available returns the error that [Load] would give for any code, or nil. It asks the system only once.
func Available() error {
	if refusals.Load() > 0 {
		return ErrRefused
	}
	return probe()
}

var probe = sync.OnceValue(func() error {
	if runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		return fmt.Errorf("%w: there is no encoder for %s", ErrRefused, runtime.GOARCH)
	}
	memory, err := executable([]byte{0})
	if err != nil {
		return err
	}
	return mmap.Free(memory)
})

var refusals atomic.Int32

// Refuse makes the process act as if the system refused executable memory, until restore is called. It is for tests.
func Refuse() (restore func()) {
	refusals.Add(1)
	return sync.OnceFunc(func() { refusals.Add(-1) })
}
