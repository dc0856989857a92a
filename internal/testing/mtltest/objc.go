package mtltest

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"unsafe"

	"github.com/crown/crown/internal/gpu/metal/bridge"
)

// An object lives while the caller owns it, or a pool or another object holds it. Its address is never used again.
type object struct {
	id          bridge.ID
	class       string
	owned, held int
	holds       []*object
	state       any
}

// newObject returns an object that nothing holds yet.
func (m *Metal) newObject(class string, state any) *object {
	m.lastID += 16
	o := &object{id: m.lastID, class: class, state: state}
	m.objects[o.id] = o
	return o
}

func (o *object) hold(other *object) *object {
	other.held++
	o.holds = append(o.holds, other)
	return other
}

func (m *Metal) collect(o *object) {
	if o.owned+o.held > 0 {
		return
	}
	delete(m.objects, o.id)
	for _, other := range o.holds {
		other.held--
		m.collect(other)
	}
	if s, ok := o.state.(interface{ free() }); ok {
		s.free()
	}
}

func (m *Metal) find(id bridge.ID, class string) *object {
	o := m.objects[id]
	require(id != 0, "nil in place of an object")
	require(o != nil, "use of an object after its release")
	require(class == "" || o.class == class, "%s in place of %s", o.class, class)
	return o
}

// thread names the OS thread by the goroutine that is locked to it. One that is not locked may move at any moment,
// but seldom does, so the thread's own number would not show the mistake.
func thread() string {
	var text [256]byte
	header, _, _ := strings.Cut(string(text[:runtime.Stack(text[:], false)]), "\n")
	require(strings.Contains(header, "locked to thread"), "no autorelease pool on this thread, as the goroutine is not locked to one")
	return strings.Fields(header)[1]
}

func (m *Metal) pool() *object {
	pools := m.pools[thread()]
	require(len(pools) > 0, "no autorelease pool on this thread")
	return pools[len(pools)-1]
}

func (m *Metal) owned(class string, state any) *object {
	o := m.newObject(class, state)
	o.owned++
	return o
}

func (m *Metal) autoreleased(class string, state any) *object {
	return m.pool().hold(m.newObject(class, state))
}

// objc is the [bridge.Runtime].
type objc struct{ *Metal }

func (m objc) Version() (version string) {
	m.call(func() { version = fmt.Sprintf("macOS %d.0 (stand-in)", m.macOS) })
	return version
}

func (m objc) PushPool() (pool uintptr) {
	m.call(func() {
		t, o := thread(), m.owned("NSAutoreleasePool", nil)
		m.pools[t], pool = append(m.pools[t], o), uintptr(o.id)
	})
	return pool
}

func (m objc) PopPool(pool uintptr) {
	m.call(func() {
		t, o := thread(), m.pool()
		require(uintptr(o.id) == pool, "popping a pool that is not this thread's innermost")
		m.pools[t], o.owned = m.pools[t][:len(m.pools[t])-1], 0
		m.collect(o)
	})
}

func (m objc) Class(name string) (id bridge.ID) {
	m.call(func() {
		require(classes["+"+name] != nil, "unknown class %s", name)
		id = m.newObject("+"+name, nil).id
	})
	return id
}

func (m objc) Selector(name string) (selector uintptr) {
	m.call(func() {
		if !slices.Contains(m.selectors, name) {
			m.selectors = append(m.selectors, name)
		}
		selector = uintptr(1 + slices.Index(m.selectors, name))
	})
	return selector
}

func (m *Metal) selectorName(selector uintptr) string {
	require(selector-1 < uintptr(len(m.selectors)), "an unregistered selector")
	return m.selectors[selector-1]
}

// A method's signature is the kind of its result, then those of its arguments.
type method struct {
	signature string
	run       func(c call) any // returns nil, an *object, an int, a bool or a value
}

// A call is a message that fits its method.
type call struct {
	*Metal
	self *object
	args []bridge.Value
}

func (c call) int(i int) int                      { return c.args[i].Int() }
func (c call) object(i int, class string) *object { return c.find(c.args[i].ID(), class) }

func (c call) pointer(i int) unsafe.Pointer {
	require(c.args[i].Pointer != nil, "a null pointer")
	return c.args[i].Pointer
}

// classes has each class's methods, and under "+Class" those of the class itself.
var classes map[string]map[string]method

func init() {
	classes = map[string]map[string]method{
		"NSObject": objectMethods, "NSArray": arrayMethods, "NSError": errorMethods,
		"NSString": stringMethods, "+NSString": stringClassMethods,
		"MTLDevice": deviceMethods, "MTLBuffer": bufferMethods,
		"MTLCompileOptions": optionsMethods, "+MTLCompileOptions": optionsClassMethods,
		"MTLLibrary": libraryMethods, "MTLFunction": functionMethods, "MTLComputePipelineState": pipelineMethods,
		"MTLCommandQueue": queueMethods, "MTLCommandBuffer": commandBufferMethods,
		"MTLComputeCommandEncoder": computeMethods, "MTLBlitCommandEncoder": blitMethods,
	}
}

// since has the version of macOS that a selector came with, if that is after 12.
var since = map[string]int{"setMathMode:": 15, "setMathFloatingPointFunctions:": 15}

func (m *Metal) method(o *object, name string) (method, bool) {
	found, ok := classes[o.class][name]
	if !ok {
		found, ok = classes["NSObject"][name]
	}
	return found, ok && m.macOS >= since[name]
}

func (m objc) Send(message *bridge.Message) (result bridge.Value) {
	m.call(func() {
		name, signature := m.selectorName(message.Selector), []byte{byte(message.Result)}
		for _, v := range message.Args {
			signature = append(signature, byte(v.Kind))
		}
		require(message.To != 0, "%s sent to nil", name)
		require(m.objects[message.To] != nil, "%s sent to an object after its release", name)
		self := m.objects[message.To]
		found, ok := m.method(self, name)
		require(ok, "%s has no selector %s", self.class, name)
		require(found.signature == string(signature), "%s has the signature %s, not %s", name, found.signature, signature)
		if m.refused[name] {
			return
		}
		switch r := found.run(call{m.Metal, self, message.Args}).(type) {
		case *object:
			result = bridge.Word(bridge.Object, r.id)
		case int:
			result = bridge.Word(bridge.Integer, r)
		case bool:
			result = bridge.Word(bridge.Bool, map[bool]int{true: 1}[r])
		case bridge.Value:
			result = r
		}
	})
	return result
}
