package cores

import (
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestNodesAreThoseOfTheAllowedProcessors(t *testing.T) {
	set := func(members []int) (s unix.CPUSet) {
		for _, i := range members {
			s.Set(i)
		}
		return s
	}
	sys := fstest.MapFS{"node0/cpu0": {}, "node0/cpu1": {}, "node0/cpulist": {}, "node1/cpulist": {}, "node12/cpu70": {}, "online": {}}
	for name, c := range map[string]struct{ allowed, want []int }{
		"all, beside a node that is only memory": {allowed: []int{0, 1, 70}, want: []int{0, 12}},
		"one node's":                             {allowed: []int{70}, want: []int{12}},
		"one that no node lists":                 {allowed: []int{5}},
	} {
		mask := set(c.allowed)
		if got := nodesOf(&mask, sys); got != set(c.want) {
			t.Errorf("%s: got %b, want %v", name, got[0], c.want)
		}
	}
}
