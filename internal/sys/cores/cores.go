// Package cores counts the processors that this process may use.
package cores

import "runtime"

// Logical is the number of hardware threads, within the affinity mask and a container's quota. Go's own default
// follows both, though it takes a quota for at least two. GOMAXPROCS overrides it.
func Logical() int { return runtime.GOMAXPROCS(0) }

// Physical is like [Logical], but counts the threads of one core once.
func Physical() int { return max(1, min(Logical(), physical())) }
