package kv

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/engine/disk"
	"github.com/crown/crown/runtime/internal/graph"
)

func (d *device) transfer(t graph.Transfer) (err error) {
	area, n := [][]int32{d.pages, d.rings, d.states}[t.Area], []int{kernels.Page, kernels.Page, 1}[t.Area]
	for i := 0; i < len(t.Indexes) && err == nil; i++ {
		if own := area[int(t.Indexes[i])*n:][:n]; t.ToDevice {
			_, err = binary.Decode(t.Data[i], binary.LittleEndian, own)
		} else {
			_, err = binary.Encode(t.Data[i], binary.LittleEndian, own)
		}
	}
	return err
}

func TestTextsRestoreOnlyWhatTheirOwnPrefixWrote(t *testing.T) {
	for name, l := range layouts(14, 3) {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for run := range uint64(3) {
				restoreOwnPrefixes(t, l, dir, rand.New(rand.NewPCG(run, 0)))
				if l.RingPages > 0 {
					l.RingPages, l.Slack = l.RingPages+1, l.Slack+kernels.Page
				}
			}
		})
	}
}

// restoreOwnPrefixes restores in small steps, between which others take pages and states.
func restoreOwnPrefixes(t *testing.T, l graph.Layout, dir string, random *rand.Rand) {
	var lock sync.Mutex
	locked := func(f func()) {
		lock.Lock()
		defer lock.Unlock()
		f()
	}
	d, config := newDevice(l), disk.Config{Dir: dir, Budget: 20 << 10, Step: 700, Layout: l}
	if config.Bytes = [...]int{4 * kernels.Page, 4 * min(l.RingPages, 1) * kernels.Page, 0}; l.Recurrent {
		config.Bytes[graph.RecurrentStates] = 4
	}
	config.Transfer = func(t graph.Transfer) (err error) {
		locked(func() { err = d.transfer(t) })
		return err
	}
	store, err := disk.Open(config)
	if err != nil {
		t.Fatal(err)
	}
	cache := New(l, func(from, to int32) { locked(func() { d.copyState(from, to) }) }, store)
	type job struct {
		*Text
		salt   int32
		tokens []int32
	}
	jobs, paused := make([]*job, 3), 0
	for step := range 240 {
		for i, j := range jobs {
			if j == nil {
				j = &job{salt: random.Int32N(2)}
				for range 1 + random.IntN(7) { // mostly of one kind, so that texts share long starts
					j.tokens = append(j.tokens, slices.Repeat([]int32{random.Int32N(6) / 5}, kernels.Page)...)
				}
				j.Text, jobs[i] = cache.NewText(string('a'+j.salt), len(j.tokens)), j
			}
			known := j.tokens[:len(j.tokens)-1]
			if j.Restore(known, func() bool { return random.IntN(2) == 0 }); j.restoring() {
				paused++
			}
			j.Skip(known)
			from := len(j.Tokens)
			if to := min(from+j.Reach(1+random.IntN(pass)), len(j.tokens)); to > from && j.MakeRoom(to) {
				var b graph.Batch
				j.Append(&b, j.tokens[from:to])
				locked(func() { d.run(t, &b, j.salt, j.Tokens) })
				j.Publish()
				j.Keep(false)
			}
			if len(j.Tokens) == len(j.tokens) || random.IntN(12) == 0 || step == 239 {
				j.Keep(true)
				j.Release()
				jobs[i] = nil
			}
		}
		if step%40 == 0 { // the writer is far slower than this device
			store.Flush()
		}
	}
	store.Close()
	if s := store.Stats(); s.Hits == 0 || s.Failures > 0 || paused == 0 {
		t.Errorf("%+v, with %d pauses", s, paused)
	}
	if states := len(cache.states) + cache.saved.Len(); cache.Available() != l.Pages || states != l.States {
		t.Errorf("%d pages and %d states are left, of %+v", cache.Available(), states, l)
	}
}
