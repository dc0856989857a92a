//go:build (darwin || linux) && !nogpu

package bridge

import (
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"github.com/crown/crown/internal/sys/dylib"
	"github.com/crown/crown/internal/testing/testenv"
)

// These are global so that they hold still.
var (
	receiver [8]uint64
	message  Message
)

// Linux and macOS pass these prototypes alike, on each processor.
func TestArgumentsArriveAsTheCCompilerExpects(t *testing.T) {
	path := filepath.Join(t.TempDir(), "send.so")
	cc := exec.CommandContext(t.Context(), testenv.Tool(t, "gcc"), "-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-o", path, "testdata/send.c")
	if log, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, log)
	}
	library, err := dylib.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	prepare := func(name string, result Kind, args ...Value) sender {
		function, err := dylib.Symbol(library, name)
		if err != nil {
			t.Fatal(err)
		}
		message = Message{To: ID(unsafe.Pointer(&receiver)), Selector: 1, Args: args, Result: result}
		return newSender(function)
	}
	several := func(kind Kind, a, b, c uintptr) Value { return Value{Kind: kind, Words: [3]uintptr{a, b, c}} }
	for name, c := range map[string]struct {
		args  []Value
		words int
	}{
		"dispatch": {[]Value{several(Size, 2, 3, 4), several(Size, 5, 6, 7)}, 7},
		"fill":     {[]Value{Word(Object, 2), several(Range, 3, 4, 0), Word(Byte, 5)}, 5},
		"bind_all": {[]Value{PointerTo(new(uint64(2))), PointerTo(new(uint64(3))), several(Range, 4, 5, 0)}, 5},
		"copy":     {[]Value{Word(Object, 2), Word(Integer, 3), Word(Object, 4), Word(Integer, 5), Word(Integer, 6)}, 6},
	} {
		s := prepare(name, Void, c.args...)
		clear(receiver[:])
		s.Send(&message)
		if want := []uint64{1, 2, 3, 4, 5, 6, 7}[:c.words]; !slices.Equal(receiver[:c.words], want) {
			t.Errorf("%s was given %v, want %v", name, receiver, want)
		}
		if n := testing.AllocsPerRun(100, func() { s.Send(&message) }); n > 0 {
			t.Errorf("%s allocates %v times", name, n)
		}
	}

	receiver[0] = 40
	if got := math.Float64frombits(uint64(prepare("seconds", Double).Send(&message).Words[0])); got != 40.25 {
		t.Errorf("a double came back as %v", got)
	}
	for register, want := range map[int]int{0x100: 0, 0x101: 1, 0xff: 1} {
		if got := prepare("identity", Bool, Word(Integer, register)).Send(&message).Int(); got != want {
			t.Errorf("the BOOL in %#x came back as %d", register, got)
		}
	}
	if got := prepare("identity", Pointer, PointerTo(&receiver)).Send(&message).Pointer; got != unsafe.Pointer(&receiver) {
		t.Errorf("%p came back as %p", &receiver, got)
	}
}
