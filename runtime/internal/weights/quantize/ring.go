package quantize

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"

	"github.com/crown/crown/internal/sys/cores"
	"github.com/crown/crown/internal/sys/mmap"
	"github.com/crown/crown/runtime/gguf"
)

// ChunkWeights is about how many weights to give a [Worker] at a time. It is whole blocks of any type. Each block is encoded
// by itself, so chunks and threads change no byte.
const ChunkWeights = 1 << 16

// A Worker has one chunk on its way, and the buffers that it needs.
type Worker struct {
	running sync.WaitGroup
	floats  []float32
	encoded []byte
	result  []byte
	err     error
}

// Floats returns room for n weights.
func (k *Worker) Floats(n int) []float32 {
	k.floats = slices.Grow(k.floats[:0], n)[:n]
	return k.floats
}

// Encode returns the weights in [Worker.Floats] as the type t.
func (k *Worker) Encode(t gguf.Type) (_ []byte, err error) {
	k.encoded, err = Append(k.encoded[:0], t, k.floats)
	return k.encoded, err
}

// A Ring encodes some chunks ahead while the oldest is written.
type Ring []Worker

// NewRing has enough workers for every core.
func NewRing() Ring { return make(Ring, 2*cores.Logical()) }

// Stream writes in order the bytes that encode returns for each chunk, and calls done after each. encode may read a mapped file.
func (r Ring) Stream(ctx context.Context, w io.Writer, chunks int, encode func(k *Worker, chunk int) ([]byte, error), done func(chunk int)) error {
	defer func() { // nothing may read the file once the caller can close it
		for i := range r {
			r[i].running.Wait()
		}
	}()
	for started, written := 0, 0; written < chunks; written++ {
		for ; started < min(chunks, written+len(r)); started++ {
			k, chunk := &r[started%len(r)], started
			k.running.Go(func() {
				k.err = mmap.Guard(func() (err error) {
					k.result, err = encode(k, chunk)
					return err
				})
			})
		}
		k := &r[written%len(r)]
		k.running.Wait()
		if err := cmp.Or(ctx.Err(), k.err); err != nil {
			return err
		}
		if _, err := w.Write(k.result); err != nil {
			return err
		}
		done(written)
	}
	return nil
}
