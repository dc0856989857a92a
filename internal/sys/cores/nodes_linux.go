package cores

import (
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Nodes is the set of NUMA nodes that have a processor in the affinity mask. It is empty if the system does not say.
func Nodes() unix.CPUSet {
	var mask unix.CPUSet
	_ = unix.SchedGetaffinity(0, &mask) // which leaves it empty if it fails
	return nodesOf(&mask, os.DirFS("/sys/devices/system/node"))
}

func nodesOf(mask *unix.CPUSet, sys fs.FS) (nodes unix.CPUSet) {
	links, _ := fs.Glob(sys, "node[0-9]*/cpu[0-9]*") // only a malformed pattern fails
	for _, link := range links {
		var node, id int
		if _, err := fmt.Sscanf(link, "node%d/cpu%d", &node, &id); err == nil && mask.IsSet(id) {
			nodes.Set(node)
		}
	}
	return nodes
}
