package runtime_test

import (
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/crown/crown/runtime"
	"github.com/crown/crown/runtime/device"
	"github.com/crown/crown/runtime/internal/weights/synth"
)

func openDevice(t *testing.T, name string) *device.Device {
	d, err := device.Open(name)
	must(t, err)
	t.Cleanup(func() { must(t, d.Close()) })
	return d
}

// helperThreads counts the goroutines that a wait group has started, as those of a CPU device are.
func helperThreads(t *testing.T) int {
	var stacks strings.Builder
	must(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
	return strings.Count(stacks.String(), "created by sync.(*WaitGroup).Go")
}

func TestModelsOnOneDeviceRunAtOnceWithTheirOwnBits(t *testing.T) {
	on, tokens := openDevice(t, "cpu"), randomTokens(1, 60)
	for i, arch := range []string{"llama", "qwen35moe", "gemma3"} {
		path := writeModel(t, synth.Tiny(arch), "Q4_0")
		want := allLogits(t, openModel(t, path, runtime.Options{Threads: 1}), tokens, len(tokens))
		m := openModel(t, path, runtime.Options{On: on, Threads: 2 + i})
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			must(t, sameBits(allLogits(t, m, tokens, 3), want))
		})
	}
}

func TestADraftModelSharesItsTargetsThreads(t *testing.T) {
	path, before := writeModel(t, synth.Tiny("llama"), "Q4_0"), helperThreads(t)
	openModel(t, path, runtime.Options{DraftModel: path, Threads: 9})
	if n := helperThreads(t) - before; n < 1 || n >= 2*8 {
		t.Errorf("%d threads have started, and one team has 8 beside the caller", n)
	}
}

func TestModelsOnOneDeviceShareItsMemory(t *testing.T) {
	shape := synth.Tiny("llama")
	shape.Layers = 4 // which makes 9 MiB of weights
	t.Setenv("CROWN_MEMORY", "16")
	path, o := writeModel(t, shape, "F32"), runtime.Options{On: openDevice(t, "cpu"), Context: 32}
	first := openModel(t, path, o)
	_, err := runtime.Open(t.Context(), path, o)
	wantError(t, err, "the weights need", "smaller model")
	must(t, first.Close())
	openModel(t, path, o)
}

func TestADeviceLastsUntilItsLastModelIsClosed(t *testing.T) {
	on, tokens := openDevice(t, "cpu"), randomTokens(1, 20)
	m := openModel(t, "random:tiny-llama", runtime.Options{On: on, Threads: 2})
	want := allLogits(t, m, tokens[:1], 1)
	must(t, on.Close())
	must(t, on.Close())
	other := openModel(t, "random:tiny-llama", runtime.Options{On: on, Threads: 2})
	must(t, m.Close())
	must(t, sameBits(allLogits(t, other, tokens, len(tokens))[:1], want))
	must(t, other.Close())
	_, err := runtime.Open(t.Context(), "random:tiny-llama", runtime.Options{On: on})
	wantError(t, err, "closed")
}

func TestADeviceIsNamedOnce(t *testing.T) {
	_, err := runtime.Open(t.Context(), "random:tiny-llama", runtime.Options{On: openDevice(t, "cpu"), Device: "cuda"})
	wantError(t, err, `"cuda"`, "leave Device empty")
	_, err = device.Open("tpu")
	wantError(t, err, "tpu", "vulkan")
}
