// Package pager keeps the most used experts' weights in a cache of bounded size, and reads the others from disk when a
// pass needs them.
//
// One goroutine drives a cache. For each table in turn it says which experts it needs and which it expects to need later,
// and then takes the former as they arrive, so a table may be larger than the cache. A few readers work meanwhile.
package pager

import (
	"fmt"
	"slices"
	"sync"

	"github.com/crown/crown/internal/dispatch"
	"github.com/crown/crown/internal/sys/mmap"
)

// Table is the matrices that one op multiplies, for each of a layer's experts. An expert's come and go together.
type Table struct {
	Experts int
	Parts   []Part
}

// Expert is one that is in the cache, and stays there while it is being used.
type Expert struct {
	Number int
	parts  []Part
	slot   []byte
}

// Part is one of its matrices.
func (e Expert) Part(i int) []byte {
	p := &e.parts[i]
	return p.within(e.slot[slotBytes(e.parts[:i]):], e.Number)
}

// halfLife is how many tokens it takes for a use to count half.
const halfLife = 1024

// Cache is not safe for concurrent use, but its traffic is.
type Cache struct {
	traffic *dispatch.Traffic
	memory  []byte
	tables  [][]entry
	taken   []Expert
	tokens  int // since the counts were halved
	readers sync.WaitGroup

	mu            sync.Mutex
	work, arrival sync.Cond
	demands       []*entry // that no reader has begun
	guesses       []*entry // likewise
	ready         []*entry // demands that are in the cache
	table, left   int      // the last demand's, and how many of its experts have not been used
	reading       int
	err           error // of a read that was demanded
	closed        bool
}

// An entry is one expert of one table, whether or not it is in the cache.
type entry struct {
	Expert // which has a slot if it is in the cache, or on its way
	pool   *pool

	uses   int // in earlier passes
	recent int // in this one; to count those at once would have early layers push out later ones just before their turn

	reading  bool
	demanded bool // and not yet used
	queued   bool // among the guesses
	reserved bool // it stays until its table's turn
	early    bool // it was read on a guess, and has not been demanded since
}

// New returns an empty cache of at most size bytes, which must be at least what [Bounds] says. It counts in traffic.
func New(tables []Table, size int, traffic *dispatch.Traffic) (*Cache, error) {
	if least, _ := Bounds(tables); size < least {
		return nil, fmt.Errorf("a cache of %d bytes is too small: these experts need at least %dM", size, (least+1<<20-1)>>20)
	}
	pools, scratch := share(tables, size), scratchBytes(tables)
	total := Readers * scratch
	for bytes, p := range pools {
		total += bytes * p.slots
	}
	memory, err := mmap.Alloc(total)
	if err != nil {
		return nil, err
	}
	c := &Cache{traffic: traffic, memory: memory}
	c.work.L, c.arrival.L = &c.mu, &c.mu
	for bytes, p := range pools {
		p.fresh, memory = memory[:bytes*p.slots], memory[bytes*p.slots:]
	}
	for _, t := range tables {
		entries := make([]entry, t.Experts)
		for i := range entries {
			entries[i] = entry{Expert: Expert{Number: i, parts: t.Parts}, pool: pools[slotBytes(t.Parts)]}
		}
		c.tables = append(c.tables, entries)
	}
	for id := range Readers {
		c.readers.Go(func() { c.serve(id, memory[id*scratch:][:scratch]) })
	}
	return c, nil
}

// Demand starts to bring in some of a table's experts: those for which tokens has more than 0. [Cache.Use] must follow.
func (c *Cache) Demand(table int, tokens []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.table = table
	for i := range c.tables[table] {
		e := &c.tables[table][i]
		e.forget()
		if tokens[i] == 0 {
			continue
		}
		e.demanded, e.recent, c.left = true, e.recent+tokens[i], c.left+1
		switch c.traffic.Demands.Add(1); {
		case e.slot == nil:
			c.demands = append(c.demands, e)
		case e.early:
			c.traffic.Early.Add(1)
		default:
			c.traffic.Hits.Add(1)
		}
		e.early = false
		if e.slot != nil && !e.reading {
			c.ready = append(c.ready, e)
		}
	}
	c.guesses = slices.DeleteFunc(c.guesses, func(e *entry) bool { return !e.queued })
	c.work.Broadcast()
}

// Expect says which of a table's experts this pass is likely to demand, the likeliest first. They are read in the order in
// which they were expected, whenever no demand waits.
func (c *Cache) Expect(table int, experts []int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, i := range experts {
		switch e := &c.tables[table][i]; {
		case e.queued || e.reserved || e.demanded:
		case e.slot == nil:
			e.queued, c.guesses = true, append(c.guesses, e)
		case e.pool.mayReserve():
			e.reserve()
		}
	}
	c.work.Broadcast()
}

// Use calls use with the demanded experts, as many at a time as have arrived, until each has had its turn or a read has
// failed. The cache is as good after a failure as before.
func (c *Cache) Use(use func([]Expert)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.left > 0 && c.err == nil {
		if len(c.ready) == 0 {
			c.arrival.Wait()
			continue
		}
		// Half of a pool is used while the other half is read.
		n := min(len(c.ready), (c.ready[0].pool.slots+1)/2)
		c.taken = c.taken[:0]
		for _, e := range c.ready[:n] {
			c.taken = append(c.taken, e.Expert)
		}
		c.ready = slices.Delete(c.ready, 0, n)
		c.mu.Unlock()
		use(c.taken)
		c.mu.Lock()
		for _, e := range c.taken {
			c.tables[c.table][e.Number].demanded = false
		}
		c.left -= n
		c.work.Broadcast()
	}
	err := c.err
	if err != nil {
		c.abandon()
	}
	return err
}

// abandon waits for the reads that have begun, so that their failures are not a later pass's.
func (c *Cache) abandon() {
	for i := range c.tables[c.table] {
		c.tables[c.table][i].demanded = false
	}
	for _, e := range c.guesses {
		e.forget()
	}
	c.demands, c.guesses, c.ready, c.left, c.err = c.demands[:0], c.guesses[:0], c.ready[:0], 0, nil
	for c.reading > 0 {
		c.arrival.Wait()
	}
}

// EndPass counts the uses of a pass that had so many tokens, and drops what it had expected.
func (c *Cache) EndPass(tokens int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tokens += tokens
	for _, entries := range c.tables {
		for i := range entries {
			e := &entries[i]
			e.uses, e.recent = e.uses>>(c.tokens/halfLife)+e.recent, 0
			e.forget()
		}
	}
	c.tokens, c.guesses = c.tokens%halfLife, c.guesses[:0]
}

// Close waits for the readers, and frees the memory. The files stay open.
func (c *Cache) Close() error {
	c.mu.Lock()
	c.closed = true
	c.work.Broadcast()
	c.mu.Unlock()
	c.readers.Wait()
	return mmap.Free(c.memory)
}
