package cores

import (
	"fmt"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"
)

func TestCoresIn(t *testing.T) {
	apart := map[int]string{0: "0,2", 1: "1,3", 2: "0,2", 3: "1,3"}
	for name, c := range map[string]struct {
		siblings map[int]string
		allowed  []int
		want     int
	}{
		"two threads to a core":  {apart, []int{0, 1, 2, 3}, 2},
		"one thread of each":     {apart, []int{0, 1}, 2},
		"both threads of one":    {apart, []int{1, 3}, 1},
		"fast and slow cores":    {map[int]string{0: "0-1", 1: "0-1", 2: "2", 3: "3"}, []int{0, 1, 2, 3}, 3},
		"the end of a large box": {map[int]string{511: "511,1023", 1023: "511,1023"}, []int{511, 1023}, 1},
		"no topology":            {nil, []int{0, 5, 70}, 3},
		"some topology":          {apart, []int{0, 2, 4}, 2},
	} {
		var mask unix.CPUSet
		for _, id := range c.allowed {
			mask.Set(id)
		}
		sys := fstest.MapFS{}
		for id, list := range c.siblings {
			sys[fmt.Sprintf("cpu%d/topology/thread_siblings_list", id)] = &fstest.MapFile{Data: []byte(list + "\n")}
		}
		if got := coresIn(&mask, sys); got != c.want {
			t.Errorf("%s: got %d cores, want %d", name, got, c.want)
		}
	}
}
