package mtltest

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/crown/crown/internal/gpu/metal/bridge"
)

// A witness takes a test's complaints.
type witness struct {
	testing.TB
	complaints []string
}

func (w *witness) Errorf(format string, args ...any) {
	w.complaints = append(w.complaints, fmt.Sprintf(format, args...))
}

// A program calls Metal directly, with a pool, a device and a command buffer at hand.
type program struct {
	objc
	device, commands bridge.ID
}

func start(t *testing.T) (*program, *witness) {
	w := &witness{TB: t}
	p := &program{objc: objc{Install(w)}}
	runtime.LockOSThread()
	t.Cleanup(runtime.UnlockOSThread)
	p.PushPool()
	p.device = p.send('@', p.CopyAllDevices(), "objectAtIndex:", 0).ID()
	p.commands = p.send('@', p.send('@', p.device, "newCommandQueue").ID(), "commandBuffer").ID()
	return p, w
}

func (p *program) send(result bridge.Kind, to bridge.ID, name string, args ...any) bridge.Value {
	m := &bridge.Message{To: to, Selector: p.Selector(name), Result: result}
	for _, arg := range args {
		v, _ := arg.(bridge.Value)
		switch arg := arg.(type) {
		case int:
			v = bridge.Word(bridge.Integer, arg)
		case bridge.ID:
			v = bridge.Word(bridge.Object, arg)
		case []byte:
			v = bridge.PointerTo(&arg[0])
		case [2]uintptr:
			v = bridge.Value{Kind: bridge.Range, Words: [3]uintptr{arg[0], arg[1]}}
		case [3]uintptr:
			v = bridge.Value{Kind: bridge.Size, Words: arg}
		}
		m.Args = append(m.Args, v)
	}
	return p.Send(m)
}

func (p *program) buffer(options int) bridge.ID {
	return p.send('@', p.device, "newBufferWithLength:options:", 64, options).ID()
}

func (p *program) mapped(skip int) bridge.ID {
	data := make([]byte, 3*pageBytes)
	data = data[-uintptr(unsafe.Pointer(&data[0]))%uintptr(pageBytes):][skip:]
	return p.send('@', p.device, "newBufferWithBytesNoCopy:length:options:deallocator:", data, pageBytes, 0, bridge.ID(0)).ID()
}

func (p *program) blit() bridge.ID { return p.send('@', p.commands, "blitCommandEncoder").ID() }

func (p *program) fill(encoder, buffer bridge.ID, offset uintptr, value int) {
	p.send('v', encoder, "fillBuffer:range:value:", buffer, [2]uintptr{offset, 8}, bridge.Word(bridge.Byte, value))
}

func (p *program) compute() bridge.ID {
	return p.send('@', p.commands, "computeCommandEncoderWithDispatchType:", 1).ID()
}

func (p *program) text(s string) bridge.ID {
	return p.send('@', p.Class("NSString"), "stringWithUTF8String:", []byte(s+"\x00")).ID()
}

const source = `#include <metal_stdlib>
using namespace metal;

kernel void step(device uint *x [[buffer(0)]], constant uint &digit [[buffer(1)]]) {
    x[0] = x[0] * 10u + digit;
}
`

// kernel returns an encoder that is ready to dispatch the source's kernel, but for its arguments.
func (p *program) kernel(precise int) bridge.ID {
	options, none := p.send('@', p.Class("MTLCompileOptions"), "new").ID(), bridge.Value{Kind: bridge.Pointer}
	p.send('v', options, "setLanguageVersion:", 0x20004)
	p.send('v', options, "setMathMode:", 0)
	p.send('v', options, "setMathFloatingPointFunctions:", precise)
	library := p.send('@', p.device, "newLibraryWithSource:options:error:", p.text(source), options, none).ID()
	function := p.send('@', library, "newFunctionWithName:", p.text("step")).ID()
	encoder := p.compute()
	p.send('v', encoder, "setComputePipelineState:", p.send('@', p.device, "newComputePipelineStateWithFunction:error:", function, none).ID())
	return encoder
}

func (p *program) bind(encoder, buffer bridge.ID, offset int) {
	p.send('v', encoder, "setBuffers:offsets:withRange:", bridge.PointerTo(&buffer), bridge.PointerTo(&offset), [2]uintptr{0, 1})
}

func (p *program) dispatch(encoder, buffer bridge.ID, digit byte) {
	if buffer != 0 {
		p.bind(encoder, buffer, 0)
	}
	p.send('v', encoder, "setBytes:length:atIndex:", []byte{digit, 0, 0, 0}, 4, 1)
	p.send('v', encoder, "dispatchThreadgroups:threadsPerThreadgroup:", [3]uintptr{1, 1, 1}, [3]uintptr{1, 1, 1})
}

func TestEachMisuseIsCaught(t *testing.T) {
	elsewhere := func(f func()) {
		done := make(chan bool)
		go func() { f(); close(done) }()
		<-done
	}
	for want, misuse := range map[string]func(p *program){
		"has no selector":         func(p *program) { p.send('q', p.device, "maxBufferSize") },
		"has the signature B":     func(p *program) { p.send('q', p.device, "hasUnifiedMemory") },
		"has the signature @qq":   func(p *program) { p.send('@', p.device, "newBufferWithLength:options:", 64) },
		"in place of MTLBuffer":   func(p *program) { p.fill(p.blit(), p.device, 0, 0) },
		"no selector setMathMode": func(p *program) { p.Set(MacOS(14)); p.kernel(1) },
		"after its release":       func(p *program) { b := p.buffer(0); p.send('v', b, "release"); p.send('^', b, "contents") },
		"does not own":            func(p *program) { p.send('v', p.commands, "release") },
		"leaked 1 of MTLBuffer":   func(p *program) { p.buffer(0); p.checkLeaks() },
		"not locked":              func(p *program) { elsewhere(func() { p.PushPool() }) },
		"no autorelease pool":     func(p *program) { elsewhere(func() { runtime.LockOSThread(); p.text("x") }) },
		"innermost":               func(p *program) { outer := p.PushPool(); p.PushPool(); p.PopPool(outer) },
		"two open encoders":       func(p *program) { p.blit(); p.compute() },
		"commit with an open":     func(p *program) { p.blit(); p.send('v', p.commands, "commit") },
		"after endEncoding":       func(p *program) { e := p.blit(); p.send('v', e, "endEncoding"); p.fill(e, p.buffer(0), 0, 0) },
		"was not committed":       func(p *program) { p.send('v', p.commands, "waitUntilCompleted") },
		"of a private buffer":     func(p *program) { p.send('^', p.buffer(0x20), "contents") },
		"not whole pages":         func(p *program) { p.mapped(256) },
		"unaligned blit":          func(p *program) { p.fill(p.blit(), p.buffer(0), 2, 0) },
		"8 bytes at 60":           func(p *program) { p.fill(p.blit(), p.buffer(0), 60, 0) },
		"unaligned offset":        func(p *program) { p.bind(p.compute(), p.buffer(0), 4) },
		"setBytes of 4100":        func(p *program) { p.send('v', p.compute(), "setBytes:length:atIndex:", make([]byte, 4100), 4100, 0) },
		"fast math left on":       func(p *program) { p.kernel(0) },
		"x is unbound":            func(p *program) { p.dispatch(p.kernel(1), 0, 1) },
		"x may write to mapped":   func(p *program) { p.dispatch(p.kernel(1), p.mapped(0), 1) },
		"would write to mapped":   func(p *program) { p.fill(p.blit(), p.mapped(0), 0, 0) },
	} {
		t.Run(want, func(t *testing.T) {
			p, w := start(t)
			if len(w.complaints) > 0 {
				t.Fatal(w.complaints)
			}
			misuse(p)
			if !slices.ContainsFunc(w.complaints, func(s string) bool { return strings.Contains(s, want) }) {
				t.Errorf("got %q", w.complaints)
			}
		})
	}
}

func TestCommandsRunLateAndBackwardsBetweenBarriers(t *testing.T) {
	p, w := start(t)
	buffer := p.buffer(0)
	x := (*uint32)(p.send('^', buffer, "contents").Pointer)
	if *x != 0xffffffff {
		t.Errorf("fresh memory holds %#x", *x)
	}
	*x = 0
	encoder := p.kernel(1)
	p.dispatch(encoder, buffer, 1)
	p.dispatch(encoder, buffer, 2)
	p.send('v', encoder, "memoryBarrierWithScope:", 1)
	p.dispatch(encoder, buffer, 3)
	p.send('v', encoder, "endEncoding")
	p.send('v', p.commands, "commit")
	before := *x
	p.send('v', p.commands, "waitUntilCompleted")
	if before != 0 || *x != 213 || len(w.complaints) > 0 {
		t.Errorf("got %d and then %d, want 0 and 213; %q", before, *x, w.complaints)
	}
}
