package prepared

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"runtime"
	"sync"

	"github.com/crown/crown/internal/sys/mmap"
)

// A file holds the weights, then zeros up to a whole block, and then a little-endian CRC-32C for each block. A block is
// what a direct read moves, so a streamed expert can be checked by itself.
const (
	Block    = 4096
	sumBytes = 4
)

func blocks(size int) int   { return (size + Block - 1) / Block }
func fileSize(size int) int { return blocks(size) * (Block + sumBytes) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli) // which amd64 and arm64 compute in hardware

// Checksums are those of one file's blocks.
type Checksums struct {
	seed uint32
	sums []byte
}

// checksumsOf seeds them with the file's name, so that a sound file under another's name fails too.
func checksumsOf(name string, sums []byte) Checksums {
	return Checksums{seed: crc32.Checksum([]byte(name), castagnoli), sums: sums}
}

// start is a block's checksum before its first byte. It differs between blocks, so that one in the wrong place fails.
func (c Checksums) start(block int) uint32 { return c.seed + uint32(block) }

// Verify checks whole blocks that were read at an offset.
func (c Checksums) Verify(offset int64, data []byte) error {
	for block := int(offset / Block); len(data) > 0; block, data = block+1, data[Block:] {
		if crc32.Update(c.start(block), castagnoli, data[:Block]) != binary.LittleEndian.Uint32(c.sums[block*sumBytes:]) {
			return fmt.Errorf("the block at byte %d fails its checksum", block*Block)
		}
	}
	return nil
}

// verifyAll checks mapped blocks on every core.
func (c Checksums) verifyAll(data []byte) error {
	errs := make([]error, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for i := range errs {
		from, to := blocks(len(data))*i/len(errs)*Block, blocks(len(data))*(i+1)/len(errs)*Block
		workers.Go(func() { errs[i] = mmap.Guard(func() error { return c.Verify(int64(from), data[from:to]) }) })
	}
	workers.Wait()
	return cmp.Or(errs...)
}

// A summer passes the weights on to a file, and ends it with their checksums.
type summer struct {
	Checksums
	w       io.Writer
	written int
	sum     uint32 // of the block so far
}

func (s *summer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if s.written%Block == 0 {
			s.sum = s.start(s.written / Block)
		}
		n := min(len(rest), Block-s.written%Block)
		s.sum = crc32.Update(s.sum, castagnoli, rest[:n])
		s.written, rest = s.written+n, rest[n:]
		if s.written%Block == 0 {
			s.sums = binary.LittleEndian.AppendUint32(s.sums, s.sum)
		}
	}
	return s.w.Write(p)
}

func (s *summer) finish() error {
	if _, err := s.Write(make([]byte, blocks(s.written)*Block-s.written)); err != nil {
		return err
	}
	_, err := s.w.Write(s.sums)
	return err
}
