package mmap

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/crown/crown/internal/sys/cores"
)

// The kernel keeps a policy even for a single node, and refuses one for a node that the machine lacks.
func TestInterleaving(t *testing.T) {
	own, absent := cores.Nodes(), new(unix.CPUSet)
	absent.Set(1000)
	if mode, err := policy(nil, 0); err != nil || mode != unix.MPOL_DEFAULT || own.Count() == 0 {
		t.Skipf("the policy is %d (%v), with %d nodes", mode, err, own.Count())
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func(nodes func() *unix.CPUSet) { sharedNodes = nodes }(sharedNodes)
	for nodes, want := range map[*unix.CPUSet]int32{&own: unix.MPOL_INTERLEAVE, absent: unix.MPOL_DEFAULT, nil: unix.MPOL_DEFAULT} {
		sharedNodes = func() *unix.CPUSet { return nodes }
		modeOf := func(data []byte, flags uintptr) int32 {
			mode, err := policy(data, flags)
			if err != nil {
				t.Fatal(err)
			}
			return mode
		}
		data, err := Alloc(hugeThreshold)
		if err != nil {
			t.Fatal(err)
		}
		memory, during := modeOf(data[len(data)-1:], unix.MPOL_F_ADDR), int32(-1)
		Interleaved(func() { during = modeOf(nil, 0) })
		if after := modeOf(nil, 0); memory != want || during != want || after != unix.MPOL_DEFAULT {
			t.Errorf("the memory has mode %d, and the thread %d and then %d; want %d", memory, during, after, want)
		}
		if err := Free(data); err != nil {
			t.Error(err)
		}
	}
}
