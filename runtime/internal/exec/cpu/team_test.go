package cpu

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// The counters are plain, so that -race also checks that a job's writes come before run returns.
func TestTeamDoesEachUnitOnce(t *testing.T) {
	const size = 2*queueThreads + 3
	team, random := new(threadPool).newTeam(size), rand.New(rand.NewPCG(1, 0))
	defer team.pool.close()
	for round := range 2000 {
		if round%400 == 0 {
			time.Sleep(3 * patience) // the workers park
		}
		workers, longest, done := 1+random.IntN(size+2), 1+random.IntN(9), make([]int, random.IntN(200))
		team.run(workers, job{len(done), longest, func(w *worker, from, to int) {
			if w.id >= workers || to <= from || to-from > longest {
				t.Errorf("worker %d of %d got [%d, %d), want up to %d units", w.id, workers, from, to, longest)
			}
			for unit := from; unit < to; unit++ {
				done[unit]++
			}
		}})
		for unit, n := range done {
			if n != 1 {
				t.Fatalf("job %d: unit %d of %d was done %d times", round, unit, len(done), n)
			}
		}
	}
}

func TestEveryThreadHasUnitsInItsOwnQueue(t *testing.T) {
	for workers := 2; workers < 3*queuedThreads; workers++ {
		p, taken := new(threadPool), make([]int, workers)
		p.deal(workers, job{units: workers, longest: workers})
		for thread := range workers {
			from, to := p.queues[home(thread)].take(thread)
			if to != from+1 || taken[from] > 0 {
				t.Fatalf("thread %d of %d got [%d, %d)", thread, workers, from, to)
			}
			taken[from]++
		}
	}
}

// Each unit waits for all the others to start, so the job ends only if no wake was lost.
func TestTeamWakesEveryParkedWorker(*testing.T) {
	const size = queueThreads + 3
	team := new(threadPool).newTeam(size)
	defer team.pool.close()
	for round := range 40 {
		time.Sleep(patience * time.Duration(round) / 16)
		var started sync.WaitGroup
		started.Add(size)
		watchdog := time.AfterFunc(time.Minute, func() { panic("a parked worker was not woken") })
		team.run(size, job{size, 1, func(*worker, int, int) {
			started.Done()
			started.Wait()
		}})
		watchdog.Stop()
	}
}

// The first worker to take units stalls until the rest are done, as one on a slow or stolen core would.
func TestAStalledWorkerHoldsOnlyOneChunk(t *testing.T) {
	const size, units = 2 * queueThreads, 1600
	team := new(threadPool).newTeam(size)
	defer team.pool.close()
	var held, done atomic.Int64
	team.run(size, job{units, units, func(_ *worker, from, to int) {
		if !held.CompareAndSwap(0, int64(to-from)) {
			done.Add(int64(to - from))
		} else if !eventually(func() bool { return done.Load()+held.Load() == units }) {
			t.Errorf("the others did only %d units", done.Load())
		}
	}})
	if held.Load() > units/size/2 {
		t.Errorf("it held %d of %d units", held.Load(), units)
	}
}

func TestIdleWorkersPark(t *testing.T) {
	team := new(threadPool).newTeam(2*runtime.GOMAXPROCS(0) + 3)
	defer team.pool.close()
	team.run(len(team.workers), job{100, 1, func(*worker, int, int) {}})
	if !eventually(func() bool {
		return !slices.ContainsFunc(team.pool.helpers, func(h *thread) bool { return !h.parked.Load() })
	}) {
		t.Error("a worker is still spinning")
	}
}

func eventually(holds func() bool) bool {
	for start := time.Now(); !holds() && time.Since(start) < time.Minute; {
		time.Sleep(time.Millisecond)
	}
	return holds()
}

// The child has one processor and no preemption, so a caller that only spun would never let the last worker finish.
func TestAWaitingCallerYields(t *testing.T) {
	const child = "TEAM_TEST_CHILD"
	if os.Getenv(child) == "" {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), child+"=1", "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	team, taken, callerDone := new(threadPool).newTeam(2), make(chan struct{}), make(chan struct{})
	defer team.pool.close()
	team.run(2, job{2, 1, func(w *worker, _, _ int) {
		if w.id == 0 {
			<-taken
			close(callerDone)
		} else {
			close(taken)
			<-callerDone
		}
	}})
}
