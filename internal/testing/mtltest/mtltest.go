// Package mtltest stands in for the Objective-C runtime and Metal, on any system. Kernels run on mslsim.
//
// It is stricter than the real thing. It knows each selector's signature, counts references, and fails the test on
// any misuse. Fresh memory is poisoned, nothing runs until it is waited for, and commands that may overlap run last
// to first. Its signatures and constants come from Apple's headers, and it shares none with the binding.
package mtltest

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/crown/crown/internal/gpu/metal/bridge"
	"github.com/crown/crown/internal/testing/mslsim"
)

const trivial = `#include <metal_stdlib>
using namespace metal;

kernel void trivial(device uint *x [[buffer(0)]]) { x[0] = 0u; }
`

// Metal is an installed stand-in.
type Metal struct {
	t  testing.TB
	mu sync.Mutex
	settings
	counts Counts

	objects   map[bridge.ID]*object
	lastID    bridge.ID
	selectors []string
	pools     map[string][]*object // by thread, innermost last
}

// Counts is what has happened so far.
type Counts struct {
	Mapped         int // bytes made into buffers without a copy
	Allocated      int // bytes of all other buffers, freed or not
	Blitted        int // bytes copied from buffer to buffer
	Filled         int // bytes
	Compiled       int // libraries
	CommandBuffers int
	Dispatches     int
	Barriers       int
}

// Install makes a stand-in this process's Metal until the test ends, when all that was opened must have been closed.
// The test cannot be a parallel one, and is skipped where kernels cannot be simulated. With no settings there is one
// Apple GPU of 8 GiB, under macOS 15.
func Install(t testing.TB, with ...Setting) *Metal {
	t.Helper()
	m := &Metal{t: t, settings: usual(), objects: map[bridge.ID]*object{}, pools: map[string][]*object{}}
	if m.Set(with...); len(m.gpus) > 0 {
		// A later compile may be on a goroutine that cannot skip the test.
		if _, err := mslsim.Compile(t, trivial); err != nil {
			t.Fatal(err)
		}
	}
	restore := bridge.Replace(objc{m})
	t.Cleanup(func() {
		restore()
		m.checkLeaks()
	})
	return m
}

// Set changes settings from now on, such as for a fault that comes after a model has loaded.
func (m *Metal) Set(with ...Setting) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, set := range with {
		set(&m.settings)
	}
}

// Counts returns the counters.
func (m *Metal) Counts() Counts {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.counts
}

func (m *Metal) checkLeaks() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.t.Skipped() || m.t.Failed() { // It may have stopped anywhere.
		return
	}
	leaked := map[string]int{}
	for _, o := range m.objects {
		if o.owned > 0 {
			leaked[o.class]++
		}
	}
	for _, class := range slices.Sorted(maps.Keys(leaked)) {
		m.t.Errorf("Metal misuse: leaked %d of %s", leaked[class], class)
	}
}

// A misuse unwinds the call that made it.
type misuse string

func require(ok bool, format string, args ...any) {
	if !ok {
		panic(misuse(fmt.Sprintf(format, args...)))
	}
}

// call runs one call into the runtime, and reports its misuse. Such a call returns zero.
func (m *Metal) call(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() {
		switch r := recover().(type) {
		case nil:
		case misuse:
			m.t.Errorf("Metal misuse: %s", r)
		default:
			panic(r)
		}
	}()
	f()
}
