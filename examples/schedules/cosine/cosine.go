// Package cosine describes a kernel that Crown does not have.
package cosine

import "github.com/crown/crown/ir"

// Chunk is how many running sums a dot product has. It is the same on every CPU, so the bits are too.
const Chunk = 16

// Describe is scores[v] = vectors[v]·query / (|vectors[v]| |query|), for vectors of chunks * Chunk floats.
// A vector of zeros scores 0.
func Describe(b *ir.Builder) {
	vectors, query := b.Input("vectors").Array(ir.F32), b.Input("query").Array(ir.F32)
	scores := b.Output("scores").Array(ir.F32)
	count, chunks := b.Size("count"), b.Size("chunks")

	// dot states the order of its float sum: each lane adds its own products in turn, and the lanes meet in a tree.
	dot := func(x, y func(i ir.Value) ir.Value) ir.Value {
		return b.Sum("lane", Chunk, func(lane ir.Value) ir.Value {
			return b.OrderedDot("chunk", chunks, func(chunk ir.Value) (ir.Value, ir.Value) {
				i := chunk.Mul(Chunk).Add(lane)
				return x(i), y(i)
			})
		})
	}

	queryLength := dot(query.At, query.At).Sqrt()
	b.For("vector", count, func(v ir.Value) {
		vector := func(i ir.Value) ir.Value { return vectors.At(v.Mul(chunks).Mul(Chunk).Add(i)) }
		lengths := dot(vector, vector).Sqrt().Mul(queryLength)
		scores.Set(v, dot(vector, query.At).Div(lengths.Max(1e-30)))
	})
}
