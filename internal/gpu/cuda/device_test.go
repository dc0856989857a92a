package cuda

import (
	"bytes"
	_ "embed"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

//go:embed testdata/scale.ptx
var scalePTX string

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A bench is an open device. All that it makes is closed with the test.
type bench struct {
	*driver
	t testing.TB
}

func benchOn(t testing.TB, c hal.Candidate) bench {
	d := must(c.Open(""))
	t.Cleanup(func() { must(0, d.Close()) })
	return bench{d.(*driver), t}
}

func newBench(t testing.TB) bench { return benchOn(t, must(Candidates())[0]) }

func (b bench) whole(words int, where hal.Memory) hal.Range {
	buffer := must(b.Alloc(4*words, where))
	b.t.Cleanup(buffer.Close)
	return hal.Range{Buffer: buffer, Size: 4 * words}
}

func (b bench) host(words int) hal.Range  { return b.whole(words, hal.Staging) }
func (b bench) local(words int) hal.Range { return b.whole(words, hal.OnDevice) }

func (b bench) scale(in, out hal.Range, times, plus uint32) hal.Step {
	k := &hal.Kernel{Variant: abi.Variant{Hash: "1"}, Program: &ir.Kernel{Name: "scale", Lanes: 32}, Code: []byte(scalePTX)}
	return hal.Step{Kernel: k, Ranges: []hal.Range{in, out}, Params: []uint32{times, plus}, Grid: [3]int{out.Size / 128, 1, 1}, Wait: true}
}

func (b bench) record(timed bool, steps ...hal.Step) *recording {
	g := must(b.Record(steps, timed))
	b.t.Cleanup(g.Close)
	return g.(*recording)
}

func (b bench) run(steps ...hal.Step) {
	b.t.Helper()
	if err := b.record(false, steps...).Run(); err != nil {
		b.t.Fatal(err)
	}
}

func transfer(ranges ...hal.Range) hal.Step { return hal.Step{Ranges: ranges, Wait: true} }

func beside(s hal.Step) hal.Step {
	s.Wait = false
	return s
}

func words(r hal.Range) []uint32 {
	return unsafe.Slice((*uint32)(unsafe.Pointer(&r.Buffer.Bytes()[r.Offset])), r.Size/4)
}

func fill(r hal.Range, first uint32) {
	for i := range words(r) {
		words(r)[i] = first + uint32(i)
	}
}

// counts reports whether a range holds first, first + step, and so on.
func counts(r hal.Range, first, step uint32) bool {
	for i, word := range words(r) {
		if word != first+step*uint32(i) {
			return false
		}
	}
	return true
}

func TestTheTestKernelIsPTX(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), testenv.Tool(t, "ptxas"), "-o", filepath.Join(t.TempDir(), "o"), "testdata/scale.ptx").CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

func TestAGraphReplaysOnNewInput(t *testing.T) {
	driver := cutest.Install(t)
	b := newBench(t)
	in, out, x, y := b.host(64), b.host(64), b.local(64), b.local(128)
	y.Offset, y.Size = 256, 256
	steps := []hal.Step{transfer(in, x), b.scale(x, y, 3, 1), b.scale(y, x, 2, 0xffff0000), transfer(x, y), transfer(y, out)}
	g := b.record(false, steps...)
	clear(steps[1].Params)
	runtime.GC()
	for first := range uint32(5) {
		fill(in, first)
		if err := g.Run(); err != nil || !counts(out, 6*first+2+0xffff0000, 6) {
			t.Fatalf("run %d gives %v, %x", first, err, words(out))
		}
	}
	if got := []int{driver.Instantiations(), driver.Launches(), driver.Calls("cuStreamSynchronize")}; !slices.Equal(got, []int{1, 5, 5}) {
		t.Errorf("instantiations, launches and synchronises: %v", got)
	}
}

func TestZeroingAndCopyingKeepToTheirRanges(t *testing.T) {
	cutest.Install(t)
	b := newBench(t)
	for _, part := range [][2]int{{0, 32}, {4, 8}, {3, 8}, {4, 7}, {31, 1}} {
		host, local, back := b.host(8), b.local(8), b.host(8)
		want := bytes.Repeat([]byte{7}, 32)
		copy(host.Buffer.Bytes(), want)
		b.run(transfer(host, local), transfer(local.From(part[0]).First(part[1])), transfer(local, back))
		if clear(want[part[0]:][:part[1]]); !bytes.Equal(back.Buffer.Bytes(), want) {
			t.Errorf("zeroing %v gives %v", part, back.Buffer.Bytes())
		}
		b.run(transfer(host.From(part[0]).First(part[1]), back.From(part[0]).First(part[1])))
		if !bytes.Equal(back.Buffer.Bytes(), host.Buffer.Bytes()) {
			t.Errorf("copying %v back gives %v", part, back.Buffer.Bytes())
		}
	}
}

// Each step reads what one of the phase before wrote, and all pairings are tried, so a missing edge would give poison.
func TestAPhaseWaitsForAllOfTheLast(t *testing.T) {
	driver := cutest.Install(t)
	b := newBench(t)
	widths := []int{3, 2, 1, 3, 3, 1}
	for turn := range 3 {
		var steps []hal.Step
		last := []hal.Range{b.host(32)}
		fill(last[0], 0)
		for _, width := range widths {
			var outs []hal.Range
			for i := range width {
				outs = append(outs, b.host(32))
				steps = append(steps, b.scale(last[(i+turn)%len(last)], outs[i], 1, 1))
				steps[len(steps)-1].Wait = i == 0
			}
			last = outs
		}
		b.run(steps...)
		for i, s := range steps {
			if first := words(s.Ranges[0])[0]; first >= uint32(len(widths)) || !counts(s.Ranges[1], first+1, 1) {
				t.Errorf("turn %d: step %d ran too soon", turn, i)
			}
		}
	}
	if joins := driver.Calls("cuGraphAddEmptyNode"); joins != 3*2 {
		t.Errorf("%d joins", joins)
	}
}

func TestOverlappingStepsHaveNoOrder(t *testing.T) {
	cutest.Install(t)
	b := newBench(t)
	x, y, z := b.host(32), b.host(32), b.host(32)
	fill(x, 0)
	if b.run(transfer(x, y), beside(transfer(y, z))); !counts(y, 0, 1) || !counts(z, 0xffffffff, 0) {
		t.Errorf("the second copy did not go first: %x", words(z))
	}
}

func TestTimesAreEachStepsOwn(t *testing.T) {
	cutest.Install(t)
	b := newBench(t)
	x, y := b.local(1024), b.local(64)
	g := b.record(true, transfer(x), beside(transfer(y)), b.scale(x, y, 1, 0))
	if _, err := g.Times(); err == nil {
		t.Error("there are times before a run")
	}
	for range 2 {
		if err := g.Run(); err != nil {
			t.Fatal(err)
		}
		want := []time.Duration{1000 + 4096, 1000 + 256, 1000 + 64}
		if got := must(g.Times()); !slices.EqualFunc(got, want, func(a, b time.Duration) bool { return (a - b).Abs() <= 1 }) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

// onNewThread runs f on a thread that ends with it, while the caller's own is kept from it.
func onNewThread(f func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var group sync.WaitGroup
	group.Go(func() {
		runtime.LockOSThread()
		f()
	})
	group.Wait()
}

func TestEveryCallMayComeFromAnotherThread(t *testing.T) {
	cutest.Install(t)
	var b bench
	var x hal.Range
	var g *recording
	for _, f := range []func(){
		func() { b = newBench(t) },
		func() { x = b.host(32) },
		func() { g = b.record(true, transfer(x), b.scale(x, x, 1, 9)) },
		func() { must(0, g.Run()) },
		func() {
			if len(must(g.Times())) != 2 || !counts(x, 9, 0) {
				t.Errorf("got %v", words(x))
			}
		},
		func() { g.Close() }, func() { x.Buffer.Close() }, func() { must(0, b.Close()) },
	} {
		onNewThread(f)
	}
}

// Goroutines that wait for the stand-in's lock wake on any thread, and two GPUs have two contexts to mix up.
func TestGoroutinesShareDevices(t *testing.T) {
	cutest.Install(t, cutest.Another(90, 1<<20))
	var group sync.WaitGroup
	for _, c := range must(Candidates()) {
		b := benchOn(t, c)
		for range 4 {
			group.Go(func() {
				x := b.host(32)
				fill(x, 0)
				g := b.record(false, b.scale(x, x, 1, 1))
				for i := range uint32(100) {
					if err := g.Run(); err != nil || !counts(x, i+1, 1) {
						t.Errorf("run %d gives %v, %v", i, err, words(x))
						return
					}
					runtime.Gosched()
				}
			})
		}
	}
	group.Wait()
}

func TestAContextIsHeldAcrossASwitchOfGoroutines(t *testing.T) {
	cutest.Install(t)
	b := newBench(t)
	var group sync.WaitGroup
	for range 16 {
		group.Go(func() {
			err := b.with(func() error {
				time.Sleep(time.Millisecond)
				return b.api.StreamSynchronize(b.stream)
			})
			if err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
}

func TestBadStepsNeverReachTheDriver(t *testing.T) {
	driver := cutest.Install(t)
	b := newBench(t)
	x, closed, foreign := b.local(64), b.local(64), newBench(t)
	closed.Buffer.Close()
	with := func(change func(*hal.Step)) hal.Step {
		s := b.scale(x, x, 1, 1)
		change(&s)
		return s
	}
	for want, s := range map[string]hal.Step{
		"buffer 0: it is not an open buffer":       transfer(closed),
		"buffer 1: it is not an open buffer":       transfer(x, foreign.local(64)),
		"8 bytes at 252 are not within its":        transfer(x.From(252).First(8)),
		"4 bytes at -4":                            transfer(x.From(-4).First(4)),
		"0 bytes at 0":                             transfer(x.From(0).First(0)),
		"copies 256 bytes into 128":                transfer(x, b.local(32)),
		"the 8 bytes at 0 overlap":                 transfer(x.From(0).First(8), x.From(4).First(8)),
		"cannot have 2 buffers and the grid":       with(func(s *hal.Step) { s.Kernel = nil }),
		"65536 workgroups along y, but the device": with(func(s *hal.Step) { s.Grid[1] = 1 << 16 }),
		"0 workgroups along z":                     with(func(s *hal.Step) { s.Grid[2] = 0 }),
	} {
		if _, err := b.Record([]hal.Step{s}, false); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if n := driver.Calls("cuGraphCreate"); n > 0 {
		t.Errorf("%d graphs were begun", n)
	}
	wide := with(func(s *hal.Step) { s.Kernel.Program.Lanes = 2048 })
	if _, err := b.Record([]hal.Step{wide}, false); err == nil || !strings.Contains(err.Error(), "a block has 2048 threads") {
		t.Errorf("got %v", err)
	}
	g := b.record(false, transfer(x))
	g.Close()
	_, noSteps := b.Record(nil, false)
	_, noBytes := b.Alloc(0, hal.Staging)
	_, noTimes := g.Times()
	if i := slices.Index([]error{noSteps, noBytes, noTimes, g.Run()}, nil); i >= 0 {
		t.Errorf("misuse %d passes", i)
	}
}
