package cuda_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/crown/crown/codegen/abi"
	catalogue "github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/gpu/cuda"
	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/ir"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// scale is out[i] = in[i] * times + plus.
func scale() *hal.Kernel {
	return &hal.Kernel{
		Variant: abi.Variant{Name: "scale_test", Hash: "1"}, Program: &ir.Kernel{Name: "scale", Lanes: 32},
		Code: must(os.ReadFile("testdata/scale.ptx")),
	}
}

// An outcome is what [exercise] saw.
type outcome struct {
	results []uint32 // of each run
	times   []time.Duration
}

// exercise makes every kind of call on the best device, and closes all that it opens however it ends. Run n, from 0,
// gives 2(n + 1) and 3(n + 10) + 1.
func exercise(runs int, timed bool) (s outcome, err error) {
	found, err := cuda.Candidates()
	if err != nil {
		return s, err
	}
	driver, err := found[0].Open("")
	if err != nil {
		return s, err
	}
	defer func() { must(0, driver.Close()) }()
	var r []hal.Range
	for _, where := range []hal.Memory{hal.ToDevice, hal.ToDevice, hal.OnDevice, hal.OnDevice, hal.Staging, hal.Staging} {
		b, err := driver.Alloc(512, where)
		if err != nil {
			return s, err
		}
		defer b.Close()
		r = append(r, hal.Range{Buffer: b, Offset: 256, Size: 256})
	}
	call := func(in, out hal.Range, times, plus uint32, wait bool) hal.Step {
		return hal.Step{Kernel: scale(), Ranges: []hal.Range{in, out}, Params: []uint32{times, plus}, Grid: [3]int{2, 1, 1}, Wait: wait}
	}
	recording, err := driver.Record([]hal.Step{
		call(r[0], r[2], 2, 0, true), call(r[1], r[3], 3, 0, false), {Ranges: r[4:5]},
		{Ranges: []hal.Range{r[2], r[4]}, Wait: true}, call(r[3], r[5], 1, 1, false),
	}, timed)
	if err != nil {
		return s, err
	}
	defer recording.Close()
	const last = 508
	for n := range uint32(runs) {
		binary.LittleEndian.PutUint32(r[0].Buffer.Bytes()[last:], n+1)
		binary.LittleEndian.PutUint32(r[1].Buffer.Bytes()[last:], n+10)
		if err := recording.Run(); err != nil {
			return s, err
		}
		s.results = append(s.results, binary.LittleEndian.Uint32(r[4].Buffer.Bytes()[last:]), binary.LittleEndian.Uint32(r[5].Buffer.Bytes()[last:]))
	}
	if timed {
		s.times, err = recording.Times()
	}
	return s, err
}

func TestEachRunSeesWhatTheHostLastWrote(t *testing.T) {
	standIn := cutest.Install(t)
	if got := must(exercise(3, false)).results; !slices.Equal(got, []uint32{2, 31, 4, 34, 6, 37}) {
		t.Errorf("got %v", got)
	}
	for function, want := range map[string]int{
		"cuModuleLoadDataEx": 1, "cuGraphInstantiateWithFlags": 1, "cuGraphLaunch": 3, "cuStreamSynchronize": 3,
		"cuGraphAddMemcpyNode": 3, "cuEventCreate": 0,
	} {
		if got := standIn.Calls(function); got != want {
			t.Errorf("%d calls of %s, want %d", got, function, want)
		}
	}
}

func TestTimesLeaveOutTheDriversOwnCopies(t *testing.T) {
	cutest.Install(t)
	s, want := must(exercise(1, true)), []time.Duration{1064, 1064, 1256, 1256, 1064}
	if !slices.EqualFunc(s.times, want, func(a, b time.Duration) bool { return (a - b).Abs() <= 1 }) || !slices.Equal(s.results, []uint32{2, 31}) {
		t.Errorf("got %v, want the times %v", s, want)
	}
}

func TestCandidatesComeBestFirst(t *testing.T) {
	cutest.Install(t, cutest.Version(12040), cutest.Capability(70), cutest.Memory(32<<30),
		cutest.Another(87, 64<<30), cutest.Attribute("INTEGRATED", 1),
		cutest.Another(75, 8<<30),
		cutest.Another(90, 80<<30), cutest.Attribute("COMPUTE_MODE", 2),
		cutest.Another(120, 12<<30))
	var got []string
	found := must(cuda.Candidates())
	for _, c := range found {
		got = append(got, fmt.Sprint(c.Box.Model, c.Box.Features, c.Memory>>30, c.Unfit))
	}
	want := []string{
		"Stand-in GPU 4[sm_120] 12 <nil>", "Stand-in GPU 2[sm_75] 8 <nil>", "Stand-in GPU 1[sm_87] 64 <nil>",
		"Stand-in GPU 3[sm_90] 80 its compute mode is \"prohibited\", which `nvidia-smi -c DEFAULT` changes",
		"Stand-in GPU 0[sm_70] 32 its compute capability is 7.0, and the kernels need 7.5",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if c := found[1]; c.Box.Device != "cuda" || c.Box.Driver != "CUDA 12.4" || c.Target != catalogue.CUDA(75) {
		t.Errorf("got %+v", c.Info)
	}
	must(exercise(1, false)) // which the first in the driver's order could not compile
}

// The check runs an emitted kernel on staging memory, so it tries the order of parameters and the block's size too.
func TestTheStartUpCheckTellsAGoodDriverFromABadOne(t *testing.T) {
	for name, settings := range map[string][]cutest.Setting{"good": nil, "bad": {cutest.Drop("")}} {
		t.Run(name, func(t *testing.T) {
			cutest.Install(t, settings...)
			driver := must(must(cuda.Candidates())[0].Open(""))
			defer func() { must(0, driver.Close()) }()
			target := driver.Info().Target
			entries := target.Entries()
			k := must(hal.Emit(target, entries[slices.IndexFunc(entries, func(e catalogue.Entry) bool { return e.Kernel.Name == "RMSNorm" })]))
			if err := hal.Check(driver, k, 1); name == "bad" {
				expect(t, err, nil, "the driver computes "+k.Name+" wrongly")
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}
