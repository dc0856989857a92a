package metal

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/gpu/metal/bridge"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/ir"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// call is a step of a kernel that takes just the arguments that it is given.
func call(lanes, params int, ranges ...hal.Range) hal.Step {
	program := &ir.Kernel{Lanes: lanes, Params: make([]ir.Param, params), Buffers: slices.Repeat([]*ir.Buffer{{}}, len(ranges))}
	return hal.Step{Kernel: &hal.Kernel{Program: program}, Ranges: ranges, Params: make([]uint32, params), Grid: [3]int{1, 1, 1}, Wait: true}
}

func transfer(ranges ...hal.Range) hal.Step { return hal.Step{Ranges: ranges} }

// The stand-in would fail the test if any of these reached it.
func TestWrongStepsAreRefused(t *testing.T) {
	mtltest.Install(t)
	d, other := must(must(Candidates())[0].Open("")).(mapper), must(must(Candidates())[0].Open(""))
	t.Cleanup(func() { must(0, errors.Join(d.Close(), other.Close())) })
	alloc := func(d hal.Driver) hal.Range {
		b := must(d.Alloc(64, hal.Staging))
		t.Cleanup(b.Close)
		return hal.Range{Buffer: b, Size: 64}
	}
	b, closed, foreign := alloc(d), alloc(d), alloc(other)
	stale := must(d.Record([]hal.Step{transfer(closed)}, false))
	closed.Buffer.Close()
	if err := stale.Run(); err == nil || !strings.Contains(err.Error(), "has been closed") {
		t.Errorf("running on a closed buffer: %v", err)
	}

	d.pipelines[""] = pipeline{maxThreads: 32}
	backwards := call(1, 0)
	backwards.Grid[1] = -1
	for _, c := range []struct {
		hal.Step
		want string
	}{
		{transfer(), "cannot have 0 buffers"},
		{transfer(hal.Range{}), "not an open buffer"},
		{transfer(closed), "not an open buffer"},
		{transfer(foreign), "not an open buffer"},
		{transfer(b.From(60).First(8)), "not within its 64"},
		{transfer(b.From(-4).First(8)), "not within its 64"},
		{transfer(b.First(0)), "not within its 64"},
		{transfer(b.From(2).First(4)), "not whole words"},
		{transfer(b.First(6)), "not whole words"},
		{transfer(b.First(8), b.From(8).First(4)), "copies 8 bytes into 4"},
		{transfer(b.From(4).First(8), b.First(8)), "overlap their copy"},
		{call(1, 0, b.From(4)), "not a multiple of 16"},
		{call(33, 0), "threadgroups of 33 threads"},
		{backwards, "-1 workgroups along y"},
		{call(1, 1, slices.Repeat([]hal.Range{b}, 31)...), "more than 31 arguments"},
		{call(1, 1025), "more than 4096 bytes"},
	} {
		if _, err := d.Record([]hal.Step{c.Step}, false); err == nil || !strings.Contains(err.Error(), c.want) {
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
	d := &driver{objc: newObjC(r), device: 1, queue: 1, pipelines: map[string]pipeline{}}
	all := hal.Range{Buffer: &buffer{Allocation: hal.Allocation{Owner: d, Size: 64}, id: 1}, Size: 64}
	commands := make([]hal.Step, 100)
	for i := range commands {
		commands[i] = call(32, 1, all, all, all, all)
		commands[i].Kernel.Hash = fmt.Sprint(i)
		d.pipelines[fmt.Sprint(i)] = pipeline{id: id(1 + i), maxThreads: 32}
	}
	recording := must(d.Record(commands, false))
	const commandBuffers = 2
	if err := recording.Run(); err != nil || r.messages > 5*len(commands)+7*commandBuffers {
		t.Errorf("%d messages for %d kernels: %v", r.messages, len(commands), err)
	}
	if n := testing.AllocsPerRun(10, func() { _ = recording.Run() }); n > 0 {
		t.Errorf("a run allocates %v times", n)
	}
}
