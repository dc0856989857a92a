package gpu_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
)

// storageLoads returns the size in bytes of each load from a storage buffer.
func storageLoads(code []byte) (sizes []int) {
	const typeInt, typeVector, typePointer, load, accessChain, storageBuffer = 21, 23, 32, 61, 65, 12
	words := make([]uint32, len(code)/4)
	_, _ = binary.Decode(code, binary.LittleEndian, words)
	size := map[uint32]int{} // of a type, or of what a pointer to storage leads to
	for in := words[5:]; len(in) > 0; in = in[in[0]>>16:] {
		switch op := in[0] & 0xffff; {
		case op == typeInt:
			size[in[1]] = int(in[2]) / 8
		case op == typeVector:
			size[in[1]] = size[in[2]] * int(in[3])
		case op == typePointer && in[2] == storageBuffer:
			size[in[1]] = size[in[3]]
		case op == accessChain:
			size[in[2]] = size[in[1]]
		case op == load && size[in[3]] > 0:
			sizes = append(sizes, size[in[3]])
		}
	}
	return sizes
}

func TestLoadsAreAsWideAsCanBeProved(t *testing.T) {
	const n = 70
	all := map[string][]candidate{}
	for _, c := range []struct {
		name          string
		elem          ir.Elem
		stride        int
		offsets, want []int
	}{
		{"four aligned words", ir.I32, 32, []int{28, 16, 20, 24}, []int{16}},
		{"a byte of each", ir.U8, 16, []int{3, 6, 9, 12, 15}, []int{16}},
		{"halves across words", ir.U16, 16, []int{3, 11}, []int{16}},
		{"records of 40 bytes", ir.I32, 40, []int{0, 4, 8, 12}, []int{8, 8}},
		{"records of 20 bytes", ir.I32, 20, []int{0, 4, 8, 12}, []int{4, 4, 4, 4}},
		{"a run that starts late", ir.I32, 32, []int{4, 8, 12, 16}, []int{4, 8, 4}},
		{"three words", ir.I32, 16, []int{0, 4, 8}, []int{8, 4}},
	} {
		size := irtest.RoundUp((n-1)*c.stride+slices.Max(c.offsets)+c.elem.Size(), 4)
		p := probe{c.name, func(b *ir.Builder, in, out ir.Memory, i ir.Value) {
			hash := b.Int(0)
			for _, offset := range c.offsets {
				hash = hash.Mul(31).Xor(in.Load(c.elem, i.Mul(c.stride).Add(offset)))
			}
			out.Array(ir.I32).Set(i, hash)
		}, randomBytes(irtest.NewSource(1), size), n, 4}
		for _, name := range []string{"baseline", "sm_75", "apple7"} {
			all[name] = append(all[name], p.candidate(t, bedNamed(name).device))
		}
		if got := storageLoads(p.candidate(t, gpu.Baseline()).Code); !slices.Equal(got, c.want) {
			t.Errorf("%s: loads of %v bytes, want %v", c.name, got, c.want)
		}
	}
	for name, candidates := range all {
		bedNamed(name).check(t, candidates)
	}
}
