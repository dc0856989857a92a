package mtl

import (
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/metal/mtl/bridge"
	"github.com/crown/crown/internal/testing/mtltest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// The stand-in would fail the test if any of these reached it.
func TestWrongCommandsAreRefused(t *testing.T) {
	mtltest.Install(t)
	d, other := must(must(GPUs())[0].Open()), must(must(GPUs())[0].Open())
	defer d.Close()
	defer other.Close()
	b, closed, foreign := must(d.NewSharedBuffer(64)), must(d.NewSharedBuffer(64)), must(other.NewSharedBuffer(64))
	defer b.Close()
	defer foreign.Close()
	stale := must(d.Record([]Command{{Ranges: []Range{closed.All()}}}, false))
	closed.Close()
	closed.Close()
	if err := stale.Run(); err == nil || !strings.Contains(err.Error(), "has been closed") {
		t.Errorf("running on a closed buffer: %v", err)
	}

	p, many := &Pipeline{MaxThreads: 32, device: d, id: 1}, make([]Range, 31)
	for i := range many {
		many[i] = b.All()
	}
	for _, c := range []struct {
		Command
		want string
	}{
		{Command{}, "cannot have 0 buffers"},
		{Command{Ranges: []Range{{}}}, "not an open buffer"},
		{Command{Ranges: []Range{closed.All()}}, "not an open buffer"},
		{Command{Ranges: []Range{foreign.All()}}, "not an open buffer"},
		{Command{Ranges: []Range{{b, 60, 8}}}, "not within its 64"},
		{Command{Ranges: []Range{{b, -4, 8}}}, "not within its 64"},
		{Command{Ranges: []Range{{b, 0, 0}}}, "not within its 64"},
		{Command{Ranges: []Range{{b, 2, 4}}}, "not whole words"},
		{Command{Ranges: []Range{{b, 0, 6}}}, "not whole words"},
		{Command{Ranges: []Range{{b, 0, 8}, {b, 8, 4}}}, "copies 8 bytes to 4"},
		{Command{Ranges: []Range{{b, 4, 8}, {b, 0, 8}}}, "onto itself"},
		{Command{Pipeline: &Pipeline{device: d}}, "not an open one"},
		{Command{Pipeline: p, Threads: 1, Ranges: []Range{{b, 4, 8}}}, "not a multiple of 16"},
		{Command{Pipeline: p, Threads: 33}, "cannot have 33 threads"},
		{Command{Pipeline: p, Threads: 1, Grid: [3]int{1, -1, 1}}, "not a grid"},
		{Command{Pipeline: p, Threads: 1, Ranges: many, Params: []uint32{1}}, "more than 31 arguments"},
		{Command{Pipeline: p, Threads: 1, Params: make([]uint32, 1025)}, "more than 4096 bytes"},
	} {
		if _, err := d.Record([]Command{c.Command}, false); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestALogBecomesOneLine(t *testing.T) {
	const a, b = "program_source:4:9: error: use of undeclared identifier 'y'", "program_source:1:10: fatal error: 'z' file not found"
	for log, want := range map[string]string{
		"program_source:2:5: warning: unused\n  int x;\n  ^\n" + a + "\n  y;\n  ^\n": a,
		b + "\n" + a + "\n" + a:                                  b + " (and 2 more)",
		"Threadgroup memory size (40000)\nexceeds the maximum\n": "Threadgroup memory size (40000) exceeds the maximum",
	} {
		if got := firstError(log); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// An idle runtime counts messages, and answers each as a command buffer's status would.
type idle struct {
	bridge.Runtime
	messages int
}

func (*idle) PushPool() uintptr       { return 0 }
func (*idle) PopPool(uintptr)         {}
func (*idle) Selector(string) uintptr { return 1 }

func (r *idle) Send(m *bridge.Message) bridge.Value {
	r.messages++
	return bridge.Word(m.Result, statusCompleted)
}

// A decode step encodes hundreds of kernels afresh.
func TestEncodingIsCheap(t *testing.T) {
	r := new(idle)
	d := &Device{objc: newObjC(r), device: 1, queue: 1}
	all := (&Buffer{Size: 64, device: d, id: 1}).All()
	commands := make([]Command, 100)
	for i := range commands {
		commands[i] = Command{&Pipeline{32, 32, d, 1}, []Range{all, all, all, all}, []uint32{1}, [3]int{1, 1, 1}, 32, true}
	}
	recording := must(d.Record(commands, false))
	if err := recording.Run(); err != nil || r.messages > 5*len(commands)+5 {
		t.Errorf("%d messages for %d kernels: %v", r.messages, len(commands), err)
	}
	if n := testing.AllocsPerRun(10, func() { _ = recording.Run() }); n > 0 {
		t.Errorf("a run allocates %v times", n)
	}
}
