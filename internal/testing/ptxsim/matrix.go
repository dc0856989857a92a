package ptxsim

import (
	"encoding/binary"

	"github.com/crown/crown/internal/compiler/half"
)

// place splits a lane as the specification's layouts do, into groupID and twice threadID_in_group.
func place(lane int) (group, pair int) { return lane >> 2, lane % 4 * 2 }

// multiply is mma.m16n8k8 when depth is 1 (9.7.14.5.7), and mma.m16n8k16 when it is 2 (9.7.14.5.8).
//
// Elements count from the low half of a fragment's first register. A lane's element i is
//
//	of A:        row group + 8*(i/2%2), column pair + i%2 + 8*(i/4)
//	of B:        row pair + i%2 + 8*(i/2), column group
//	of C and D:  row group + 8*(i/2), column pair + i%2
//
// The order and rounding of the sum are unspecified, but its precision is at least a float32's (9.7.14.5.14).
func (c call) multiply(depth int) {
	c.converge(everyLane)
	var a [16][16]float64
	var b [8][16]float64 // by column
	firstA, firstB, firstC := 4, 4+2*depth, 4+3*depth
	for i := range 4 * depth {
		for lane, bits := range c.at(firstA + i/2) {
			group, pair := place(lane)
			a[group+8*(i/2%2)][pair+i%2+8*(i/4)] = float64(half.ToFloat32(uint16(bits >> (i % 2 * 16))))
		}
	}
	for i := range 2 * depth {
		for lane, bits := range c.at(firstB + i/2) {
			group, pair := place(lane)
			b[group][pair+i%2+8*(i/2)] = float64(half.ToFloat32(uint16(bits >> (i % 2 * 16))))
		}
	}
	var d [4]lanes // D's registers may be C's in another order.
	for i := range d {
		for lane, bits := range c.at(firstC + i) {
			group, pair := place(lane)
			row, column, sum := &a[group+8*(i/2)], &b[pair+i%2], float64(float(bits))
			for k := range depth {
				x, y := (*[8]float64)(row[8*k:]), (*[8]float64)(column[8*k:])
				// The products are exact, so it makes no difference if the compiler fuses them.
				sum += x[0]*y[0] + x[1]*y[1] + x[2]*y[2] + x[3]*y[3] + (x[4]*y[4] + x[5]*y[5] + x[6]*y[6] + x[7]*y[7])
			}
			d[i][lane] = raw(float32(sum))
		}
	}
	for i := range d {
		*c.at(i) = d[i]
	}
}

// multiplyBytes is mma.m16n8k16 of .s8 when depth is 1 (9.7.14.5.9), and mma.m16n8k32 when it is 2 (9.7.14.5.10).
//
// Elements count from the low byte of a fragment's first register. C and D are as for floats, and a lane's element i is
//
//	of A:  row group + 8*(i/4%2), column 2*pair + i%4 + 16*(i/8)
//	of B:  row 2*pair + i%4 + 16*(i/4), column group
//
// Without .satfinite the sum wraps round.
func (c call) multiplyBytes(depth int) {
	c.converge(everyLane)
	var a [16][32]int32
	var b [8][32]int32 // by column
	firstA, firstB, firstC := 4, 4+2*depth, 4+3*depth
	for i := range 8 * depth {
		for lane, bits := range c.at(firstA + i/4) {
			group, pair := place(lane)
			a[group+8*(i/4%2)][2*pair+i%4+16*(i/8)] = int32(int8(bits >> (i % 4 * 8)))
		}
	}
	for i := range 4 * depth {
		for lane, bits := range c.at(firstB + i/4) {
			group, pair := place(lane)
			b[group][2*pair+i%4+16*(i/4)] = int32(int8(bits >> (i % 4 * 8)))
		}
	}
	var d [4]lanes
	for i := range d {
		for lane, sum := range c.at(firstC + i) {
			group, pair := place(lane)
			row, column := &a[group+8*(i/2)], &b[pair+i%2]
			for k, x := range row[:16*depth] {
				sum += uint32(x * column[k])
			}
			d[i][lane] = sum
		}
	}
	for i := range d {
		*c.at(i) = d[i]
	}
}

// loadMatrices is ldmatrix (9.7.14.5.15). Lanes 8m to 8m+7 address the rows of matrix m, which goes to register m.
// A lane gets the elements pair and pair+1 of row group; with .trans, those of column group.
func (c call) loadMatrices(transposed bool) {
	c.converge(everyLane)
	used := uint32(1)<<(8*c.in.results) - 1
	pending := used
	if c.w.kernel.Target <= 75 { // There, even the lanes that give no row must hold valid addresses.
		pending = everyLane
	}
	var rows [32]*[16]byte
	for pending != 0 {
		r, group := c.locate(pending)
		pending &^= group
		c.noteReads(r, group&used, true)
		for ; group != 0; group &= group - 1 {
			rows[first(group)] = (*[16]byte)(r.data[c.w.offsets[first(group)]:])
		}
	}
	for m := range int(c.in.results) {
		d, matrix := c.at(m), rows[8*m:][:8]
		element := func(row, column int) uint32 { return uint32(binary.LittleEndian.Uint16(matrix[row][2*column:])) }
		for lane := range d {
			if group, pair := place(lane); transposed {
				d[lane] = element(pair, group) | element(pair+1, group)<<16
			} else {
				d[lane] = element(group, pair) | element(group, pair+1)<<16
			}
		}
	}
}
