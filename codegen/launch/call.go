package launch

import (
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
)

// Call is a kernel's arguments, which have been checked, and the call's size.
//
// It starts as an [abi.Args] does, so a small call can use it as one and need not find 64 KiB.
type Call struct {
	Buffers [abi.MaxBuffers]unsafe.Pointer
	Params  [abi.MaxParams]uint64 // a float as its bits
	_       [320]byte             // for a few spilled values

	Work    float64 // roughly, how many ops the description does at most
	Shared  int64   // the extent of the loop that threads can share
	Depth   int64   // that of the longest fold
	Threads int     // the most that may run it; 0 stands for 1
}

const (
	// smallWork takes a few microseconds in vectors, and a few hundred in scalars. From there on it costs little to tell
	// the scheduler of a call, and less than that holds up no garbage collector for long.
	smallWork = 1 << 19
	// threadWork is worth the time that a thread takes to wake.
	threadWork = 1 << 22

	maxWorkspace = 32 << 20
)

// Brief is the argument block of a variant that has few parameters and spills nothing. A small call spends much of its
// time clearing its block, so generated code tries this before a [Call].
type Brief struct {
	Buffers [abi.MaxBuffers]unsafe.Pointer
	Params  [8]uint64
}

// Brief returns the variant that serves a call with this much work, if that is small and a [Brief] is enough, or else nil.
func (k *Kernel) Brief(work float64) func(*Brief) {
	if r := k.serving.Load(); r != nil && work < smallWork {
		return r.brief
	}
	return nil
}

// Run makes the call. It checks nothing of the buffers.
func (k *Kernel) Run(c *Call) error {
	switch r := k.serving.Load(); {
	case r == nil || r.small == nil || c.Work >= smallWork || c.Threads < 0:
		return k.run(c)
	case r.direct != nil:
		r.direct(OnStack(c))
	default:
		k.RunPart(r.small, c, 0, 0)
	}
	return nil
}

// within returns the variant as a function of a block that starts as an [abi.Args] does, or nil if it touches more than
// that many bytes.
func within[Block Brief | Call](v *abi.Variant, bytes uintptr) func(*Block) {
	if v.Footprint == 0 || v.Footprint > int(bytes) {
		return nil
	}
	return *(*func(*Block))(unsafe.Pointer(&v.Run))
}

func direct(v *abi.Variant) func(*Call) { return within[Call](v, unsafe.Offsetof(Call{}.Work)) }

// OnStack returns its argument, and hides it from escape analysis, which cannot know that no variant keeps its block.
// The stack cannot move while the address is an integer, since nothing is called.
//
//go:nosplit
//go:norace
//go:nocheckptr
func OnStack[Block Brief | Call](block *Block) *Block {
	address := uintptr(unsafe.Pointer(block))
	return *(**Block)(unsafe.Pointer(&address))
}

func (k *Kernel) run(c *Call) error {
	if c.Threads < 0 {
		return k.Errorf("Threads is %d, want 0 or more", c.Threads)
	}
	r, err := k.ranking()
	if err != nil {
		return err
	}
	v, err := k.choose(r, c)
	if err != nil {
		return err
	}
	threads := 1
	if c.Threads > 1 && v.Grain > 0 && c.Work >= 2*threadWork {
		threads = int(min(float64(min(c.Threads, runtime.GOMAXPROCS(0))), c.Work/threadWork))
	}
	if threads > 1 && c.Shared > int64(v.Grain) {
		k.share(v, *c, threads)
	} else {
		k.RunVariant(v, c)
	}
	return nil
}

// choose returns the first variant that suits the call.
func (k *Kernel) choose(r *ranking, c *Call) (*abi.Variant, error) {
	for i := range r.variants {
		if v := &r.variants[i]; k.Suits(v, c) {
			return v, nil
		}
	}
	return nil, k.Errorf("no variant suits these sizes")
}

// Suits reports whether the variant is for such a call: its constant sizes are the call's, and any workspace is neither
// wasted on a small call nor larger than 32 MiB.
func (s *Signature) Suits(v *abi.Variant, c *Call) bool {
	for i, name := range s.Params {
		if n, fixed := v.Sizes[name]; fixed && uint64(n) != c.Params[i] {
			return false
		}
	}
	return v.Workspace == 0 || c.Work >= smallWork && int64(v.Workspace)*c.Depth <= maxWorkspace
}

// RunVariant makes a call on one thread with a variant that [Signature.Suits] it, as a race does. A fault in machine code
// is fatal in a long call, so to try a variant that may be wrong, set the call's Work to 0.
func (s *Signature) RunVariant(v *abi.Variant, c *Call) {
	if run := direct(v); run != nil && v.Workspace == 0 && c.Work < smallWork {
		run(OnStack(c))
	} else {
		s.RunPart(v, c, 0, 0)
	}
}

// share cuts the shared loop into parts of whole grains, which the threads take in turn. Small parts even out the
// threads' loads, but a variant with a workspace would fill it again for each.
func (k *Kernel) share(v *abi.Variant, c Call, threads int) {
	grain, parts := int64(v.Grain), int64(threads)
	if v.Workspace == 0 {
		parts *= 4
	}
	grains := (c.Shared + grain - 1) / grain
	parts = min(parts, grains)
	cut := func(part int64) int64 { return min(part*grains/parts*grain, c.Shared) }
	var taken atomic.Int64
	work := func() {
		for part := taken.Add(1); part <= parts; part = taken.Add(1) {
			k.RunPart(v, &c, cut(part-1), c.Shared-cut(part))
		}
	}
	var group sync.WaitGroup
	for range min(int64(threads), parts) - 1 {
		group.Go(work)
	}
	work()
	group.Wait()
}

// A block is the memory with which one thread makes a call.
type block struct {
	args      *abi.Args
	workspace []byte
}

var blocks = sync.Pool{New: func() any { return &block{args: new(abi.Args)} }}

// RunPart is [Signature.RunVariant], less some iterations at each end of the shared loop if the variant has a Grain.
func (s *Signature) RunPart(v *abi.Variant, c *Call, before, after int64) {
	b := blocks.Get().(*block)
	b.args.Buffers, b.args.Params = c.Buffers, c.Params
	if v.Grain > 0 {
		b.args.Params[len(s.Params)], b.args.Params[len(s.Params)+1] = uint64(before), uint64(after)
	}
	if v.Workspace > 0 {
		b.args.Buffers[s.Buffers] = b.aligned(v.Workspace * int(max(c.Depth, 1)))
	}
	if c.Work >= smallWork && (v.Leaf != nil || v.Entry != nil) {
		runLong(v, b.args)
	} else {
		v.Run(b.args)
	}
	clear(b.args.Buffers[:])
	blocks.Put(b)
}

func (b *block) aligned(bytes int) unsafe.Pointer {
	const line = 64
	if len(b.workspace) < bytes+line {
		b.workspace = make([]byte, bytes+line)
	}
	start := unsafe.Pointer(&b.workspace[0])
	return unsafe.Add(start, -uintptr(start)%line)
}
