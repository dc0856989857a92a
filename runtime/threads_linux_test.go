package runtime_test

import (
	"os"
	"os/exec"
	goruntime "runtime"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/crown/crown/runtime"
)

func wantOneThread(t *testing.T) {
	if p := openModel(t, "random:tiny-llama", runtime.Options{}).Tuning(); p.Threads != 1 || p.BatchThreads != 1 {
		t.Errorf("got %d threads, and %d for a prompt, want 1", p.Threads, p.BatchThreads)
	}
}

func TestThreadsFollowTheAffinityMask(t *testing.T) {
	const child = "THREADS_TEST_CHILD"
	if os.Getenv(child) != "" {
		wantOneThread(t)
		return
	}
	goruntime.LockOSThread() // A child inherits the mask of the thread that starts it.
	defer goruntime.UnlockOSThread()
	var all, one unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &all))
	for id := 0; one.Count() == 0; id++ {
		if all.IsSet(id) {
			one.Set(id)
		}
	}
	must(t, unix.SchedSetaffinity(0, &one))
	defer func() { must(t, unix.SchedSetaffinity(0, &all)) }()
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	cmd.Env = append(os.Environ(), child+"=1", "GOMAXPROCS=")
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Errorf("%v\n%s", err, out)
	}
}

// A test cannot set a quota. Go turns one into GOMAXPROCS, unless go.mod or a directive switches that off.
func TestThreadsFollowAQuota(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); !ok || strings.Contains(info.String(), "containermaxprocs=0") {
		t.Errorf("this build ignores a container's quota:\n%v", info)
	}
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	wantOneThread(t)
}
