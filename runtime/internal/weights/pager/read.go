package pager

import (
	"cmp"
	"slices"
)

// Readers is how many reads may be under way. A solid-state disk needs a few to reach its speed.
const Readers = 4

// Part says where each expert has one of its matrices.
type Part struct {
	File          *File
	Offset, Pitch int64 // of the first expert's, and from one to the next
	Size          int

	// Convert is set if the cache is to hold something other than the file's bytes. One of the readers calls it with each Step
	// of those and the place of that among them, to fill the Room bytes of to, which start as zeros.
	Convert    func(reader int, to, piece []byte, at int)
	Step, Room int

	// Fallback, if it is set, converts the same Size bytes from another file when a read of this part fails.
	Fallback *Part
}

func slotBytes(parts []Part) (n int) {
	for i := range parts {
		if p := &parts[i]; p.Convert == nil {
			n += roomFor(p.Size)
		} else {
			n += wholeBlocks(p.Room)
		}
	}
	return n
}

// scratchBytes is what a reader needs for the pieces that it converts.
func scratchBytes(tables []Table) (n int) {
	for _, t := range tables {
		for _, p := range t.Parts {
			n = max(n, roomFor(cmp.Or(p.Fallback, &p).Step))
		}
	}
	return n
}

func (p *Part) start(expert int) int64 { return p.Offset + int64(expert)*p.Pitch }

// within is where an expert's matrix lies in the room that it has been read into.
func (p *Part) within(room []byte, expert int) []byte {
	if p.Convert != nil {
		return room[:p.Room]
	}
	return room[p.start(expert)%block:][:p.Size]
}

func (p *Part) read(reader, expert int, room, scratch []byte) error {
	if p.Convert == nil {
		_, err := p.File.read(room, p.start(expert), p.Size)
		if err != nil && p.Fallback != nil {
			return p.Fallback.read(reader, expert, p.within(room, expert), scratch)
		}
		return err
	}
	clear(room[:p.Room])
	for at := 0; at < p.Size; at += p.Step {
		piece, err := p.File.read(scratch, p.start(expert)+int64(at), min(p.Step, p.Size-at))
		if err != nil {
			return err
		}
		p.Convert(reader, room[:p.Room], piece, at)
	}
	return nil
}

// serve is a reader's life.
func (c *Cache) serve(id int, scratch []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.closed {
		e := c.next()
		if e == nil {
			c.work.Wait()
			continue
		}
		e.reading, c.reading = true, c.reading+1
		c.mu.Unlock()
		err := c.read(id, e.Expert, scratch)
		c.mu.Lock()
		e.reading, c.reading = false, c.reading-1
		c.settle(e, err)
		c.arrival.Signal()
	}
}

// next takes an entry off a queue and gives it a slot, or returns nil.
func (c *Cache) next() *entry {
	if len(c.demands) > 0 {
		e := c.demands[0]
		if !e.pool.admit(e) {
			return nil
		}
		c.demands = slices.Delete(c.demands, 0, 1)
		return e
	}
	i := slices.IndexFunc(c.guesses, func(e *entry) bool { return e.pool.mayReserve() })
	if i < 0 || !c.guesses[i].pool.admit(c.guesses[i]) {
		return nil
	}
	e := c.guesses[i]
	e.reserve()
	e.early, c.guesses = true, slices.Delete(c.guesses, i, i+1)
	return e
}

func (c *Cache) read(reader int, e Expert, scratch []byte) error {
	for i := range e.parts {
		p := &e.parts[i]
		if err := p.read(reader, e.Number, e.slot[slotBytes(e.parts[:i]):], scratch); err != nil {
			return err
		}
		c.traffic.Bytes.Add(int64(p.Size))
	}
	return nil
}

// settle ends a read. The failure of a guess is nobody's: if the expert is needed after all, it is read again.
func (c *Cache) settle(e *entry, err error) {
	if err == nil {
		if e.demanded {
			c.ready = append(c.ready, e)
		}
		return
	}
	p := e.pool
	p.free, p.holders = append(p.free, e.slot), slices.DeleteFunc(p.holders, func(h *entry) bool { return h == e })
	e.slot = nil
	e.forget()
	if e.demanded && c.err == nil {
		c.err = err
	}
}
