// Package synth makes models with seeded random weights, which time like trained ones and need no download.
//
// Matrices have mean 0 and deviation 1/sqrt(columns), so that activations keep their size from layer to layer.
// Norm weights are near 1, and biases are small.
package synth

import (
	"cmp"
	"hash/fnv"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/mix"
)

// Write writes the model as a GGUF file. mix names a quantization, such as "Q4_K_M".
func Write(w io.Writer, shape Shape, mix string, seed uint64) error {
	file, err := describe(shape, mix)
	if err != nil {
		return err
	}
	var buffer []byte
	return gguf.Write(w, file.Meta, file.Tensors, func(i int, w io.Writer) error {
		t := file.Tensors[i]
		fill := shape.filler(t, seed)
		size, chunk := sizes(t)
		buffer = slices.Grow(buffer[:0], chunk)
		for ; size > 0; size -= chunk {
			part := buffer[:min(size, chunk)]
			fill(part)
			if _, err := w.Write(part); err != nil {
				return err
			}
		}
		return nil
	})
}

// Build returns in memory the model that Write writes. Its Path is the shape's name and the mix.
func Build(shape Shape, mix string, seed uint64) (*gguf.File, error) {
	file, err := describe(shape, mix)
	if err != nil {
		return nil, err
	}
	for i := range file.Tensors {
		t := &file.Tensors[i]
		fill := shape.filler(*t, seed)
		size, chunk := sizes(*t)
		t.Data = make([]byte, size)
		for part := range slices.Chunk(t.Data, chunk) {
			fill(part)
		}
	}
	return file, nil
}

// describe returns the model without its tensors' data.
func describe(shape Shape, mixName string) (*gguf.File, error) {
	m, err := mix.Parse(mixName)
	if err != nil {
		return nil, err
	}
	if err := shape.check(); err != nil {
		return nil, err
	}
	file := &gguf.File{Path: shape.Name + ":" + m.String(), Meta: shape.metadata(m), Tensors: shape.tensors()}
	m.Assign(file.Meta, file.Tensors)
	for i, t := range file.Tensors {
		file.Tensors[i].Type = cmp.Or(shape.Types[t.Name], t.Type)
	}
	return file, nil
}

// sizes returns a tensor's bytes, and how many to fill at a time: whole blocks that stay in the cache between passes.
func sizes(t gguf.Tensor) (total, chunk int) {
	weights, bytes := t.Type.Block()
	count := 1
	for _, d := range t.Dims {
		count *= d
	}
	return count / weights * bytes, (128 << 10) / bytes * bytes
}

// filler returns a function that gives the tensor's next bytes on each call.
func (s Shape) filler(t gguf.Tensor, seed uint64) func(part []byte) {
	if t.Name == ropeFactorsName {
		return s.ropeFactors()
	}
	mean, deviation := 0.0, 1/math.Sqrt(float64(t.Dims[0]))
	switch {
	case strings.HasSuffix(t.Name, ".bias"):
		deviation = 0.05
	case s.Arch == "gemma4" && strings.HasSuffix(t.Name, "q_norm.weight"): // which stands in for the scale of its scores
		mean, deviation = deviation, deviation/10
	case strings.HasSuffix(t.Name, "gate_inp.scale"):
		mean, deviation = 1/deviation, 0.1/deviation
	case strings.Contains(t.Name, "_norm") || strings.Contains(t.Name, "scale"):
		mean, deviation = 1, 0.1
	case strings.HasPrefix(t.Name, "rope_factors"):
		mean, deviation = 2, 0.5
	case strings.HasSuffix(t.Name, "ssm_a"): // so that a state lasts for tens of tokens
		mean, deviation = -0.06, 0.03
	}
	name := fnv.New64a()
	_, _ = name.Write([]byte(t.Name))
	rng := generator(seed)
	rng = generator(rng.next() ^ name.Sum64())
	tame := tamer(t.Type, mean, deviation)
	return func(part []byte) {
		rng.fill(part)
		tame(part)
	}
}

// ropeFactors gives the divisor of each RoPE frequency. It goes from 1, for a wave that turns four times or more within
// RopeContext, to RopeFactor, for one that turns once or less. Gemma 4's stops all pairs after the first quarter.
func (s Shape) ropeFactors() func(part []byte) {
	pair := 0
	return func(part []byte) {
		for field := range slices.Chunk(part, 4) {
			frequency := math.Pow(float64(s.RopeBase), -2*float64(pair)/float64(s.HeadDim))
			turns := float64(s.RopeContext) * frequency / (2 * math.Pi)
			kept := min(max((turns-1)/3, 0), 1)
			factor := 1 / (kept + (1-kept)/float64(s.RopeFactor))
			if s.Arch == "gemma4" && pair < s.HeadDim/8 {
				factor = 1
			} else if s.Arch == "gemma4" {
				factor = 1e30
			}
			le.PutUint32(field, math.Float32bits(float32(factor)))
			pair++
		}
	}
}
