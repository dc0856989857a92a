package recode

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/quantize"
)

// chunkWeights is whole blocks of any type. Blocks are encoded each by itself, so rows and threads change no byte.
const chunkWeights = 1 << 16

// A slot is one chunk on its way, with the buffers that it needs.
type slot struct {
	running sync.WaitGroup
	scratch scratch
	floats  []float32
	encoded []byte
	result  []byte // encoded, or the source itself
	err     error
}

// A ring encodes some chunks ahead while the oldest is written.
type ring struct {
	slots   []slot
	release func([]byte)
}

func newRing(release func([]byte)) *ring { return &ring{make([]slot, 2*cores.Logical()), release} }

// stream writes a tensor in the given type, and lets go of its pages as it goes.
func (r *ring) stream(ctx context.Context, w io.Writer, t gguf.Tensor, to gguf.Type) error {
	defer func() { // nothing may read the file once the caller can close it
		for i := range r.slots {
			r.slots[i].running.Wait()
		}
		r.release(t.Data)
	}()
	weights, bytes := t.Type.Block()
	size, decode := chunkWeights/weights*bytes, decoderOf(t.Type)
	chunks := (len(t.Data) + size - 1) / size
	span := func(first, end int) []byte { return t.Data[max(first, 0)*size : min(end*size, len(t.Data))] }
	for started, written := 0, 0; written < chunks; written++ {
		for ; started < min(chunks, written+len(r.slots)); started++ {
			s, src := &r.slots[started%len(r.slots)], span(started, started+1)
			s.result, s.err = src, nil
			if decode != nil { // or else the tensor keeps a type that nothing here can read
				s.running.Go(func() {
					s.err = mmap.Guard(func() error { return s.recode(decode, src, len(src)/bytes*weights, t.Type, to) })
				})
			}
		}
		s := &r.slots[written%len(r.slots)]
		if s.running.Wait(); s.err != nil {
			return s.err
		}
		if _, err := w.Write(s.result); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		r.release(span(written-1, written+1)) // two, for the page that they share
	}
	return nil
}

// recode only checks a chunk that keeps its type.
func (s *slot) recode(decode decoder, src []byte, weights int, from, to gguf.Type) (err error) {
	s.floats = slices.Grow(s.floats[:0], weights)[:weights]
	decode(s.floats, src, &s.scratch)
	if from == to {
		return quantize.CheckFinite(s.floats)
	}
	s.encoded, err = quantize.Append(s.encoded[:0], to, s.floats)
	s.result = s.encoded
	return err
}
