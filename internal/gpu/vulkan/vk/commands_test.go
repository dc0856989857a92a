package vk_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/gpu/vulkan/vk"
	"github.com/crown/crown/internal/testing/vktest"
)

// owned closes what was made when the test ends.
func owned[T interface{ Close() }](t *testing.T, made T, err error) T {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(made.Close)
	return made
}

func buffer(t *testing.T, allocate func(int) (*vk.Buffer, error), size int) *vk.Buffer {
	t.Helper()
	b, err := allocate(size)
	return owned(t, b, err)
}

func recorded(t *testing.T, record func(...vk.Dispatch) (*vk.Commands, error), dispatches ...vk.Dispatch) *vk.Commands {
	t.Helper()
	c, err := record(dispatches...)
	return owned(t, c, err)
}

func run(t *testing.T, c *vk.Commands) {
	t.Helper()
	if err := c.Run(); err != nil {
		t.Fatal(err)
	}
}

func part(b *vk.Buffer, offset, size int) vk.Range {
	return vk.Range{Buffer: b, Offset: offset, Size: size}
}

func transfer(ranges ...vk.Range) vk.Dispatch { return vk.Dispatch{Buffers: ranges} }

func words(values ...uint32) []byte { return must(binary.Append(nil, binary.LittleEndian, values)) }

func TestThereAndBackAgain(t *testing.T) {
	for name, settings := range map[string][]vktest.Setting{"shared memory": nil, "discrete": {vktest.Discrete}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, settings...)
			up, local, down := buffer(t, r.NewBuffer, 24), buffer(t, r.NewDeviceBuffer, 24), buffer(t, r.NewHostBuffer, 28)
			if local.Size != 24 || local.Bytes != nil || len(down.Bytes) != 28 {
				t.Fatalf("the host sees %d of the device's %d bytes, and %d of its own", len(local.Bytes), local.Size, len(down.Bytes))
			}
			copy(up.Bytes, words(1, 2, 3, 4, 5, 6))
			copy(down.Bytes, words(9))
			step := r.step(0, 6, 10)
			step.Buffers[0] = local.All()
			run(t, recorded(t, r.Record,
				transfer(up.All(), local.All()),
				transfer(part(local, 4, 8)),
				step,
				transfer(part(local, 12, 4), part(local, 16, 4)),
				transfer(local.All(), part(down, 4, 24)),
			))
			if want := words(9, 11, 1, 1, 41, 41, 61); !bytes.Equal(down.Bytes, want) {
				t.Errorf("got %v, want %v", down.Bytes, want)
			}
		})
	}
}

func TestWrongTransfersAreRefused(t *testing.T) {
	r := newRig(t)
	b := r.buffer
	for want, dispatch := range map[string]vk.Dispatch{
		"6 bytes at 0 are not whole words": transfer(part(b, 0, 6)),
		"4 bytes at 2 are not whole words": transfer(part(b, 8, 4), part(b, 2, 4)),
		"not within its 1024":              transfer(part(b, 1024, 4), part(b, 0, 4)),
		"not an open buffer":               transfer(part(nil, 0, 4)),
		"copies 4 bytes into 8":            transfer(part(b, 0, 4), part(b, 8, 8)),
		"overlap":                          transfer(part(b, 0, 8), part(b, 4, 8)),
	} {
		if _, err := r.Record(dispatch); err == nil || strings.Count(err.Error(), want) != 1 {
			t.Errorf("got %v, want an error with %q once", err, want)
		}
	}
}

// Lavapipe would give the right answer, so only the layer can show that Overlap leaves the barrier out.
func TestTheLayerSeesAMissingBarrier(t *testing.T) {
	log := vktest.NewLog(t)
	r := newRig(t, log.Collect)
	for _, overlap := range []bool{false, true} {
		step := r.step(0, 8, 1)
		step.Overlap = overlap
		run(t, recorded(t, r.Record, transfer(r.buffer.All()), step))
		if messages := log.Take(); strings.Contains(messages, "SYNC-HAZARD") != overlap || !overlap && messages != "" {
			t.Errorf("with Overlap %v, the layer says %q", overlap, messages)
		}
	}
}

func TestTimes(t *testing.T) {
	const n = 1 << 20
	r := newRig(t)
	long := r.step(0, n, 3)
	long.Buffers[0] = buffer(t, r.NewDeviceBuffer, 4*n).All()
	commands := recorded(t, r.RecordTimed, r.step(0, 1, 1), long, transfer(r.buffer.All()))
	if _, err := commands.Times(); err == nil {
		t.Error("commands that never ran have times")
	}
	// A busy machine can stretch any dispatch, but not in every run.
	longest := false
	for try := 0; try < 2 || !longest && try < 20; try++ {
		start := time.Now()
		run(t, commands)
		wall := time.Since(start)
		times, err := commands.Times()
		if err != nil || len(times) != 3 || min(times[0], times[1], times[2]) < 0 || times[0]+times[1]+times[2] > wall {
			t.Fatalf("a run of %v gives %v, %v", wall, times, err)
		}
		longest = longest || times[1] > wall/2
	}
	if !longest {
		t.Error("the long dispatch never takes most of a run")
	}

	untimed := recorded(t, r.Record, r.step(0, 1, 1))
	run(t, untimed)
	commands.Close()
	for name, c := range map[string]*vk.Commands{"untimed": untimed, "closed": commands} {
		if _, err := c.Times(); err == nil {
			t.Errorf("%s commands have times", name)
		}
	}
}

// Lavapipe keeps nothing in a cache but the header, which the specification lays out.
func TestTheCacheCarriesOver(t *testing.T) {
	var saved []byte
	for range 2 {
		r := newRig(t)
		if _, err := r.Cache(); err == nil {
			t.Error("a new device has a cache")
		}
		if err := r.UseCache(saved); err != nil {
			t.Fatal(err)
		}
		if r.UseCache(nil) == nil {
			t.Error("a second cache replaces the first")
		}
		pipeline, err := r.NewPipeline(r.code, 1, 2)
		r.pipeline = owned(t, pipeline, err)
		if run(t, recorded(t, r.Record, r.step(0, 1, 1))); r.buffer.Bytes[0] != 1 {
			t.Error("a pipeline made through the cache does nothing")
		}
		saved, err = r.Cache()
		if err != nil || len(saved) < 32 || !bytes.Equal(saved[:8], words(32, 1)) || [16]byte(saved[16:]) != r.Adapter.CacheID {
			t.Fatalf("got % x and %v, want a header that ends with % x", saved, err, r.Adapter.CacheID)
		}
	}
}

func TestMemoryBoundsABuffer(t *testing.T) {
	r := newRig(t)
	if a := r.Adapter; a.Discrete || a.Memory < a.BindingBytes {
		t.Errorf("got %+v", a)
	}
	if _, err := r.NewDeviceBuffer(r.Adapter.Memory + 1); !errors.Is(err, vk.ErrOutOfMemory) {
		t.Errorf("got %v, want %v", err, vk.ErrOutOfMemory)
	}
}
