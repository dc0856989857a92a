package pager

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/crown/crown/internal/dispatch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// No part starts or ends on a block, and the last ends with the file.
const experts, partBytes, header = 12, 5001, 7

// A rig is a file of random bytes with tables of one part, of two, and so on in turn.
type rig struct {
	*Cache
	t      *testing.T
	path   string
	data   []byte
	layout []Table
}

func newRig(t *testing.T, parts ...int) *rig {
	r := &rig{t: t, path: filepath.Join(t.TempDir(), "weights"), data: make([]byte, header)}
	for _, n := range parts {
		table := Table{Experts: experts}
		for range n {
			table.Parts = append(table.Parts, Part{Offset: int64(len(r.data)), Pitch: partBytes, Size: partBytes})
			r.data = append(r.data, make([]byte, experts*partBytes)...)
		}
		r.layout = append(r.layout, table)
	}
	_, _ = rand.NewChaCha8([32]byte{}).Read(r.data) // which never fails
	must(t, os.WriteFile(r.path, r.data, 0o666))
	f, err := Open(r.path, false)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	r.each(func(_ int, p *Part) { p.File = f })
	return r
}

func (r *rig) each(change func(table int, p *Part)) {
	for i, table := range r.layout {
		for j := range table.Parts {
			change(i, &table.Parts[j])
		}
	}
}

// convert has the readers copy each piece, after a call of before.
func (r *rig) convert(before func(table int)) {
	r.each(func(table int, p *Part) {
		p.Step, p.Room = 2000, partBytes+9
		p.Convert = func(_ int, to, piece []byte, at int) {
			if at == 0 {
				before(table)
			}
			for i, b := range piece {
				to[at+i] |= b
			}
		}
	})
}

// start makes a cache with so many slots of each size.
func (r *rig) start(slots int) *rig {
	least, _ := Bounds(r.layout)
	var err error
	r.Cache, err = New(r.layout, slots*least, new(dispatch.Traffic))
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, r.Close()) })
	return r
}

func (r *rig) demand(table int, wanted ...int) {
	tokens := make([]int, experts)
	for _, e := range wanted {
		tokens[e]++
	}
	r.Demand(table, tokens)
}

// take wants each expert once, with its own bytes.
func (r *rig) take(table int, wanted ...int) error {
	var got []int
	err := r.Use(func(arrived []Expert) {
		for _, e := range arrived {
			got = append(got, e.Number)
			for i, p := range r.layout[table].Parts {
				if !bytes.Equal(e.Part(i)[:partBytes], r.data[p.start(e.Number):][:partBytes]) {
					r.t.Errorf("part %d of expert %d of table %d has other bytes", i, e.Number, table)
				}
			}
		}
	})
	if slices.Sort(got); err == nil && !slices.Equal(got, slices.Compact(slices.Sorted(slices.Values(wanted)))) {
		r.t.Errorf("got the experts %v, want %v", got, wanted)
	}
	return err
}

// pass is one of table 0 alone, and returns how many experts it has read.
func (r *rig) pass(tokens int, wanted ...int) int {
	before := r.traffic.Bytes.Load()
	r.demand(0, wanted...)
	must(r.t, r.take(0, wanted...))
	r.EndPass(tokens)
	return int(r.traffic.Bytes.Load()-before) / partBytes
}

func (r *rig) awaitReads(n int) {
	for start := time.Now(); r.traffic.Bytes.Load() < int64(n*partBytes); time.Sleep(time.Millisecond) {
		if time.Since(start) > 20*time.Second {
			r.t.Fatalf("%d bytes were read, want %d parts", r.traffic.Bytes.Load(), n)
		}
	}
}

func TestEveryExpertArrivesOnceWithItsBytes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() []int { return random.Perm(experts)[:random.IntN(experts+1)] }
	for i, slots := range []int{1, 2, 3, 7, 20, 100} {
		r := newRig(t, 2, 1, 2, 1)
		if i%2 == 1 {
			r.convert(func(int) {})
		}
		if least, _ := Bounds(r.layout); len(r.start(slots).memory) > slots*least+Readers*scratchBytes(r.layout) {
			t.Errorf("a cache of %d bytes takes %d", slots*least, len(r.memory))
		}
		for range 20 {
			for table := range r.layout {
				wanted := some()
				r.demand(table, wanted...)
				r.Expect((table+1)%4, some())
				r.Expect((table+2)%4, some())
				must(t, r.take(table, wanted...))
			}
			r.EndPass(100)
		}
	}
}

func TestATableLargerThanTheCacheIsReadOnce(t *testing.T) {
	r, all := newRig(t, 1).start(3), rand.New(rand.NewPCG(1, 2)).Perm(experts)
	if first, second := r.pass(1, all...), r.pass(1, all...); first != experts || second != experts-3 {
		t.Errorf("two passes read %d and %d experts, want %d and 3 fewer", first, second, experts)
	}
	if got := r.traffic.String(); !strings.Contains(got, "12.5% were in the cache") {
		t.Errorf("3 hits of 24 are told as %q", got)
	}
}

func TestTheLeastUsedGoesAndOldUsesFade(t *testing.T) {
	for tokens, want := range map[int]int{1: 0, 5 * halfLife: 1} {
		r := newRig(t, 1).start(2)
		r.pass(1, slices.Repeat([]int{0}, 16)...)
		r.pass(tokens)
		r.pass(1, 1, 1, 1)
		r.pass(1, 2) // which takes the place of one of those
		if reads := r.pass(1, want); reads != 0 {
			t.Errorf("after %d tokens, expert %d has gone", tokens, want)
		}
	}
}

func TestGuessesAreReadEarlyAndKeptForTheirTurn(t *testing.T) {
	r := newRig(t, 1, 1).start(6)
	r.Expect(1, []int{4, 5, 6}) // the last is more than a third of the cache
	r.awaitReads(2)
	r.demand(0, 0, 1, 2, 3, 4, 5, 6, 7)
	must(t, r.take(0, 0, 1, 2, 3, 4, 5, 6, 7))
	r.demand(1, 4, 5, 6)
	must(t, r.take(1, 4, 5, 6))
	if early, reads := r.traffic.Early.Load(), r.traffic.Bytes.Load()/partBytes; early != 2 || reads != 11 {
		t.Errorf("%d of %d reads were early, want 2 of 11", early, reads)
	}
}

func TestDemandsGoBeforeGuesses(t *testing.T) {
	r, began, gate := newRig(t, 1, 1, 1), make(chan int, 3*experts), make(chan struct{})
	r.convert(func(table int) {
		began <- table
		<-gate
	})
	open := sync.OnceFunc(func() { close(gate) })
	defer open()
	r.start(3*experts).Expect(1, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9})
	for range Readers {
		<-began
	}
	r.demand(0, 0, 1)
	for i, want := range []int{0, 0, 1} {
		if gate <- (struct{}{}); <-began != want {
			t.Errorf("read %d after the demand is not of table %d", i, want)
		}
	}
	open()
	must(t, r.take(0, 0, 1))
}

func TestAFailedReadFailsOneDemand(t *testing.T) {
	for _, slots := range []int{1, 6} {
		r := newRig(t, 1, 1).start(slots)
		must(t, os.Truncate(r.path, header+5*partBytes+100))
		for range 2 * slots { // which would use up slots that leak
			r.demand(0, 3, 4, 5, 6, 7)
			r.Expect(1, []int{0, 1})
			if err := r.take(0); err == nil || !strings.HasSuffix(err.Error(), " of weights: the file has been cut short") {
				t.Fatalf("got the error %v", err)
			}
			r.EndPass(1)
			r.Expect(1, []int{2}) // whose failure is nobody's
			r.pass(1, 0, 1, 2)
		}
		r.settleGuesses()
		must(t, os.WriteFile(r.path, r.data, 0o666))
		for table := range r.layout {
			r.demand(table, 0, 1, 2, 5, 6, 11)
			must(t, r.take(table, 0, 1, 2, 5, 6, 11))
		}
	}
}

// settleGuesses waits for the guesses that are under way.
func (r *rig) settleGuesses() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.abandon()
}

func TestAWatchedFileMustNotChange(t *testing.T) {
	r := newRig(t, 1)
	f, err := Open(r.path, true)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	r.layout[0].Parts[0].File = f
	r.start(1).pass(1, 0)
	must(t, os.Chtimes(r.path, time.Time{}, time.Now().Add(time.Hour)))
	r.demand(0, 1)
	if err := r.take(0, 1); err == nil || !strings.Contains(err.Error(), "has changed") {
		t.Errorf("got the error %v", err)
	}
}

// A file of less than two blocks fails the trial of direct reads, as a file system without them does.
func TestAFileWithoutDirectReads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "short")
	must(t, os.WriteFile(path, []byte("some weights"), 0o666))
	f, err := Open(path, true)
	must(t, err)
	defer func() { must(t, f.Close()) }()
	if got, err := f.read(make([]byte, 1+roomFor(7))[1:], 5, 7); string(got) != "weights" {
		t.Errorf("got %q and %v", got, err)
	}
}
