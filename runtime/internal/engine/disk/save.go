package disk

import (
	"slices"
	"time"
)

// An entry stays on the device while it waits to be written, so the queue takes little memory and holds no page back. One
// goroutine copies entries out between passes, and writes them. If an entry's place is needed sooner, it is rescued.

const (
	maxQueue   = 1 << 16
	maxRescued = 256 << 20 // bytes, beyond which an entry that leaves the device is not saved
)

type task struct {
	*Entry
	used time.Time
}

// Save has an entry written soon, unless it is on the disk already. Either way it then counts as last used at that time,
// if not later. Its place must not change until [Store.Leave] or [Store.Flush] has returned.
func (s *Store) Save(e *Entry, used time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.queue) >= maxQueue {
		return
	}
	e.waiting.Add(1)
	if s.queue = append(s.queue, task{e, used}); s.asked == s.done {
		go s.write()
	}
	s.asked++
}

// Leave says that an entry's place is about to be reused. The entry may be nil, and then so may the store.
func (s *Store) Leave(e *Entry) {
	if e == nil || e.waiting.Load() == 0 {
		return
	}
	s.fetching.Lock()
	defer s.fetching.Unlock()
	if e.gone = true; e.waiting.Load() > 0 && s.rescued < maxRescued && !s.Has(e) {
		if file := s.buffer(e); s.transfer([]*Entry{e}, [][]byte{file}, false) == nil { // the next pass reports a lost device
			e.rescued, s.rescued = file, s.rescued+len(file)
		}
	}
}

// write runs for as long as there are tasks.
func (s *Store) write() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		n := 1
		for bytes := s.queue[0].size(); n < len(s.queue) && bytes+s.queue[n].size() <= s.config.Step; n++ {
			bytes += s.queue[n].size()
		}
		batch := slices.Clone(s.queue[:n])
		clear(s.queue[:n])
		s.queue = s.queue[n:]
		s.mu.Unlock()
		s.writeBatch(batch)
		s.mu.Lock()
		s.done, s.stats.Size = s.done+int64(n), s.folder.size
		s.progress.Broadcast()
	}
}

func (s *Store) writeBatch(batch []task) {
	missing := map[ID]bool{}
	for _, t := range batch {
		missing[t.ID] = !s.folder.touch(t.name(), t.used)
	}
	files, err := s.fetch(batch, missing)
	if err != nil {
		s.count(0, err)
		return
	}
	for i, t := range batch {
		if file := files[i]; file != nil {
			t.seal(file)
			s.count(s.folder.write(t.name(), file, t.used))
			s.recycle(t.Entry, file)
		} else if _, first := missing[t.ID]; !first {
			s.folder.touch(t.name(), t.used)
		}
	}
}

// fetch returns a file for the first task of each missing entry that can still be had, and takes those out of the map.
func (s *Store) fetch(batch []task, missing map[ID]bool) ([][]byte, error) {
	s.fetching.Lock()
	defer s.fetching.Unlock()
	files := make([][]byte, len(batch))
	var entries []*Entry
	var targets [][]byte
	for i, t := range batch {
		if missing[t.ID] && !t.gone {
			files[i] = s.buffer(t.Entry)
			entries, targets = append(entries, t.Entry), append(targets, files[i])
		} else if missing[t.ID] {
			files[i] = t.rescued
		}
		if t.rescued, s.rescued = nil, s.rescued-len(t.rescued); files[i] != nil {
			delete(missing, t.ID)
		}
	}
	err := s.transfer(entries, targets, false)
	for _, t := range batch { // only now, as Leave does not wait for an entry that has no task
		t.waiting.Add(-1)
	}
	return files, err
}

// count logs only the first of a series of failures, since a full disk fails every write.
func (s *Store) count(written int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Written += int64(written)
	switch {
	case err != nil:
		if s.stats.Failures++; !s.failing {
			s.warn("prefixes are not being saved", err)
		}
		s.failing = true
	case written > 0:
		s.failing = false
	}
}
