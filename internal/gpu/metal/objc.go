package metal

import (
	"runtime"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/crown/crown/internal/gpu/metal/bridge"
	"github.com/crown/crown/internal/sys/dylib"
)

type id = bridge.ID

// objc sends messages, between enter and leave.
//
// By Cocoa's rule, the caller owns and releases what a method named new... or a function named ...Copy... returns.
// Any other object is at best the autorelease pool's, and is gone after leave.
type objc struct {
	bridge.Runtime
	mu        sync.Mutex
	pool      uintptr
	selectors map[string]uintptr
	message   bridge.Message
}

func newObjC(r bridge.Runtime) *objc { return &objc{Runtime: r, selectors: map[string]uintptr{}} }

// enter starts a pool. That belongs to an OS thread, so the goroutine stays on this one until leave.
func (o *objc) enter() *objc {
	o.mu.Lock()
	runtime.LockOSThread()
	o.pool = o.PushPool()
	return o
}

func (o *objc) leave() {
	defer o.mu.Unlock()
	defer runtime.UnlockOSThread()
	o.PopPool(o.pool)
}

// selector remembers its answers, as the runtime takes a global lock to give one.
func (o *objc) selector(name string) uintptr {
	if o.selectors[name] == 0 {
		o.selectors[name] = o.Selector(name)
	}
	return o.selectors[name]
}

func (o *objc) send(result bridge.Kind, to id, name string, args ...bridge.Value) bridge.Value {
	m := &o.message
	m.To, m.Selector, m.Args, m.Result = to, o.selector(name), append(m.Args[:0], args...), result
	return o.Send(m)
}

func (o *objc) do(to id, name string, args ...bridge.Value) { o.send(bridge.Void, to, name, args...) }
func (o *objc) integer(to id, name string) int              { return o.send(bridge.Integer, to, name).Int() }

func (o *objc) object(to id, name string, args ...bridge.Value) id {
	return o.send(bridge.Object, to, name, args...).ID()
}

func (o *objc) is(to id, name string, args ...bridge.Value) bool {
	return o.send(bridge.Bool, to, name, args...).Int() != 0
}

// release gives an object up, once.
func (o *objc) release(object *id) {
	if *object != 0 {
		o.do(*object, "release")
		*object = 0
	}
}

// text copies a property that is an NSString.
func (o *objc) text(of id, name string) string {
	s := o.object(of, name)
	if s == 0 {
		return ""
	}
	return dylib.GoString((*byte)(o.send(bridge.Pointer, s, "UTF8String").Pointer))
}

// newText returns an NSString of the pool's, or nil for what is not text.
func (o *objc) newText(s string) id {
	if !utf8.ValidString(s) || strings.Contains(s, "\x00") {
		return 0
	}
	return o.object(o.Class("NSString"), "stringWithUTF8String:", bridge.PointerTo(dylib.CString(s)))
}

func object(o id) bridge.Value   { return bridge.Word(bridge.Object, o) }
func integer(n int) bridge.Value { return bridge.Word(bridge.Integer, n) }

func span(first, n int) bridge.Value {
	return bridge.Value{Kind: bridge.Range, Words: [3]uintptr{uintptr(first), uintptr(n)}}
}

func size(n [3]int) bridge.Value {
	return bridge.Value{Kind: bridge.Size, Words: [3]uintptr{uintptr(n[0]), uintptr(n[1]), uintptr(n[2])}}
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
