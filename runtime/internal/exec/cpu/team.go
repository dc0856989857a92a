package cpu

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/crown/crown/internal/sys/mmap"
)

// A team shares out the units of one job at a time. The caller works too, and waits only for units that were taken,
// so a worker that the system has put aside delays nothing unless it holds some.
//
// A worker takes a share of what is left: long runs at first, which keep a stream of memory going, and single units
// at the end, so that all finish together whatever their speed.
type team struct {
	offer atomic.Uint64
	_     [cacheLine]byte
	done  atomic.Int64
	_     [cacheLine]byte

	// These are written only while no unit is on offer or taken.
	units int
	task  task

	workers []*worker // the first is the caller
	closed  atomic.Bool
	fault   atomic.Pointer[error] // of the first task that lost its mapped file
	running sync.WaitGroup
}

// A task does the units [from, to).
type task func(w *worker, from, to int)

const cacheLine = 128 // on the machines where it is longest

// An offer is all that a worker needs to take units, in one word: so a worker that was late for one job
// cannot take from the next on the old terms.
type offer uint64

const maxWorkers, maxRun = 1<<16 - 1, 1<<16 - 1

func newOffer(units, longest, workers int) offer {
	return offer(workers)<<48 | offer(longest)<<32 | offer(units)
}

func (o offer) left() int    { return int(uint32(o)) }
func (o offer) longest() int { return int(uint16(o >> 32)) }
func (o offer) workers() int { return int(o >> 48) }

func (o offer) isFor(w *worker) bool { return o.left() > 0 && w.id < o.workers() }

// How long an idle worker spins, and then how long it yields before it parks. Together they outlast the gap between
// two tokens.
const (
	spins    = 1 << 12
	patience = time.Millisecond
)

func newTeam(size int) *team {
	t := &team{}
	for id := range min(size, maxWorkers) {
		t.workers = append(t.workers, newWorker(id))
	}
	for _, w := range t.workers[1:] {
		t.running.Go(func() {
			for t.await(w) {
				t.work(w)
			}
		})
	}
	return t
}

// run does units [0, n) on up to the given number of workers, at most longest units to a call.
func (t *team) run(workers, n, longest int, do task) {
	if n == 1 {
		t.try(do, t.workers[0], 0, 1)
		return
	}
	workers = min(workers, len(t.workers))
	t.units, t.task = n, do
	t.done.Store(0)
	t.offer.Store(uint64(newOffer(n, min(max(longest, 1), maxRun), workers)))
	for _, w := range t.workers[:min(workers, n)] {
		w.wake()
	}
	t.work(t.workers[0])
	for i := 0; t.done.Load() < int64(n); i++ {
		if i > spins {
			runtime.Gosched()
		}
	}
}

func (t *team) work(w *worker) {
	for {
		o := offer(t.offer.Load())
		if !o.isFor(w) {
			return
		}
		n := min(max(o.left()/(2*o.workers()), 1), o.longest())
		if t.offer.CompareAndSwap(uint64(o), uint64(o)-uint64(n)) {
			from := t.units - o.left()
			t.try(t.task, w, from, from+n)
			t.done.Add(int64(n))
		}
	}
}

// try does units, unless a file has shrunk under the team. From then on it skips them all, so that every job still ends.
func (t *team) try(do task, w *worker, from, to int) {
	if t.fault.Load() != nil {
		return
	}
	if err := mmap.Guard(func() error { do(w, from, to); return nil }); err != nil {
		t.fault.CompareAndSwap(nil, new(err))
	}
}

// failure reports whether units have been skipped, and why.
func (t *team) failure() error {
	if err := t.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// await returns when there may be work, or false when the team is closed.
func (t *team) await(w *worker) bool {
	wanted := func() bool { return offer(t.offer.Load()).isFor(w) || t.closed.Load() }
	for range spins {
		if wanted() {
			return !t.closed.Load()
		}
	}
	for start := time.Now(); !wanted(); runtime.Gosched() {
		if time.Since(start) > patience {
			w.park(wanted)
			break
		}
	}
	return !t.closed.Load()
}

func (t *team) close() {
	t.closed.Store(true)
	for _, w := range t.workers {
		w.wake()
	}
	t.running.Wait()
}
