package kernels_test

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/ir/kernels"
)

// sequence is one head's keys and values, as plain rows and on shuffled pages of a cache.
type sequence struct {
	keys, values []float64
	cache        cache
	pages        []int
	window       int
	sink         float64
}

func store(t *testing.T, s *irtest.Source, dim int, keys, values []float64) sequence {
	t.Helper()
	return storeAs(t, s, dim, keys, values, kernels.F16, kernels.F16)
}

func storeAs(t *testing.T, s *irtest.Source, dim int, keys, values []float64, keyCodec, valueCodec kernels.Codec) sequence {
	t.Helper()
	slots := make([]int, len(keys)/dim)
	count := irtest.RoundUp(len(slots), kernels.Page) / kernels.Page
	c := newCache(s, dim, count+2, keyCodec, valueCodec)
	pages := s.Perm(c.Pages)[:count]
	for position := range slots {
		slots[position] = pages[position/kernels.Page]*kernels.Page + position%kernels.Page
	}
	c.Keys = irtest.Run(t, irtest.IR(t, kernels.StoreKeys(keyCodec)), c.Store(c.Keys, keys, slots, s.Stride(dim))).Bytes("pool")
	c.Values = irtest.Run(t, irtest.IR(t, kernels.StoreValues(valueCodec)), c.Store(c.Values, values, slots, s.Stride(dim))).Bytes("pool")
	valueBlock := kernels.Chunk
	if valueCodec == kernels.Q8 {
		valueBlock = dim
	}
	return sequence{cached(keys, keyCodec, kernels.Chunk, inHalf), cached(values, valueCodec, valueBlock, func(d float64) float64 { return d }), c, pages, kernels.NoWindow, kernels.NoSink}
}

func inHalf(v float64) float64 {
	return float64(half.ToFloat32(half.FromFloat32(float32(max(-65504, min(v, 65504))))))
}

// cached is what a codec keeps of some values, by GGUF's rules.
func cached(values []float64, c kernels.Codec, size int, scale func(float64) float64) (kept []float64) {
	for block := range slices.Chunk(values, size) {
		largest := greatest(block)
		for _, v := range block {
			switch c {
			case kernels.F16:
				v = inHalf(v)
			case kernels.Q8:
				v = math.Round(v*127/math.Abs(largest)) * scale(math.Abs(largest)/127)
			case kernels.Q4:
				v = min(math.Round(v*-8/largest), 7) * scale(largest/-8)
			}
			kept = append(kept, v)
		}
	}
	return kept
}

func greatest(values []float64) float64 {
	return slices.MaxFunc(values, func(a, b float64) int { return cmp.Compare(math.Abs(a), math.Abs(b)) })
}

// rounded makes each chunk of the values multiples of its greatest magnitude over top.
func rounded(values []float64, top float64) (kept []float64) {
	for chunk := range slices.Chunk(values, kernels.Chunk) {
		step := math.Abs(greatest(chunk)) / top
		for _, v := range chunk {
			kept = append(kept, math.Round(v/step)*step)
		}
	}
	return kept
}

func partialOf(t *testing.T, c cache, args irtest.Args) []byte {
	t.Helper()
	return irtest.Run(t, irtest.IR(t, kernels.Attend(c.KeyCodec, c.ValueCodec)), args).Bytes("partial")
}

// attend runs the queries over the pages that the longest one needs.
func (seq sequence) attend(t *testing.T, q []float64, lengths []int, scale float64) []float64 {
	t.Helper()
	args := seq.cache.Attend(q, lengths, seq.pages[:irtest.RoundUp(slices.Max(lengths), kernels.Page)/kernels.Page], 0, scale)
	args["window"] = seq.window
	return seq.merge(t, partialOf(t, seq.cache, args))
}

func (seq sequence) merge(t *testing.T, partials ...[]byte) []float64 {
	t.Helper()
	args := mergeArgs(partials, seq.cache.Dim)
	args["sinks"] = irtest.Floats(slices.Repeat([]float64{seq.sink}, args.Int("heads"))...)
	return irtest.Run(t, irtest.IR(t, kernels.Merge), args).Floats("out")
}

// plain is softmax(scale × K q) V over the first positions.
func (seq sequence) plain(q []float64, length int, scale float64) []float64 {
	scores, out, mass := make([]float64, length), make([]float64, len(q)), 0.
	if seq.cache.KeyCodec == kernels.Q8 {
		q = rounded(q, 63)
	}
	for position := range scores {
		for c, v := range q {
			scores[position] += scale * v * seq.keys[position*len(q)+c]
		}
	}
	for position := range length - seq.window {
		scores[position] = math.Inf(-1)
	}
	peak := slices.Max(scores)
	mass += math.Exp(seq.sink - peak)
	for _, score := range scores {
		mass += math.Exp(score - peak)
	}
	weights, sizes := make([]float64, length), make([]float64, length)
	for position, score := range scores {
		sizes[position] = math.Abs(greatest(seq.values[position*len(q):][:len(q)]))
		weights[position] = math.Exp(score-peak) * sizes[position]
	}
	if seq.cache.ValueCodec == kernels.Q8 {
		weights = rounded(weights, 127)
	}
	for position, weight := range weights {
		for c := range out {
			out[c] += weight / sizes[position] / mass * seq.values[position*len(q)+c]
		}
	}
	return out
}

func TestAttention(t *testing.T) {
	const page, segment = kernels.Page, kernels.Segment
	for seed, c := range []struct {
		dim     int
		spread  float64 // of the scores
		lengths []int
	}{
		{32, 1, []int{1}},
		{64, 1, []int{1, 2, page - 1, page, page + 1}},
		{96, 0, []int{7, 3*page + 5}},
		{32, 3, []int{segment - 1, segment, segment + 1}},
		{64, 1, []int{2*segment + 45, 3, segment + 9}},
		{32, 100, []int{2*segment + 1, segment, 17}},
		{kernels.MaxDim, 1, []int{page + 3, 2}},
		{32, 1, slices.Repeat([]int{segment, 5}, kernels.MaxQueries/2)},
	} {
		t.Run(fmt.Sprintf("dim %d, spread %g, length %d", c.dim, c.spread, slices.Max(c.lengths)), func(t *testing.T) {
			s, size, scale := irtest.NewSource(seed), slices.Max(c.lengths)*c.dim, 1/math.Sqrt(float64(c.dim))
			seq, q := store(t, s, c.dim, s.Normal(size, 1), s.Normal(size, 1)), s.Normal(len(c.lengths)*c.dim, c.spread)
			var want [][]float64
			for i, length := range c.lengths {
				want = append(want, seq.plain(q[i*c.dim:][:c.dim], length, scale))
			}
			checkRows(t, seq.attend(t, q, c.lengths, scale), c.dim, c.dim, func(query, i int) (_, _ float64) {
				return want[query][i], (1 + c.spread) * 16 * ulp // a score's absolute error is a weight's relative one
			})
		})
	}
}

func TestAttentionInEachCodec(t *testing.T) {
	const dim, length = 64, kernels.Page + 9
	for _, keys := range kernels.Codecs() {
		for _, values := range kernels.Codecs() {
			s := irtest.NewSource(1)
			seq, q := storeAs(t, s, dim, s.Normal(length*dim, 1), s.Normal(length*dim, 1), keys, values), s.Normal(dim, 1)
			want := seq.plain(q, length, 0.2)
			checkRows(t, seq.attend(t, q, []int{length}, 0.2), dim, dim, func(_, c int) (_, _ float64) { return want[c], 32 * ulp })
		}
	}
}

func TestAttentionWithAWindowAndASink(t *testing.T) {
	const dim = 32
	s, lengths := irtest.NewSource(1), []int{1, 9, 10, kernels.Segment + 3, 2*kernels.Segment + 40}
	size := slices.Max(lengths) * dim
	seq, q := store(t, s, dim, s.Normal(size, 1), s.Normal(size, 1)), s.Normal(len(lengths)*dim, 1)
	for _, seq.window = range []int{1, 9, kernels.Segment + 1} {
		for _, seq.sink = range []float64{kernels.NoSink, 1.5} {
			var want [][]float64
			for i, length := range lengths {
				want = append(want, seq.plain(q[i*dim:][:dim], length, 0.2))
			}
			checkRows(t, seq.attend(t, q, lengths, 0.2), dim, dim, func(query, c int) (_, _ float64) { return want[query][c], 32 * ulp })
		}
	}
}

// A query alone, as in decoding, sees fewer pages and segments than in a batch, and other stale slots.
func TestAttentionOfAQueryIgnoresItsBatchAndItsPages(t *testing.T) {
	const dim = 32
	s, lengths := irtest.NewSource(1), []int{1, kernels.Page + 2, kernels.Segment, kernels.Segment + 40}
	size := slices.Max(lengths) * dim
	keys, values, q := s.Normal(size, 1), s.Normal(size, 1), s.Normal(len(lengths)*dim, 1)
	for _, c := range kernels.Codecs() {
		var alone []float64
		for i, n := range lengths {
			alone = append(alone, storeAs(t, s, dim, keys[:n*dim], values[:n*dim], c, c).attend(t, q[i*dim:][:dim], []int{n}, 0.5)...)
		}
		together := storeAs(t, s, dim, keys, values, c, c).attend(t, q, lengths, 0.5)
		checkRows(t, together, dim, dim, func(query, c int) (_, _ float64) { return alone[query*dim+c], 0 })
	}
}

// Threads share a decode step's segments out, while a prefill's are folded as they come, in one call or in several.
func TestAttentionIgnoresHowItsSegmentsAreFolded(t *testing.T) {
	const dim, segments, skipped = 32, 3, 2 // pages that no query sees
	s, lengths := irtest.NewSource(1), []int{2*kernels.Segment + 40, 2*kernels.Segment - 3}
	size, q := lengths[0]*dim, s.Normal(len(lengths)*dim, 3)
	for _, c := range kernels.Codecs() {
		seq := storeAs(t, s, dim, s.Normal(size, 1), s.Normal(size, 1), c, c)
		seq.window, seq.sink = lengths[1]-skipped*kernels.Page-5, 1.5
		want := seq.attend(t, q, lengths, 0.3)
		part := func(from, to int, more irtest.Args) []byte {
			args := seq.cache.Attend(q, lengths, seq.pages[from:to], from*kernels.Page, 0.3)
			args["window"] = seq.window
			maps.Copy(args, more)
			return partialOf(t, seq.cache, args)
		}
		stride := len(lengths) * kernels.Pitch
		apart := part(skipped, len(seq.pages), irtest.Args{"partial": irtest.Poison(4 * segments * stride), "segment_stride": stride, "fresh": segments})
		resumed := part(kernels.SegmentPages, len(seq.pages), irtest.Args{"partial": part(skipped, kernels.SegmentPages, nil), "fresh": 0})
		for _, got := range [][]float64{seq.merge(t, slices.Collect(slices.Chunk(apart, 4*stride))...), seq.merge(t, resumed)} {
			checkRows(t, got, dim, dim, func(query, c int) (_, _ float64) { return want[query*dim+c], 0 })
		}
	}
}

func TestAMaskedPositionCannotSpoilAQuery(t *testing.T) {
	const dim = 32
	for _, wild := range []float64{1e6, -1e30, math.Inf(1), math.NaN()} {
		s := irtest.NewSource(1)
		keys, values, q := s.Normal(3*dim, 1), s.Normal(3*dim, 1), s.Normal(dim, 1)
		keys[2*dim], values[2*dim] = wild, wild
		seq := store(t, s, dim, keys, values)
		want := seq.plain(q, 2, 0.25)
		checkRows(t, seq.attend(t, q, []int{2}, 0.25), dim, dim, func(_, c int) (_, _ float64) { return want[c], 32 * ulp })
	}
}
