package emulate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
)

// An image is a machine's memory from imageAddress on. It starts with a record for each call, and one of zeros. The
// calls' code, argument blocks and buffers follow, with poison around each. It ends with a byte for each of its pages
// up to there, which is 1 if the page must fault.
type image struct {
	memory []byte
	calls  []placement
	pages  int   // before those last bytes
	guards []int // the numbers of those that must fault
}

// A record is the addresses of a call's code and argument block. The machine fills in the rest.
type record struct {
	Code, Args uint64
	Outcome    uint64
	At         uint64 // the address of the instruction that trapped
}

// placement gives a call's parts as offsets in the image.
type placement struct {
	args    int
	buffers []int
}

const (
	imageAddress = 16 << 20
	tilesAddress = 64 << 10 // where the firmware keeps AMX's state
	recordBytes  = int(unsafe.Sizeof(record{}))
	argsBytes    = int(unsafe.Sizeof(abi.Args{}))
	page         = 4 << 10

	// Outcomes. The CPU's number for the exception is added to trapped.
	returned   = 1
	unreleased = 2
	trapped    = 3

	invalidOpcode = 6
)

var (
	le     = binary.LittleEndian
	poison = irtest.Poison(page)
)

// runImage has a machine make the calls, which must have code.
func runImage(t testing.TB, calls []Call, machine func(*image) (after []byte)) []error {
	t.Helper()
	im := newImage(calls)
	after := machine(im)
	if len(after) != len(im.memory) {
		t.Fatalf("%d bytes came back, of an image of %d", len(after), len(im.memory))
	}
	errs := make([]error, len(calls))
	for i, call := range calls {
		errs[i] = im.check(after, i, call)
	}
	return errs
}

func newImage(calls []Call) *image {
	im := &image{memory: make([]byte, (len(calls)+1)*recordBytes)}
	for i, call := range calls {
		var p placement
		args := irtest.Poison(argsBytes)
		for slot, data := range call.Trial.Before {
			p.buffers = append(p.buffers, im.place(data, call.Guard))
			le.PutUint64(args[unsafe.Offsetof(abi.Args{}.Buffers):][8*slot:], address(p.buffers[slot]))
		}
		for slot, value := range call.Trial.Params {
			le.PutUint64(args[unsafe.Offsetof(abi.Args{}.Params):][8*slot:], uint64(value))
		}
		p.args = im.place(args, Poison)
		r := record{Code: address(im.place(call.Code, Poison)), Args: address(p.args)}
		_, _ = binary.Encode(im.memory[i*recordBytes:], le, r) // there is room
		im.calls = append(im.calls, p)
	}
	im.pages = (len(im.memory) + page - 1) / page
	im.memory = append(im.memory, make([]byte, im.pages*(page+1)-len(im.memory))...)
	for _, guard := range im.guards {
		im.memory[im.pages*page+guard] = 1
	}
	return im
}

func address(offset int) uint64 { return uint64(imageAddress + offset) }

// place adds data at the start of a cache line, or else against a guard page, and returns its offset.
func (im *image) place(data []byte, guard Guard) int {
	at := len(im.memory) + page
	switch guard {
	case Poison:
		at += -at & 63
	case PageBefore:
		at += -at & (page - 1)
		im.guards = append(im.guards, at/page-1)
	case PageAfter:
		at += -(at + len(data)) & (page - 1)
		im.guards = append(im.guards, (at+len(data))/page)
	}
	im.memory = append(im.memory, irtest.Poison(at-len(im.memory))...)
	im.memory = append(append(im.memory, data...), poison...)
	return at
}

// check judges call number i by the memory that the machine left.
func (im *image) check(after []byte, i int, call Call) error {
	var r record
	if _, err := binary.Decode(after[i*recordBytes:], le, &r); err != nil {
		return err
	}
	switch {
	case r.Outcome == trapped+invalidOpcode:
		return fmt.Errorf("the CPU lacks the instruction at byte %d", r.At-r.Code)
	case r.Outcome >= trapped:
		return fmt.Errorf("the instruction at byte %d raises exception %d", r.At-r.Code, r.Outcome-trapped)
	case r.Outcome == unreleased:
		return errors.New("it does not release the tiles")
	case r.Outcome != returned:
		return errors.New("the machine stopped before the call returned")
	}
	fenced := func(at, size int) bool {
		return bytes.HasSuffix(after[:at], poison) && bytes.HasPrefix(after[at+size:], poison)
	}
	if !fenced(im.calls[i].args, argsBytes) {
		return errors.New("it writes outside its argument block")
	}
	var buffers [][]byte
	for slot, at := range im.calls[i].buffers {
		size := len(call.Trial.Before[slot])
		if !fenced(at, size) {
			return fmt.Errorf("it writes outside buffer %d", slot)
		}
		buffers = append(buffers, after[at:at+size])
	}
	return call.Trial.Compare(buffers)
}
