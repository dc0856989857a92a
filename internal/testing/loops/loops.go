// Package loops has descriptions as a user would write them, with no schedule and no padding, and arguments for them.
// Some are the gallery's, and the rest are random.
package loops

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"

	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/ir"
)

// Case is a description that can make its own arguments.
type Case struct {
	Name     string
	Describe func(*ir.Builder)
	Wide     bool // whether it may have 64-bit types

	draw func(s source, size [3]int) Args
}

// Kernel builds the description.
func (c Case) Kernel() *ir.Kernel { return must(ir.Build(c.Name, c.Describe)) }

// Args returns valid arguments for one to three sizes, which stand for the description's in order. The last is repeated
// if there are too few. Outputs start with random elements.
func (c Case) Args(seed int, sizes ...int) Args {
	var size [3]int
	for i := range size {
		size[i] = sizes[min(i, len(sizes)-1)]
	}
	return c.draw(newSource(seed), size)
}

// Args is what [ir.Kernel.Run] takes. No buffer is longer than the call needs, unless it is read at indexes from another.
type Args struct {
	Buffers [][]byte
	Params  []uint32
}

// Clone copies the buffers.
func (a Args) Clone() Args {
	clone := Args{Params: a.Params}
	for _, data := range a.Buffers {
		clone.Buffers = append(clone.Buffers, bytes.Clone(data))
	}
	return clone
}

// After returns the buffers as the interpreter leaves a copy of them.
func (a Args) After(k *ir.Kernel) ([][]byte, error) {
	clone := a.Clone()
	return clone.Buffers, k.Run(clone.Buffers, clone.Params)
}

// Numbers returns the parameters as a user passes them.
func (a Args) Numbers(k *ir.Kernel) (numbers []any) {
	for i, p := range k.Params {
		switch p.Type {
		case ir.Int:
			numbers = append(numbers, int(a.Params[i]))
		case ir.Float:
			numbers = append(numbers, math.Float32frombits(a.Params[i]))
		case ir.Float64:
			numbers = append(numbers, math.Float64frombits(uint64(a.Params[i+1])<<32|uint64(a.Params[i])))
		}
	}
	return numbers
}

func params(sizes ...int) (words []uint32) {
	for _, size := range sizes {
		words = append(words, uint32(size))
	}
	return words
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type source struct {
	*rand.Rand
	whole bool // floats are small integers
}

func newSource(seed int) source { return source{Rand: rand.New(rand.NewPCG(uint64(seed), 0))} }

func (s source) float() float64 {
	if s.whole {
		return pick(s, -2., -1, 1, 2, 3)
	}
	return 4*s.Float64() - 2
}

// elements returns n random elements. Floats are near 0, and integers have any bits, often all the same ones.
func (s source) elements(e ir.Elem, n int) []byte {
	data := make([]byte, 0, n*e.Size())
	for range n {
		var bits uint64
		switch e {
		case ir.F32:
			bits = uint64(math.Float32bits(float32(s.float())))
		case ir.F64:
			bits = math.Float64bits(s.float())
		case ir.F16:
			bits = uint64(half.FromFloat32(float32(s.float())))
		case ir.BF16:
			bits = uint64(math.Float32bits(float32(s.float())) >> 16)
		default:
			sign := uint64(1) << (8*e.Size() - 1)
			bits = pick(s, s.Uint64(), s.Uint64(), s.Uint64(), pick(s, 0, sign-1, sign, math.MaxUint64))
		}
		var word [8]byte
		binary.LittleEndian.PutUint64(word[:], bits)
		data = append(data, word[:e.Size()]...)
	}
	return data
}

// indexes returns n int32 from 0 up to limit.
func (s source) indexes(n, limit int) []byte {
	data := make([]byte, 0, 4*n)
	for range n {
		data = binary.LittleEndian.AppendUint32(data, uint32(s.IntN(limit)))
	}
	return data
}

func pick[T any](s source, choices ...T) T { return choices[s.IntN(len(choices))] }
