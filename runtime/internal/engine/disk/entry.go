package disk

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync/atomic"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/runtime/internal/graph"
)

// A file is a header, the device's bytes, and the CRC-32C of both. Its name is the SHA-256 of its header.

// magic needs a new number whenever the same key, salt and tokens would come to mean other bytes.
const magic = "crownkv1"

type header struct {
	Magic  [len(magic)]byte
	Parent ID
	Length uint64 // of a checkpoint's text; 0 for a page
	Bytes  uint64 // of the device's
	Tokens [kernels.Page]int32
}

var (
	headerBytes = binary.Size(header{})
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
)

// ID stands for a model, a salt and a text of whole pages.
type ID [sha256.Size]byte

// Entry is a page or a checkpoint, which may or may not be on the disk.
type Entry struct {
	ID
	At int32 // its page or state on the device

	header  header
	waiting atomic.Int32 // tasks in the queue
	gone    bool         // from the device; under [Store.fetching]
	rescued []byte       // its file, yet to be sealed; likewise
}

// Root is the ID of a salt's empty text. A ring's size is no part of it, but whether pages have the windowed layers is.
func (s *Store) Root(salt [sha256.Size]byte) ID {
	return sha256.Sum256(fmt.Appendln(nil, s.config.Key, salt, s.config.Bytes, s.config.RingPages > 0))
}

// Page is the entry for a page of tokens that follows a text.
func (s *Store) Page(parent ID, tokens [kernels.Page]int32) *Entry {
	return newEntry(header{Parent: parent, Bytes: uint64(s.config.Bytes[graph.Pages]), Tokens: tokens})
}

// Checkpoint is the entry for a state at the end of a page, which is the end of so many tokens.
func (s *Store) Checkpoint(page *Entry, length int) *Entry {
	size := s.config.Bytes[graph.RecurrentStates] + s.window(length)*s.config.Bytes[graph.RingPages]
	return newEntry(header{Parent: page.ID, Length: uint64(length), Bytes: uint64(size), Tokens: page.header.Tokens})
}

// window is how many pages the token after a text sees of it. A checkpoint has only those, so it suits a ring of any size.
func (s *Store) window(length int) int {
	return graph.PagesFor(min(s.config.RingPages*kernels.Page-s.config.Slack, length))
}

func newEntry(h header) *Entry {
	copy(h.Magic[:], magic)
	return &Entry{ID: sha256.Sum256(h.encode()), header: h}
}

func (h *header) encode() []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, h) // its size is fixed
	return data
}

func (e *Entry) name() string { return fmt.Sprintf("%x%s", e.ID[:], suffix) }

// size is its file's.
func (e *Entry) size() int { return headerBytes + int(e.header.Bytes) + crc32.Size }

// seal puts the header and the checksum around the device's bytes.
func (e *Entry) seal(file []byte) {
	end := len(file) - crc32.Size
	copy(file, e.header.encode())
	binary.LittleEndian.PutUint32(file[end:], crc32.Checksum(file[:end], castagnoli))
}

func (e *Entry) check(file []byte) error {
	switch end := len(file) - crc32.Size; {
	case !bytes.HasPrefix(file, e.header.encode()):
		return errors.New("its header does not match its name")
	case binary.LittleEndian.Uint32(file[end:]) != crc32.Checksum(file[:end], castagnoli):
		return errors.New("its checksum is wrong")
	}
	return nil
}

// buffer returns room for an entry's file, with any contents.
func (s *Store) buffer(e *Entry) []byte {
	if e.header.Length == 0 {
		if file, ok := s.buffers.Get().(*[]byte); ok {
			return *file
		}
	}
	return make([]byte, e.size())
}

func (s *Store) recycle(e *Entry, file []byte) {
	if e.header.Length == 0 && file != nil {
		s.buffers.Put(&file)
	}
}

// transfer copies between the device and the entries' files.
func (s *Store) transfer(entries []*Entry, files [][]byte, toDevice bool) error {
	var all [graph.Areas]graph.Transfer
	for i, e := range entries {
		data := files[i][headerBytes:]
		add := func(a graph.Area, index int) {
			if n := s.config.Bytes[a]; n > 0 {
				all[a].Indexes, all[a].Data, data = append(all[a].Indexes, int32(index)), append(all[a].Data, data[:n]), data[n:]
			}
		}
		length, ring := int(e.header.Length), s.config.RingPages
		if length == 0 {
			add(graph.Pages, int(e.At))
			continue
		}
		add(graph.RecurrentStates, int(e.At))
		for page := length/kernels.Page - s.window(length); page < length/kernels.Page; page++ {
			add(graph.RingPages, int(e.At)*ring+page%ring)
		}
	}
	for a, t := range all {
		if t.Area, t.ToDevice = graph.Area(a), toDevice; len(t.Indexes) > 0 {
			if err := s.config.Transfer(t); err != nil {
				return err
			}
		}
	}
	return nil
}
