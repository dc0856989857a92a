package cuda

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/cutest"
)

// The stand-in's strictness is tested from here, where the API can be misused.

// complaints keeps a test's errors from failing it.
type complaints struct {
	testing.TB
	text *strings.Builder
}

func (c complaints) Errorf(format string, args ...any) { fmt.Fprintf(c.text, format+"\n", args...) }

func TestTheStandInFailsATestForMisuse(t *testing.T) {
	inContext := func(misuse func(b bench, draft graph) error) func(bench) {
		return func(b bench) {
			_ = b.with(func() error {
				var draft graph
				must(0, b.api.GraphCreate(&draft, 0))
				_ = misuse(b, draft)
				return b.api.GraphDestroy(draft)
			})
		}
	}
	wrongCopy := func(change func(*memcpy3DV2)) func(bench) {
		return inContext(func(b bench, draft graph) error {
			c := copying(b.host(4), b.local(4))
			change(c)
			return b.api.GraphAddMemcpyNode(new(graphNode), draft, nil, 0, c, b.context)
		})
	}
	for want, misuse := range map[string]func(bench){
		"cuMemAlloc: there is no context on this thread": inContext(func(b bench, _ graph) error {
			onNewThread(func() { _ = b.api.MemAlloc(new(deviceptr), 4) })
			return nil
		}),
		"1 contexts were left on their threads": func(b bench) { onNewThread(func() { _ = b.api.CtxPushCurrent(b.context) }) },
		"never freed: map[allocation:1]":        func(b bench) { must(b.Alloc(4, hal.OnDevice)) },
		"never freed: map[event:2 instance:1]":  func(b bench) { must(b.Record([]hal.Step{transfer(b.local(1))}, true)) },
		"GPU 0 was never released":              func(b bench) { must(b.open("")) },
		"is not a live event":                   inContext(func(b bench, draft graph) error { return b.api.EventDestroy(event(draft)) }),
		"is not from cuMemAlloc":                inContext(func(b bench, _ graph) error { return b.api.MemFree(address(b.host(1))) }),
		"17 bytes at 0 are not within":          wrongCopy(func(c *memcpy3DV2) { c.WidthInBytes++ }),
		"is not in pinned memory":               wrongCopy(func(c *memcpy3DV2) { c.SrcHost = unsafe.Pointer(new([16]byte)) }),
		"is not of one plain row":               wrongCopy(func(c *memcpy3DV2) { c.Depth = 0 }),
		"scale takes 4 parameters, and is given 3": func(b bench) {
			s := b.scale(b.local(32), b.local(32), 1, 1)
			s.Params = s.Params[:1]
			_, _ = b.Record([]hal.Step{s}, false)
		},
		"cuStreamSynchronize: kernel scale": func(b bench) { _ = b.record(false, b.scale(b.local(32), b.local(64), 1, 1)).Run() },
		"is not in a live allocation": func(b bench) {
			x := b.local(1)
			g := b.record(false, transfer(x))
			x.Buffer.Close()
			_ = g.Run()
		},
		"is not a live module": func(b bench) {
			g := b.record(false, b.scale(b.local(32), b.local(32), 1, 1))
			must(0, b.with(func() error { return b.api.ModuleUnload(b.kernels["1"].module) }))
			_ = g.Run()
		},
		"its work was never waited for": inContext(func(b bench, _ graph) error {
			return b.api.GraphLaunch(b.record(false, transfer(b.local(1))).exec, b.stream)
		}),
	} {
		var said strings.Builder
		skipped := false
		t.Run(want, func(t *testing.T) {
			defer func() { skipped = t.Skipped() }()
			cutest.Install(complaints{t, &said})
			misuse(newBench(t))
		})
		if !skipped && !strings.Contains(said.String(), want) {
			t.Errorf("got %q, want %q", said.String(), want)
		}
	}
}

func TestTheStandInNeedsInit(t *testing.T) {
	var api *functions
	t.Run("an earlier test", func(t *testing.T) {
		cutest.Install(t)
		api = newBench(t).api
	})
	var said strings.Builder
	cutest.Install(complaints{t, &said})
	if err := api.DeviceGetCount(new(int32)); err == nil || !strings.Contains(said.String(), "cuInit has not succeeded") {
		t.Errorf("got %v and %q", err, said.String())
	}
}

func TestTheStandInRunsNothingUntilASynchronise(t *testing.T) {
	cutest.Install(t)
	b := newBench(t)
	x := b.host(4)
	g := b.record(false, transfer(x))
	must(0, b.with(func() error { return b.api.GraphLaunch(g.exec, b.stream) }))
	if runtime.Gosched(); !counts(x, 0xffffffff, 0) {
		t.Errorf("after the launch: %x", words(x))
	}
	if must(0, b.with(func() error { return b.api.StreamSynchronize(b.stream) })); !counts(x, 0, 0) {
		t.Errorf("after the synchronise: %x", words(x))
	}
}
