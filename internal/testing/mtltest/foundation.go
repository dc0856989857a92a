package mtltest

import (
	"unicode/utf8"

	"github.com/crown/crown/internal/gpu/metal/bridge"
	"github.com/crown/crown/internal/sys/dylib"
)

var objectMethods = map[string]method{
	"retain": {"@", func(c call) any {
		c.self.owned++
		return c.self
	}},
	"release": {"v", func(c call) any {
		require(c.self.owned > 0, "release of %s, which the caller does not own", c.self.class)
		c.self.owned--
		c.collect(c.self)
		return nil
	}},
	"respondsToSelector:": {"B:", func(c call) any {
		_, ok := c.method(c.self, c.selectorName(c.args[0].Words[0]))
		return ok
	}},
}

// An array's elements are what it holds.
var arrayMethods = map[string]method{
	"count": {"q", func(c call) any { return len(c.self.holds) }},
	"objectAtIndex:": {"@q", func(c call) any {
		require(uint(c.int(0)) < uint(len(c.self.holds)), "index %d of an array of %d", c.int(0), len(c.self.holds))
		return c.self.holds[c.int(0)]
	}},
}

// A text ends in a zero.
type text []byte

func (t text) free()          { poison(t[:len(t)-1]) }
func (t text) String() string { return string(t[:len(t)-1]) }

func (m *Metal) newText(s string) *object { return m.autoreleased("NSString", text(s+"\x00")) }
func (c call) text(i int) string          { return c.object(i, "NSString").state.(text).String() }

var stringClassMethods = map[string]method{
	"stringWithUTF8String:": {"@^", func(c call) any {
		s := dylib.GoString((*byte)(c.pointer(0)))
		if !utf8.ValidString(s) {
			return nil
		}
		return c.newText(s)
	}},
}

var stringMethods = map[string]method{
	"UTF8String": {"^", func(c call) any { return bridge.PointerTo(&c.self.state.(text)[0]) }},
}

type failure struct {
	domain      string
	code        int
	description string
}

var errorMethods = map[string]method{
	"domain":               {"@", func(c call) any { return c.newText(c.self.state.(*failure).domain) }},
	"code":                 {"q", func(c call) any { return c.self.state.(*failure).code }},
	"localizedDescription": {"@", func(c call) any { return c.newText(c.self.state.(*failure).description) }},
}

// setError fills in an NSError ** argument, which may be null.
func (c call) setError(i int, f failure) {
	if p := c.args[i].Pointer; p != nil {
		*(*bridge.ID)(p) = c.autoreleased("NSError", &f).id
	}
}
