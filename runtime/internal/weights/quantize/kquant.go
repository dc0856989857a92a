package quantize

import "math"

// A K-quant block holds 256 weights in groups, and the groups' scales are themselves small integers under an f16.
// Encoding has two steps. Each group first gets the real-valued grid that fits it best, from a scan of spacings
// with a least-squares refit of each. Then the grids are rounded to integers, and as that moves every level, the
// integers on both sides are tried against the weights themselves.

// A group is a run of weights that share a grid, with the cost of an error in each.
type group struct{ x, cost []float32 }

// newGroup makes errors in large weights cost more, since plain least squares shrinks the outliers that a model
// leans on. The group's RMS is the floor, so that small weights still count.
func newGroup(x, cost []float32) group {
	var squares float32
	for _, v := range x {
		squares += float32(v * v)
	}
	rms := float32(math.Sqrt(float64(squares / float32(len(x)))))
	unit := reciprocal(rms)
	for i, v := range x {
		cost[i] = 1 + float32(abs(v)*unit)
	}
	return group{x, cost[:len(x)]}
}

// A grid is the levels base + step*code, for the codes 0 to top.
type grid struct{ base, step, top float32 }

// rounding returns the arguments of code that give the nearest level.
func (r grid) rounding() (scale, shift float32) {
	scale = reciprocal(r.step)
	return scale, 0.5 - float32(r.base*scale)
}

// loss is the weighted squared error of rounding the group to a grid.
func (g group) loss(r grid) float32 {
	scale, shift := r.rounding()
	var sum float32
	for i, x := range g.x {
		e := float32(r.step*float32(code(x, scale, shift, r.top))) + r.base - x
		sum += float32(g.cost[i] * e * e)
	}
	return sum
}

// moments rounds the group to a grid, and returns the weighted sums of q, q² and q·x for q = code - zero.
func (g group) moments(r grid, zero int32) (q, qq, qx float32) {
	scale, shift := r.rounding()
	for i, x := range g.x {
		c := float32(code(x, scale, shift, r.top) - zero)
		wc := float32(g.cost[i] * c)
		q += wc
		qq += float32(wc * c)
		qx += float32(wc * x)
	}
	return q, qq, qx
}

// A width is the greatest code of some number of bits, and the numbers of steps to try between a group's extremes.
type width struct {
	top   float32
	spans []float32
}

var (
	fourBits = width{15, []float32{14, 14.3, 14.6, 14.9, 15.2, 15.5, 15.8, 16.1}}
	fiveBits = width{31, []float32{30, 30.25, 30.5, 30.75, 31, 31.25, 31.5, 31.75, 32}}
)

// fitAffine returns step and depth, both at least 0, for the levels step*code - depth.
func (g group) fitAffine(w width) (step, depth float32) {
	lo, hi := bounds(g.x)
	lo = min(lo, 0)
	var n, x float32
	for i, v := range g.x {
		n += g.cost[i]
		x += float32(g.cost[i] * v)
	}
	step, depth = (hi-lo)/w.top, -lo
	var best float32
	for _, spans := range w.spans {
		q, qq, qx := g.moments(grid{lo, (hi - lo) / spans, w.top}, 0)
		det := float32(n*qq) - float32(q*q)
		if det < 0.5 { // every weight took the same code
			continue
		}
		s := (float32(n*qx) - float32(q*x)) / det
		base := (x - float32(s*q)) / n
		if base > 0 {
			s, base = qx/qq, 0
		}
		// A least-squares fit leaves the error sum(cost * x²) - explained.
		if explained := float32(s*qx) + float32(base*x); s > 0 && explained > best {
			best, step, depth = explained, s, -base
		}
	}
	return step, depth
}

// centred is the grid of the levels step * (code - 32), with 6-bit codes.
func centred(step float32) grid { return grid{float32(-32 * step), step, 63} }

// fitCentred returns the step, of either sign, of the best centred grid.
func (g group) fitCentred() (step float32) {
	p := peak(g.x)
	var best float32
	for _, reach := range [...]float32{32.5, 32.25, 32, 31.75, 31.5, 31.25, 31, 30.5} {
		_, qq, qx := g.moments(centred(-p/reach), 32)
		if qq == 0 {
			continue
		}
		if s := qx / qq; s*qx > best {
			best, step = s*qx, s
		}
	}
	return step
}

// blockQ4K writes d, dmin, eight 6-bit scales and mins in 12 bytes, and 256 nibbles:
// w = d*scale*code - dmin*min, in groups of 32.
func blockQ4K(dst []byte, src []float32) { affineBlock(dst, nil, dst[16:], src, fourBits) }

// blockQ5K is the same with 32 bytes of fifth bits before the nibbles: bit j of each belongs to group j.
func blockQ5K(dst []byte, src []float32) { affineBlock(dst, dst[16:48], dst[48:], src, fiveBits) }

func affineBlock(dst, fifths, nibbles []byte, src []float32, w width) {
	var (
		cost          [256]float32
		groups        [8]group
		steps, depths [8]float32
	)
	for j := range groups {
		groups[j] = newGroup(src[32*j:][:32], cost[32*j:])
		steps[j], depths[j] = groups[j].fitAffine(w)
	}
	d := putHalf(dst, peak(steps[:])/63)
	dmin := putHalf(dst[2:], peak(depths[:])/63)
	packed := dst[4:16]
	gridOf := func(s, m int32) grid { return grid{float32(-dmin * float32(m)), float32(d * float32(s)), w.top} }
	for j, g := range groups {
		s0, m0 := code(steps[j], reciprocal(d), 0, 62), code(depths[j], reciprocal(dmin), 0, 62)
		s, m, least := s0, m0, float32(math.MaxFloat32)
		for k := range int32(4) {
			if loss := g.loss(gridOf(s0+k&1, m0+k>>1)); loss < least {
				s, m, least = s0+k&1, m0+k>>1, loss
			}
		}
		if j < 4 {
			packed[j], packed[j+4] = byte(s), byte(m)
		} else { // the low nibbles share a byte, and the top two bits ride above the fields of group j-4
			packed[j+4] = byte(s&15 | m&15<<4)
			packed[j-4] |= byte(s >> 4 << 6)
			packed[j] |= byte(m >> 4 << 6)
		}
		scale, shift := gridOf(s, m).rounding()
		for i, x := range g.x {
			c := byte(code(x, scale, shift, w.top))
			if nibbles[j/2*32+i] |= c & 15 << (j % 2 * 4); fifths != nil {
				fifths[i] |= c >> 4 << j
			}
		}
	}
}

// blockQ6K writes 256 low nibbles, 256 high bit pairs, 16 signed scales and d:
// w = d * scale * (code - 32), in groups of 16.
func blockQ6K(dst []byte, src []float32) {
	var (
		cost   [256]float32
		groups [16]group
		steps  [16]float32
	)
	for j := range groups {
		groups[j] = newGroup(src[16*j:][:16], cost[16*j:])
		steps[j] = groups[j].fitCentred()
	}
	low, high, scales := dst[:128], dst[128:192], dst[192:208]
	d := putHalf(dst[208:], peak(steps[:])/-128)
	gridOf := func(s int32) grid { return centred(float32(d * float32(s))) }
	for j, g := range groups {
		s := code(steps[j], reciprocal(d), 128, 254) - 128
		if g.loss(gridOf(s+1)) < g.loss(gridOf(s)) {
			s++
		}
		scales[j] = byte(s)
		scale, shift := gridOf(s).rounding()
		for i, x := range g.x {
			c := byte(code(x, scale, shift, 63))
			part, at := j/8, j%8*16+i // each part of 128 weights is packed by itself
			low[part*64+at%64] |= c & 15 << (at / 64 * 4)
			high[part*32+at%32] |= c >> 4 << (at / 32 * 2)
		}
	}
}
