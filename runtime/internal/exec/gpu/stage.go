package gpu

import "github.com/crown/crown/internal/gpu/hal"

// A stager copies between the host and the device through a staging buffer, a bufferful at a time. Its first error stops it.
type stager struct {
	driver  hal.Driver
	buffer  hal.Range
	used    int
	steps   []hal.Step
	pending [][]byte // where the buffer's contents go on the host, in order
	err     error
}

// newStager allocates a buffer that the caller must close.
func newStager(driver hal.Driver, size int) (*stager, error) {
	b, err := driver.Alloc(roundUp(size, hal.Alignment), hal.Staging)
	return &stager{driver: driver, buffer: hal.Range{Buffer: b, Size: size}}, err
}

func (s *stager) reserve(size int) hal.Range {
	if s.used+size > s.buffer.Size {
		_ = s.flush() // which keeps its error
	}
	s.used += size
	return s.buffer.From(s.used - size).First(size)
}

// add appends a copy, or zeroes one range. Only the first step waits, as no two of them overlap.
func (s *stager) add(ranges ...hal.Range) {
	s.steps = append(s.steps, hal.Step{Ranges: ranges, Wait: len(s.steps) == 0})
}

// write returns the memory, of undefined contents, that will be copied to a range.
func (s *stager) write(to hal.Range) []byte {
	from := s.reserve(to.Size)
	s.add(from, to)
	return from.Bytes()
}

// read will copy a range to the parts, which together have its size. A flush must come between a write and a read.
func (s *stager) read(from hal.Range, parts [][]byte) {
	s.add(from, s.reserve(from.Size))
	s.pending = append(s.pending, parts...)
}

// flush makes the copies.
func (s *stager) flush() error {
	if s.err == nil && len(s.steps) > 0 {
		s.err = s.run()
	}
	s.used, s.steps, s.pending = 0, nil, nil
	return s.err
}

func (s *stager) run() error {
	r, err := s.driver.Record(s.steps, false)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := r.Run(); err != nil {
		return err
	}
	staged := s.buffer.Bytes()
	for _, part := range s.pending {
		staged = staged[copy(part, staged):]
	}
	return nil
}
