package dispatch

import (
	"fmt"
	"sync/atomic"
)

// Traffic counts what a cache of streamed experts has done. An expert is demanded once for each op of a pass that uses it.
type Traffic struct {
	Demands atomic.Int64
	Hits    atomic.Int64 // demands that took no read
	Early   atomic.Int64 // others, whose read had begun on a guess
	Bytes   atomic.Int64 // that were read, for wrong guesses too
}

func (t *Traffic) String() string {
	percent := func(n *atomic.Int64) float64 { return 100 * float64(n.Load()) / float64(max(t.Demands.Load(), 1)) }
	return fmt.Sprintf("experts: %.1f%% were in the cache, %.1f%% were read ahead, %.1f MiB were read",
		percent(&t.Hits), percent(&t.Early), float64(t.Bytes.Load())/(1<<20))
}
