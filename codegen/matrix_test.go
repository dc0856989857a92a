package codegen_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

func matrixGPU(subgroup, m, n, k int) codegen.GPU {
	return codegen.GPU{Threads: 128, Scratch: 32 << 10, Subgroup: subgroup, Matrix: ir.Shape{M: m, N: n, K: k}}
}

// gramTile is a tile of 32 by 32 for 64 threads. Its stage is no multiple of any matrix's depth.
func gramTile(grid bool) splits {
	return splits{
		"row": {Grid: grid, Tile: 4, Lanes: 8}, "other": {Grid: grid, Tile: 4, Lanes: 8},
		"column": {Dequantize: true, Matrix: true, Stage: 5},
	}
}

func TestMatricesOfAnyShape(t *testing.T) {
	k := irtest.Build(t, gram)
	for i, gpu := range []codegen.GPU{
		matrixGPU(4, 8, 8, 8), matrixGPU(16, 8, 8, 8), matrixGPU(16, 8, 16, 16), matrixGPU(32, 16, 8, 8),
		matrixGPU(32, 16, 16, 16), matrixGPU(64, 32, 32, 8), matrixGPU(128, 16, 16, 16),
	} {
		program := wantSameOnGPU(t, k, gramTile(i%2 == 0), gpu, table(37, 35))
		if program.Matrix != gpu.Matrix || countOps(program, ir.OpMMA) == 0 || countOps(program, ir.OpFMA) > 0 {
			t.Errorf("%+v: the matrix unit does not make all of the products", gpu)
		}
	}
}

// Rows far beyond f16's range, on either side of it and next to each other, give the very bits of ordinary ones.
func TestMatricesDoNotMindMagnitudes(t *testing.T) {
	const size = 19
	program, err := codegen.LowerGPU(irtest.Build(t, gram), codegen.Schedule{Axes: gramTile(true)}, matrixGPU(32, 16, 16, 16), nil)
	if err != nil {
		t.Fatal(err)
	}
	run := func(exponent func(row int) int) (products []float64) {
		x := irtest.NewSource(1).Normal(size*size, 1)
		for i := range x {
			x[i] = math.Ldexp(x[i], exponent(i/size))
		}
		out := irtest.Poison(4 * size * size)
		if err := program.RunThreads([][]byte{irtest.Floats(x...), out}, []uint32{size, size}); err != nil {
			t.Fatal(err)
		}
		for i := range x {
			product := math.Float32frombits(binary.LittleEndian.Uint32(out[4*i:]))
			products = append(products, math.Ldexp(float64(product), -exponent(i/size)-exponent(i%size)))
		}
		return products
	}
	want := run(func(int) int { return 0 })
	for i, got := range run(func(row int) int { return (row%5 - 2) * 20 }) {
		if got != want[i] || got == 0 {
			t.Fatalf("product %d is %g, want %g", i, got, want[i])
		}
	}
}

func TestMatricesNeedEachOfTheirBarriers(t *testing.T) {
	k, args := irtest.Build(t, gram), table(37, 35)
	for double, barriers := range map[bool]int{false: 7, true: 4} { // doubled panels also have room for all the sums at once
		axes := gramTile(true)
		axes["column"] = codegen.Split{Dequantize: true, Matrix: true, Double: double}
		wantNeededBarriers(t, k, wantSameOnGPU(t, k, axes, matrixGPU(32, 16, 16, 16), args), args, barriers)
	}
}

// A matmul's codes go through the unit as bytes, which leaves only the order of a few float sums to differ.
func TestMatricesOfBytes(t *testing.T) {
	for i, name := range []string{"Q4_K", "Q6_K", "Q4_1", "Q8_0"} {
		f, _ := quant.Lookup(name)
		axes, staged := splits{"row": {Grid: true, Tile: 2, Lanes: 16}, "token": {Grid: i%2 == 0, Tile: 8, Lanes: 4}, "block": {Dequantize: true}}, "group"
		if f.Groups() == 1 {
			staged = "block"
		}
		for _, double := range []bool{false, true} {
			axes[staged] = codegen.Split{Dequantize: axes[staged].Dequantize, Matrix: true, Stage: 2, Double: double}
			gpu := codegen.GPU{Threads: 64, Scratch: 32 << 10, Dot: true, Subgroup: 16, AsyncCopy: true, ByteMatrices: [2]ir.Shape{{M: 16, N: 8, K: 32}, {M: 16, N: 8, K: 16}}}
			source := irtest.NewSource(i)
			source.Steps, source.Extreme = map[string]int{"row": 33, "token": 33, "block": 3}, double
			program := wantSameOnGPU(t, irtest.IR(t, kernels.MatMul(f)), axes, gpu, irtest.Draw(t, kernels.MatMul(f), source))
			if program.Matrix.K != f.GroupSize() || countOps(program, ir.OpDot4) > 0 || countOps(program, ir.OpPost) == 0 {
				t.Errorf("%s: matrices of %v, %d dot products and %d posts", name, program.Matrix, countOps(program, ir.OpDot4), countOps(program, ir.OpPost))
			}
		}
	}
}

func TestTheMinTermJoinsTheWeights(t *testing.T) {
	f, _ := quant.Lookup("Q4_K")
	axes := splits{"row": {Grid: true, Lanes: 16}, "token": {Grid: true}, "block": {Dequantize: true}}
	program := wantSameOnGPU(t, irtest.IR(t, kernels.MatMul(f)), axes, roomyGPU, irtest.Draw(t, kernels.MatMul(f), irtest.NewSource(0)))
	if got := countOps(program, ir.OpFMA); got != 2 {
		t.Errorf("%d multiply-adds, want one to make a weight and one to use it:\n%v", got, program)
	}
}

func TestRefusedMatrices(t *testing.T) {
	with := func(axis string, split codegen.Split) splits {
		axes := gramTile(true)
		axes[axis] = split
		return axes
	}
	usual := matrixGPU(32, 16, 16, 16)
	for _, c := range []struct {
		axes splits
		gpu  codegen.GPU
		want string
	}{
		{gramTile(true), roomyGPU, "the device has none"},
		{gramTile(true), matrixGPU(0, 16, 16, 16), "the device has none"},
		{gramTile(true), matrixGPU(24, 16, 16, 16), "want a power of two"},
		{gramTile(true), matrixGPU(32, 16, 0, 16), "want no empty side"},
		{gramTile(true), matrixGPU(4, 16, 16, 16), "fewer fragments than the workgroup has subgroups"},
		{with("other", codegen.Split{Lanes: 8}), usual, "want a multiple of 16"},
		{with("other", codegen.Split{}), usual, "just two parallel axes"},
		{with("column", codegen.Split{Matrix: true}), usual, "not in a dequantized sum"},
		{with("column", codegen.Split{Dequantize: true, Matrix: true, Lanes: 2}), usual, "neither lanes nor"},
		{with("column", codegen.Split{Double: true}), usual, "no panels to double"},
		{with("row", codegen.Split{Matrix: true}), usual, "row is not a fold"},
	} {
		_, err := codegen.LowerGPU(irtest.Build(t, gram), codegen.Schedule{Axes: c.axes}, c.gpu, nil)
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%v on %+v: got %v, want an error with %q", c.axes, c.gpu, err, c.want)
		}
	}
}
