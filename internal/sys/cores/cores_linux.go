package cores

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func physical() int {
	var mask unix.CPUSet
	if unix.SchedGetaffinity(0, &mask) != nil {
		return Logical()
	}
	return coresIn(&mask, os.DirFS("/sys/devices/system/cpu"))
}

// coresIn counts the different lists of siblings. A thread whose list cannot be read counts as a core.
func coresIn(mask *unix.CPUSet, sys fs.FS) int {
	cores := map[string]bool{}
	for id, left := 0, mask.Count(); left > 0; id++ {
		if !mask.IsSet(id) {
			continue
		}
		siblings, err := fs.ReadFile(sys, fmt.Sprintf("cpu%d/topology/thread_siblings_list", id))
		if left--; err != nil {
			siblings = fmt.Append(nil, id)
		}
		cores[string(siblings)] = true
	}
	return len(cores)
}
