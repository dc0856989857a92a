package gpu

import (
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// A matrixTile is what a workgroup multiplies on the matrix unit.
type matrixTile struct{ rows, tokens, threads int }

// matrixTiles has the smallest first. The largest gives each thread as many sums as its registers hold.
var matrixTiles = []matrixTile{{rows: 64, tokens: 32, threads: 128}, {rows: 64, tokens: 64, threads: 128}, {rows: 128, tokens: 128, threads: 256}}

// axes gives a thread 8 rows, which in f16 are one wide load.
func (m matrixTile) axes() axes {
	const rows = 8
	across := m.threads / (m.rows / rows)
	return axes{
		"row":   {Grid: true, Tile: rows, Lanes: m.rows / rows},
		"token": {Grid: true, Tile: m.tokens / across, Lanes: across},
		"block": {Dequantize: true},
	}
}

// fits reports whether the device can run a tile in fragments of a shape: there must be one or more for each subgroup.
func (t Target) fits(m matrixTile, shape ir.Shape) bool {
	const shared = 32 << 10 // holds one set of any tile's panels
	return t.Subgroup > 1 && t.Subgroup <= m.threads && t.Threads >= m.threads && t.Scratch >= shared && min(shape.M, shape.N, shape.K) > 0 &&
		m.rows%shape.M == 0 && m.tokens%shape.N == 0 && 32%shape.K == 0 && m.rows/shape.M*(m.tokens/shape.N) >= m.threads/t.Subgroup
}

// roomy is the least shared memory at which panels are doubled. With less, a second workgroup makes better use of it.
const roomy = 48 << 10

// halvesTile dequantizes 32 columns at a time to f16.
func (t Target) halvesTile(f quant.Format, m matrixTile) codegen.Schedule {
	a := m.axes()
	a[productAxis(f)] = codegen.Split{Matrix: true, Stage: 32, Double: t.Scratch >= roomy}
	if f.Float == ir.F16 { // whose rows are then copied as they lie
		return codegen.Schedule{Axes: a}.With("row", codegen.Adjacent, 1)
	}
	return codegen.Schedule{Axes: a}
}

// byteShape is the one in which the device multiplies a format's codes, or zero. A product cannot span two groups' scales.
func (t Target) byteShape(f quant.Format) ir.Shape {
	for _, shape := range t.ByteMatrices {
		if t.Dot && f.Float == 0 && shape.K > 0 && f.GroupSize()%shape.K == 0 {
			return shape
		}
	}
	return ir.Shape{}
}

// bytesTile stages 64 columns of codes at a time, if a block's groups allow that.
func (t Target) bytesTile(f quant.Format, m matrixTile) codegen.Schedule {
	a, axis, unroll := m.axes(), "group", 1
	if f.CodeBits()%2 == 1 && f.Groups() > 2 {
		unroll = groupsPerWord(f)
	}
	stage := 64 / f.GroupSize() / unroll
	if f.Groups() == 1 {
		axis = "block"
	}
	for axis == "group" && f.Groups()/unroll%stage != 0 {
		stage /= 2
	}
	a[axis] = codegen.Split{
		Dequantize: a[axis].Dequantize, Matrix: true, Stage: stage, Unroll: unroll, Double: t.Scratch >= max(roomy, 2*m.stageBytes(f, stage*unroll)),
	}
	return codegen.Schedule{Axes: a}
}

// stageBytes bounds the shared memory that so many groups' codes and scalars take.
func (m matrixTile) stageBytes(f quant.Format, groups int) int {
	const pad = 16
	each, once := 1, 2 // a scale for each group, and both sides' for the block
	if f.Groups() == 1 {
		each, once = 2, 0
	}
	if f.HasMin() {
		each += 2
	}
	return (m.rows+m.tokens)*(groups*f.GroupSize()+pad) + 4*m.rows*(groups*each+once)
}
