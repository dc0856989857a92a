package vulkan_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/crown/crown/internal/gpu/hal"
	"github.com/crown/crown/internal/testing/vktest"
)

func run(t *testing.T, c hal.Recording) {
	t.Helper()
	if err := c.Run(); err != nil {
		t.Fatal(err)
	}
}

func part(b hal.Range, offset, size int) hal.Range {
	return b.From(offset).First(size)
}

func transfer(ranges ...hal.Range) hal.Step { return hal.Step{Ranges: ranges, Wait: true} }

func words(values ...uint32) []byte { return must(binary.Append(nil, binary.LittleEndian, values)) }

func TestThereAndBackAgain(t *testing.T) {
	for name, settings := range map[string][]vktest.Setting{"shared memory": nil, "discrete": {vktest.Discrete}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, settings...)
			up, local, down := r.alloc(24, hal.ToDevice), r.alloc(24, hal.OnDevice), r.alloc(28, hal.Staging)
			if local.Buffer.Bytes() != nil || len(down.Bytes()) != 28 {
				t.Fatalf("the host sees %d of the device's %d bytes, and %d of its own", len(local.Buffer.Bytes()), local.Size, len(down.Bytes()))
			}
			copy(up.Bytes(), words(1, 2, 3, 4, 5, 6))
			copy(down.Bytes(), words(9))
			step := r.step(0, 6, 10)
			step.Ranges[0] = local
			run(t, r.record(false,
				transfer(up, local),
				transfer(part(local, 4, 8)),
				step,
				transfer(part(local, 12, 4), part(local, 16, 4)),
				transfer(local, part(down, 4, 24)),
			))
			if want := words(9, 11, 1, 1, 41, 41, 61); !bytes.Equal(down.Bytes(), want) {
				t.Errorf("got %v, want %v", down.Bytes(), want)
			}
		})
	}
}

func TestWrongTransfersAreRefused(t *testing.T) {
	r := newRig(t)
	b := r.buffer
	for want, step := range map[string]hal.Step{
		"6 bytes at 0 are not whole words": transfer(part(b, 0, 6)),
		"4 bytes at 2 are not whole words": transfer(part(b, 8, 4), part(b, 2, 4)),
		"not within its 1024":              transfer(part(b, 1024, 4), part(b, 0, 4)),
		"not an open buffer":               transfer(part(hal.Range{}, 0, 4)),
		"copies 4 bytes into 8":            transfer(part(b, 0, 4), part(b, 8, 8)),
		"overlap":                          transfer(part(b, 0, 8), part(b, 4, 8)),
	} {
		if _, err := r.Record([]hal.Step{step}, false); err == nil || strings.Count(err.Error(), want) != 1 {
			t.Errorf("got %v, want an error with %q once", err, want)
		}
	}
}

// Lavapipe would give the right answer, so only the layer can show that a step without Wait leaves the barrier out.
func TestTheLayerSeesAMissingBarrier(t *testing.T) {
	log := vktest.NewLog(t)
	r := newRig(t, log.Collect)
	for _, overlap := range []bool{false, true} {
		step := r.step(0, 8, 1)
		step.Wait = !overlap
		run(t, r.record(false, transfer(r.buffer), step))
		if messages := log.Take(); strings.Contains(messages, "SYNC-HAZARD") != overlap || !overlap && messages != "" {
			t.Errorf("with overlap %v, the layer says %q", overlap, messages)
		}
	}
}

func TestTimes(t *testing.T) {
	const n = 1 << 20
	r := newRig(t)
	long := r.step(0, n, 3)
	long.Ranges[0] = r.alloc(4*n, hal.OnDevice)
	commands := r.record(true, r.step(0, 1, 1), long, transfer(r.buffer))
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

	untimed := r.record(false, r.step(0, 1, 1))
	run(t, untimed)
	commands.Close()
	for name, c := range map[string]hal.Recording{"untimed": untimed, "closed": commands} {
		if _, err := c.Times(); err == nil {
			t.Errorf("%s commands have times", name)
		}
	}
}

// Lavapipe keeps nothing in a cache but the header, which the specification lays out.
func TestTheCacheCarriesOver(t *testing.T) {
	dir, adapter := t.TempDir(), vktest.Lavapipe(t)
	var file string
	var written os.FileInfo
	for _, state := range []string{"absent", "sound", "damaged"} {
		if state == "damaged" {
			must(0, os.WriteFile(file, bytes.Repeat([]byte{1}, 64), 0o600))
		}
		t.Run(state, func(t *testing.T) {
			r := rigOn(t, adapter, dir)
			if run(t, r.record(false, r.step(0, 1, 1))); r.buffer.Bytes()[0] != 1 {
				t.Error("a pipeline made through the cache does nothing")
			}
		})
		file = must(filepath.Glob(filepath.Join(dir, "*.vulkan")))[0]
		data := must(os.ReadFile(file))
		sum, saved := [sha256.Size]byte(data), data[sha256.Size:]
		if sum != sha256.Sum256(saved) || !bytes.Equal(saved[:8], words(32, 1)) || fmt.Sprintf("%x.vulkan", saved[16:32]) != filepath.Base(file) {
			t.Fatalf("%s has % x, want a checksum and a header that ends with its name", file, data)
		}
		before := written
		if written = must(os.Stat(file)); state == "sound" && !os.SameFile(before, written) {
			t.Error("a cache that has not changed is written again")
		}
	}
}

func TestMemoryBoundsABuffer(t *testing.T) {
	r := newRig(t)
	if a := r.adapter; a.Discrete || a.Memory < a.Info().BindingBytes {
		t.Errorf("got %+v", a)
	}
	if _, err := r.Alloc(r.adapter.Memory+1, hal.OnDevice); !errors.Is(err, hal.ErrOutOfMemory) {
		t.Errorf("got %v, want %v", err, hal.ErrOutOfMemory)
	}
}
