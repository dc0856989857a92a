package device_test

import (
	"bytes"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/verify"
	"github.com/crown/crown/internal/compiler/contract"
	"github.com/crown/crown/internal/compiler/native"
	"github.com/crown/crown/internal/compute"
	"github.com/crown/crown/internal/testing/cutest"
	"github.com/crown/crown/internal/testing/loops"
	"github.com/crown/crown/internal/testing/mtltest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/internal/testing/vktest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/device"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile(pattern).MatchString(err.Error()) {
		t.Errorf("got error %v, want %s", err, pattern)
	}
}

// closing closes something when the test ends. The stand-ins fail a test that leaves anything open.
func closing[T interface{ Close() error }](t *testing.T, v T, err error) T {
	t.Helper()
	check(t, err)
	t.Cleanup(func() { check(t, v.Close()) })
	return v
}

func open(t *testing.T, name string) *device.Device {
	t.Helper()
	t.Setenv("CROWN_HOME", t.TempDir())
	d, err := device.Open(name)
	return closing(t, d, err)
}

func compile(t *testing.T, d *device.Device, name string, describe func(*ir.Builder)) *device.Kernel {
	t.Helper()
	k, err := d.Compile(name, describe)
	return closing(t, k, err)
}

func upload[T device.Element](t *testing.T, d *device.Device, data ...T) *device.Buffer[T] {
	t.Helper()
	b, err := device.Upload(d, data)
	return closing(t, b, err)
}

func wantContents[T device.Element](t *testing.T, b *device.Buffer[T], want ...T) {
	t.Helper()
	got := make([]T, b.Len())
	if err := b.Download(got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and error %v, want %v", got, err, want)
	}
}

func onEveryDevice(t *testing.T, test func(t *testing.T, d *device.Device, name string)) {
	for _, bed := range []struct {
		name    string
		install func(*testing.T)
	}{
		{"cpu", func(*testing.T) {}},
		{"vulkan", func(t *testing.T) { vktest.Setenv(t) }},
		{"cuda", func(t *testing.T) { cutest.Install(t) }},
		{"metal", func(t *testing.T) { mtltest.Install(t) }},
	} {
		t.Run(bed.name, func(t *testing.T) {
			bed.install(t)
			test(t, open(t, bed.name), bed.name)
		})
	}
}

// compare runs a kernel on uploads of its arguments, and compares what it leaves with what the interpreter does.
func compare(d *device.Device, kernel *device.Kernel, k *ir.Kernel, a loops.Args, exact bool) error {
	want, err := a.After(k)
	if err != nil {
		return err
	}
	var args []any
	for _, data := range a.Buffers {
		b, err := device.Upload(d, data)
		if err != nil {
			return err
		}
		defer func() { _ = b.Close() }()
		args = append(args, b)
	}
	if err := kernel.Run(append(args, a.Numbers(k)...)...); err != nil {
		return err
	}
	got := a.Clone().Buffers
	for i, data := range got {
		if err := args[i].(*device.Buffer[byte]).Download(data); err != nil {
			return err
		}
		if exact && !bytes.Equal(data, want[i]) {
			return fmt.Errorf("buffer %d has other bits than the interpreter's", i)
		}
	}
	if exact {
		return nil
	}
	return verify.Near(k, got, want)
}

// padded adds the zeros that the check of bounds asks for. It errs on the safe side where loops are ragged or empty.
func padded(t *testing.T, k *ir.Kernel, a loops.Args) loops.Args {
	t.Helper()
	bounds, err := contract.Analyze(k)
	check(t, err)
	spans, err := bounds.Reach(a.Params, slices.Repeat([]int{math.MaxInt32}, len(a.Buffers)), func(slot int) ([]byte, error) {
		return append(slices.Clip(a.Buffers[slot]), make([]byte, 1<<10)...), nil
	})
	check(t, err)
	for i, data := range a.Buffers {
		a.Buffers[i] = append(data, make([]byte, max(spans[i][1]-len(data), 0))...)
	}
	return a
}

func checkCase(t *testing.T, d *device.Device, c loops.Case, exact bool, sizes [][]int) {
	t.Helper()
	kernel, k := compile(t, d, c.Name, c.Describe), c.Kernel()
	for seed, size := range sizes {
		a := c.Args(seed, size...)
		if strings.HasPrefix(c.Name, "Random") {
			a = padded(t, k, a)
		}
		if err := compare(d, kernel, k, a, exact); err != nil {
			t.Errorf("%v, at %v: %v", kernel, size, err)
			return
		}
	}
}

func TestTheGalleryEqualsTheInterpreter(t *testing.T) {
	sizes := [][]int{{0}, {1}, {0, 5, 2}, {5, 0, 2}, {3, 2, 0}, {17, 33, 7}, {2, 64, 16}, {70, 3, 35}, {9, 70, 1}}
	for n := 0; testenv.Full() && n <= 70; n++ {
		sizes = append(sizes, []int{n}, []int{n, 70 - n, n * 29 % 71})
	}
	onEveryDevice(t, func(t *testing.T, d *device.Device, name string) {
		for _, c := range loops.Gallery() {
			if !c.Wide || name == "cpu" {
				checkCase(t, d, c, name == "cpu", sizes)
				continue
			}
			_, err := d.Compile(c.Name, c.Describe)
			wantError(t, err, `(distances|axpy).go:\d+: .* has no (int|float)64`)
		}
	})
}

func TestRandomDescriptionsEqualTheInterpreter(t *testing.T) {
	first := 0
	onEveryDevice(t, func(t *testing.T, d *device.Device, name string) {
		count := 8
		if testenv.Full() {
			count = 100
		}
		for seed := first; seed < first+count; seed++ {
			c := loops.Random(seed, loops.Options{AnyOrder: name != "cpu", PopCount: true, Wide: name == "cpu"})
			checkCase(t, d, c, name == "cpu", [][]int{{0}, {1}, {seed % 3, 4, 0}, {7, 5, 9}, {seed % 71, 3, 18}, {2, 70 - seed%71, 5}, {3, 2, 37}})
		}
		first += count
	})
}

func TestAGridMayPassTheDevicesLimit(t *testing.T) {
	const rows = 1<<16 + 5
	vktest.Setenv(t)
	d, c := open(t, "vulkan"), loops.Named("SpMV")
	kernel := compile(t, d, c.Name, c.Describe)
	if !strings.HasSuffix(kernel.String(), "row: grid") {
		t.Fatalf("%v should have a workgroup for each row", kernel)
	}
	check(t, compare(d, kernel, c.Kernel(), c.Args(0, rows, 2), false))
}

func TestLavapipeIsGivenNoLoopThatItWouldCutShort(t *testing.T) {
	vktest.Setenv(t)
	d := open(t, "vulkan")
	kernel := compile(t, d, "Count", func(b *ir.Builder) {
		m, n := b.Size("m"), b.Size("n")
		b.Output("out").Array(ir.I32).Set(b.Int(0), b.Accumulate("i", m, b.Int(0), func(_, count ir.Value) ir.Value {
			return b.Accumulate("j", n, count, func(_, count ir.Value) ir.Value { return count.Add(1).Or(count.Shr(30)) })
		}))
	})
	out := upload[int32](t, d, 0)
	check(t, kernel.Run(out, 255, 254))
	wantContents(t, out, 255*254)
	wantError(t, kernel.Run(out, 256, 255), "stops a thread's loops after 65535 turns")
}

func gather(b *ir.Builder) {
	index, x, out := b.Input("index").Array(ir.I32), b.Input("x").Array(ir.I32), b.Output("out").Array(ir.I32)
	b.For("i", b.Size("n"), func(i ir.Value) { out.Set(i, x.At(index.At(i))) })
}

func TestBadCallsAreErrors(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, d *device.Device, _ string) {
		kernel := compile(t, d, "Gather", gather)
		index, x, out := upload[int32](t, d, 2, 0), upload[int32](t, d, 5, 6, 7), upload[int32](t, d, -1, -1)
		closed := upload[int32](t, d, 1, 2, 3)
		check(t, closed.Close())
		for want, args := range map[string][]any{
			`^kernel Gather: buffer out has 4 bytes`:         {index, x, upload[int32](t, d, 0), 2},
			`index\[0\] is 2: buffer x has 8 bytes`:          {index, upload[int32](t, d, 0, 0), out, 2},
			`index\[1\] is -1`:                               {upload[int32](t, d, 0, -1), x, out, 2},
			`buffer x is a \[\]float32, but its elements`:    {index, upload[float32](t, d, 1, 2, 3), out, 2},
			`buffer x is on another device`:                  {index, upload[int32](t, open(t, "cpu"), 1, 2, 3), out, 2},
			`buffers index and out are the same`:             {index, x, index, 2},
			`buffer x is closed`:                             {index, closed, out, 2},
			`buffer x is a \[\]int32: upload it`:             {index, []int32{1, 2, 3}, out, 2},
			`buffer out is <nil>`:                            {index, x, nil, 2},
			`buffer index is .*want a buffer`:                {new(device.Buffer[int32]), x, out, 2},
			`buffer x is .*want a buffer`:                    {index, (*device.Buffer[int32])(nil), out, 2},
			`parameter n is -1`:                              {index, x, out, -1},
			`takes 4 arguments \(index, x, out, n\), not 2$`: {index, x},
		} {
			wantError(t, kernel.Run(args...), want)
		}
		wantContents(t, out, -1, -1)
		check(t, kernel.Run(index, x, out, 2))
		wantContents(t, out, 7, 5)

		_, err := device.Alloc[float32](d, -1)
		wantError(t, err, "cannot have -1 elements")
		_, err = device.Alloc[float32](d, 1<<29)
		wantError(t, err, "2 GiB")
		_, err = d.Compile("two words", gather)
		wantError(t, err, "a name is a letter")
		wantError(t, x.Upload(make([]int32, 4)), "the slice has 4 elements, and the buffer only 3")
		wantError(t, closed.Download(nil), "the buffer is closed")
	})
}

func TestIndexesAreCheckedAgainOnceTheyChange(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, d *device.Device, _ string) {
		kernel, writer := compile(t, d, "Gather", gather), compile(t, d, "Writer", gather)
		index, x, out := upload[int32](t, d, 1, 0), upload[int32](t, d, 1, 9), upload[int32](t, d, 0, 0)
		check(t, kernel.Run(index, x, out, 2))
		check(t, index.Upload([]int32{2}))
		wantError(t, kernel.Run(index, x, out, 2), `index\[0\] is 2`)
		check(t, index.Upload([]int32{0}))
		check(t, kernel.Run(index, x, out, 2))
		check(t, writer.Run(upload[int32](t, d, 0, 1), x, index, 2))
		wantError(t, kernel.Run(index, x, out, 2), `index\[1\] is 9`)
	})
}

func TestIndexesAreDownloadedOnce(t *testing.T) {
	metal := mtltest.Install(t)
	d := open(t, "metal")
	kernel, index, out := compile(t, d, "Gather", gather), upload[int32](t, d, 1, 0), upload[int32](t, d, 0, 0)
	before := metal.Counts().Blitted
	for _, n := range []int{2, 2, 1} {
		check(t, kernel.Run(index, index, out, n))
	}
	if got := metal.Counts().Blitted - before; got != 8 {
		t.Errorf("%d bytes were copied, want 8", got)
	}
}

func TestACopyMayBeShortOrLong(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, d *device.Device, _ string) {
		zeros, err := device.Alloc[uint16](d, 3)
		wantContents(t, closing(t, zeros, err), 0, 0, 0)

		b := upload[byte](t, d, 1, 2, 3, 4, 5, 6, 7)
		check(t, b.Upload([]byte{9, 9, 9, 9, 9}))
		wantContents(t, b, 9, 9, 9, 9, 9, 6, 7)

		long := bytes.Repeat([]byte("eleven long"), 800_001)
		got := make([]byte, len(long)-2)
		if err := upload(t, d, long...).Download(got); err != nil || !bytes.HasPrefix(long, got) {
			t.Errorf("a copy of %d bytes differs, with error %v", len(long), err)
		}
	})
}

func TestADeviceOutlivesItsCloseWhileItHasUsers(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, d *device.Device, _ string) {
		kernel, index, out := compile(t, d, "Gather", gather), upload[int32](t, d, 1, 0), upload[int32](t, d, 7, 7)
		check(t, d.Close())
		_, err := device.Alloc[byte](d, 1)
		wantError(t, err, "the device is closed")
		_, err = d.Compile("Gather", gather)
		wantError(t, err, "the device is closed")

		check(t, kernel.Run(index, index, out, 2))
		wantContents(t, out, 0, 1)
		check(t, kernel.Close())
		wantError(t, kernel.Run(index, index, out, 2), "kernel Gather is closed")
	})
}

func TestBuffersCountAgainstTheGPUsMemory(t *testing.T) {
	mtltest.Install(t, mtltest.Memory(1<<20))
	d := open(t, "metal")
	first, err := device.Alloc[byte](d, 600<<10)
	check(t, err)
	_, err = device.Alloc[byte](d, 600<<10)
	wantError(t, err, "too little memory: it takes 614400 bytes")
	check(t, first.Close())
	second, err := device.Alloc[byte](d, 600<<10)
	closing(t, second, err)
}

func TestKernelsTakeTurnsWithAModel(t *testing.T) {
	vktest.Setenv(t)
	for _, name := range []string{"cpu", "vulkan"} {
		d, c := open(t, name), loops.Named("Dots")
		m, err := runtime.Open(t.Context(), "random:tiny-llama", runtime.Options{On: d, Context: 64, Tune: "off"})
		closing(t, m, err)
		kernel, errs := compile(t, d, c.Name, c.Describe), make([]error, 4)
		var group sync.WaitGroup
		for i := range errs {
			group.Go(func() {
				for n := 0; n < 5 && errs[i] == nil; n++ {
					errs[i] = compare(d, kernel, c.Kernel(), c.Args(i, 20+n), true)
				}
			})
		}
		for _, err := range m.Generate(t.Context(), runtime.Request{Prompt: "a", Params: runtime.Params{MaxTokens: 8}}) {
			if err != nil {
				t.Error(err)
			}
		}
		group.Wait()
		for _, err := range errs {
			check(t, err)
		}
	}
}

func TestACPUThatRefusesCodeSaysWhatToDo(t *testing.T) {
	defer native.Refuse()()
	_, err := open(t, "cpu").Compile("Gather", gather)
	wantError(t, err, "does not allow executable memory.*codegen/generate")
}

// This is what package tune does.
func TestAnotherScheduleCanBeTriedAndInstalled(t *testing.T) {
	onEveryDevice(t, func(t *testing.T, d *device.Device, _ string) {
		kernel := compile(t, d, "Gemm", gemm)
		k := (*compute.Kernel)(kernel)
		a, c := upload[float32](t, d, 1, 2, 3, 4), upload[float32](t, d, 0, 0, 0, 0)
		space, err := k.Space(map[string]int{"m": 2})
		check(t, err)
		starts := space.Starts()
		p, err := k.Compile(starts[len(starts)-1], nil)
		check(t, err)
		_, err = k.Compile(starts[0].With("i", codegen.Tile, 1000), nil)
		wantError(t, err, "tile is 1000")

		trial, err := k.Trial(a, a, c, 2, 2, 2)
		closing(t, trial, err)
		want, err := loops.Args{Buffers: trial.Before, Params: trial.Params}.After(k.Description())
		check(t, err)
		got, err := trial.Result(p)
		check(t, err)
		check(t, verify.Near(k.Description(), got, want))
		if took, err := trial.Time(p); err != nil || took < 0 || took == 0 && p.GPU != nil {
			t.Errorf("it took %v, with error %v", took, err)
		}
		wantContents(t, c, 0, 0, 0, 0)

		check(t, k.Install(p))
		check(t, kernel.Run(a, a, c, 2, 2, 2))
		wantContents(t, c, 7, 10, 15, 22)
		if !strings.HasSuffix(kernel.String(), ": "+p.Schedule) {
			t.Errorf("got %v, want the schedule %s", kernel, p.Schedule)
		}
	})
}
