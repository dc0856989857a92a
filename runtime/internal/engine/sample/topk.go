package sample

import "math"

// A candidate packs a logit and a token so that a greater integer is a likelier token, or the lower of two tied ones.
type candidate uint64

func pack(logit float32, id int) candidate {
	b := math.Float32bits(logit)
	if logit >= 0 { // -0 included, which ties with 0
		b |= 1 << 31
	} else {
		b = ^b
	}
	return candidate(b)<<32 | candidate(^uint32(id))
}

func (c candidate) id() int32 { return int32(^uint32(c)) }

func (c candidate) logit() float64 {
	b := uint32(c >> 32)
	if b>>31 == 1 {
		b &^= 1 << 31
	} else {
		b = ^b
	}
	return float64(math.Float32frombits(b))
}

// topK fills the empty slice h, up to its capacity, with the likeliest tokens, in no useful order. Once full it is
// a heap with the weakest on top, so nearly every later logit costs one comparison.
func topK(h []candidate, logits []float32) []candidate {
	i := 0
	for ; i < len(logits) && len(h) < cap(h); i++ {
		if logits[i] >= -math.MaxFloat32 {
			h = append(h, pack(logits[i], i))
		}
	}
	if i == len(logits) || len(h) == 0 {
		return h
	}
	for j := len(h)/2 - 1; j >= 0; j-- {
		sink(h, j)
	}
	weakest := float32(h[0].logit())
	for j, x := range logits[i:] {
		if x > weakest {
			h[0] = pack(x, i+j)
			sink(h, 0)
			weakest = float32(h[0].logit())
		}
	}
	return h
}

func sink(h []candidate, i int) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1] < h[child] {
			child++
		}
		if h[i] < h[child] {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}
