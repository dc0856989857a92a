package cpu

import (
	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/ir/kernels"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/internal/graph"
)

// An appending writes a pass's keys and values to a layer's cache. Its unit is one KV head of a page's worth of tokens, since
// neighbouring tokens share cache lines in a page of keys.
type appending struct {
	d            *cpu
	cache        *graph.Cache
	pools        *pools
	k, v         tensor
	keys, values *dispatch.Tunable
	valueLimit   float32
	task         task
}

func (a *attention) appending(op graph.Op) *appending {
	d, c := a.d, op.Cache
	s := &appending{
		d: d, cache: c, pools: a.pools[c], k: d.tensors[op.In[0]], v: d.tensors[op.In[1]], valueLimit: c.Values.Limit(),
		keys: d.variants.tunable(kernels.StoreKeys(c.Keys)), values: d.variants.tunable(kernels.StoreValues(c.Values)),
	}
	s.task = s.units
	return s
}

func (s *appending) run() { s.d.do(s.plan()) }

func (s *appending) plan() job {
	units := s.cache.Heads * ceilDiv(len(s.d.batch.Tokens), kernels.Page)
	return job{units, units, s.task}
}

func (s *appending) units(w *worker, from, to int) {
	p, b, chunks := s.pools, s.d.batch, s.cache.Dim/kernels.Chunk
	slots, parts := b.Slots, ceilDiv(len(b.Tokens), kernels.Page)
	if p.ring {
		slots = b.RingSlots
	}
	for unit := from; unit < to; unit++ {
		head, token := unit/parts, unit%parts*kernels.Page
		first, tokens := token*s.k.stride+head*s.cache.Dim, min(len(b.Tokens)-token, kernels.Page)
		w.call(s.keys.Selected, kernelsgen.StoreKeys[ptr]{
			X: at(s.k.data, first), Values: at(s.v.data, first), Slots: at(slots, token), Pool: at(p.keys, head*p.keyBytes),
			Tokens: tokens, Heads: 1, Chunks: chunks, PoolPages: p.pages, Stride: s.k.stride, ValueLimit: s.valueLimit,
		}.Call())
		w.call(s.values.Selected, kernelsgen.StoreValues[ptr]{
			X: at(s.v.data, first), Slots: at(slots, token), Pool: at(p.values, head*p.valueBytes),
			Tokens: tokens, Heads: 1, Chunks: chunks, PoolPages: p.pages, Stride: s.v.stride,
		}.Call())
	}
}

func (s *appending) work() (name string, bytes, macs int64) { return "Store", 0, 0 }
