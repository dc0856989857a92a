package gpu_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/catalogue/gpu"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/internal/testing/sass"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
)

// A bench is a lane program being built by hand, for two subgroups with one buffer of scratch.
type bench struct {
	*ir.Builder
	in, out, scratch ir.Memory
	lane             ir.Value
	lanes            int
	shape            ir.Shape
}

// The scratch has the input's bytes, and then a place for each subgroup's sums. Lines are further apart than they are long.
const (
	benchBytes = 4096
	benchPitch = 80
	sumBytes   = 16 * benchPitch
)

// onBench returns a program whose one trial wants the bits that RunThreads gives.
func onBench(t *testing.T, name string, target gpu.Target, shape ir.Shape, in []byte, build func(b bench)) candidate {
	t.Helper()
	name = strings.ReplaceAll(name, " ", "_")
	seed := &ir.Kernel{Name: name, Body: []*ir.Node{{}}, Subgroup: target.Subgroup, Matrix: shape}
	k, err := ir.Rewrite(seed, 2*target.Subgroup, func(r *ir.Rewriter, _ *ir.Node) bool {
		build(bench{
			Builder: r.Builder, in: r.Input("in"), out: r.Output("out"), scratch: r.Scratch("cells", benchBytes+2*sumBytes),
			lane: r.Emit(ir.Node{Op: ir.OpLane}), lanes: 2 * target.Subgroup, shape: shape,
		})
		return true
	})
	c := candidate{Shader: gpu.Shader{Entry: gpu.Entry{Kernel: &kernels.Kernel{Name: name}}, Program: k}}
	c.trials = []trial{{before: [][]byte{in, irtest.Poison(benchBytes)}, after: [][]byte{in, irtest.Poison(benchBytes)}}}
	if err == nil {
		err = k.RunThreads(c.trials[0].after, nil)
	}
	if err == nil {
		c.Code, err = target.Write(k)
	}
	if err != nil {
		t.Fatalf("%v: %v", shape, err)
	}
	return c
}

func (b bench) barrier() { b.Emit(ir.Node{Op: ir.OpBarrier}) }

func (b bench) op(op ir.Op, args ...ir.Value) ir.Value { return b.Emit(ir.Node{Op: op}, args...) }

func (b bench) zeros(t ir.Type) ir.Value { return b.Emit(ir.Node{Op: ir.OpConst, Type: t}) }

// access is at so many bytes from the start, and each lane's is stride further on.
func (b bench) access(op ir.Op, m ir.Memory, e ir.Elem, at, stride int, value ...ir.Value) ir.Value {
	return b.Emit(ir.Node{Op: op, Buffer: m.Buffer, Elem: e, Imm: int32(at), Stride: int32(stride)}, append([]ir.Value{b.Int(0)}, value...)...)
}

// fill posts a word for each of the input's.
func (b bench) fill(word func(at, stride int) ir.Value) {
	for first := 0; first < benchBytes; first += 16 * b.lanes {
		for at := first; at < first+16; at += 4 {
			b.access(ir.OpPost, b.scratch, ir.I32, at, 16, word(at, 16))
		}
	}
	b.barrier()
}

func (b bench) inputWord(at, stride int) ir.Value {
	return b.access(ir.OpLoad, b.in, ir.I32, at, stride)
}

// fragment loads from another place in each subgroup.
func (b bench) fragment(e ir.Elem, at int) ir.Value {
	load := ir.Node{Op: ir.OpLoad, Buffer: b.scratch.Buffer, Elem: e, Imm: int32(at), Stride: benchPitch}
	if e.IsBroadcast() {
		load.Stride = 0
	}
	return b.Emit(load, b.lane.Div(b.lanes/2).Mul(160))
}

// put writes both subgroups' sums to the output, as integers, so that they must be exact.
func (b bench) put(sums ir.Value) {
	elem := map[ir.Type]ir.Elem{ir.FragmentC: ir.F32C, ir.FragmentI: ir.I32C}[sums.Node.Type]
	b.Emit(ir.Node{Op: ir.OpStore, Buffer: b.scratch.Buffer, Elem: elem, Imm: benchBytes, Stride: benchPitch}, b.lane.Div(b.lanes/2).Mul(sumBytes), sums)
	b.barrier()
	m, size := b.shape.M, b.shape.M*b.shape.N
	b.For("sum", b.Int(2*size/b.lanes), func(i ir.Value) {
		i = i.Mul(b.lanes).Add(b.lane)
		at := i.Div(size).Mul(sumBytes).Add(i.Rem(size).Div(m).Mul(benchPitch)).Add(i.Rem(m).Mul(4))
		b.out.Array(ir.I32).Set(i, b.scratch.Load(ir.I32, at.Add(benchBytes)))
	})
}

// smallNumbers returns integers as elements of a type. Their sums of products are exact in any order.
func smallNumbers(source *irtest.Source, e ir.Elem, bytes int) (data []byte) {
	for len(data) < bytes {
		if x := float32(source.IntN(61) - 30); e == ir.F16 {
			data = binary.LittleEndian.AppendUint16(data, half.FromFloat32(x))
		} else {
			data = append(data, irtest.Floats(float64(x))...)
		}
	}
	return data
}

func halfPrograms(t *testing.T, target gpu.Target, source *irtest.Source) (all []candidate) {
	halves, floats := smallNumbers(source, ir.F16, benchBytes), smallNumbers(source, ir.F32, 2*benchBytes)
	add := func(name string, in []byte, build func(b bench)) {
		all = append(all, onBench(t, name, target, target.Matrix, in, build))
	}
	product := func(b bench, a ir.Elem) ir.Value {
		return b.op(ir.OpMMA, b.fragment(a, 16), b.fragment(ir.F16B, 2048), b.zeros(ir.FragmentC))
	}
	add("transposed", halves, func(b bench) {
		b.fill(b.inputWord)
		b.put(product(b, ir.F16AT))
	})
	add("pairs of halves", floats, func(b bench) {
		b.fill(func(at, stride int) ir.Value {
			return b.op(ir.OpHalves, b.inputWord(2*at, 2*stride).Cast(), b.inputWord(2*at+4, 2*stride).Cast())
		})
		b.put(product(b, ir.F16A))
	})
	add("float elements", floats, func(b bench) {
		b.fill(b.inputWord)
		rows, columns := b.fragment(ir.F32M, 16), b.fragment(ir.F32N, 512)
		start := b.op(ir.OpAdd, b.op(ir.OpMul, rows, b.fragment(ir.F32M, 128)), b.zeros(ir.FragmentC))
		sums := b.Accumulate("twice", 2, start, func(_, sums ir.Value) ir.Value { return b.op(ir.OpFMA, sums, columns, b.fragment(ir.F32C, 1024)) })
		b.put(b.op(ir.OpAdd, sums, rows))
	})
	return all
}

func bytePrograms(t *testing.T, target gpu.Target, shape ir.Shape, source *irtest.Source) []candidate {
	in := append(randomBytes(source, 3072), smallNumbers(source, ir.F32, 1024)...)
	product := func(b bench, k int, sums ir.Value) ir.Value {
		return b.op(ir.OpMMA, b.fragment(ir.I8A, k), b.fragment(ir.I8B, 1536+k), sums)
	}
	return []candidate{
		onBench(t, "integer elements", target, shape, in, func(b bench) {
			b.fill(b.inputWord)
			b.put(b.Accumulate("twice", 2, b.fragment(ir.I32C, 32), func(_, sums ir.Value) ir.Value {
				sums = product(b, shape.K, product(b, 0, sums))
				return b.op(ir.OpAdd, b.op(ir.OpMul, sums, b.fragment(ir.I32M, 16)), b.fragment(ir.I32N, 512))
			}))
		}),
		onBench(t, "scaled products", target, shape, in, func(b bench) {
			b.fill(b.inputWord)
			sums := b.op(ir.OpFloat, product(b, 0, b.zeros(ir.FragmentI)))
			b.put(b.op(ir.OpFMA, sums, b.fragment(ir.F32M, 3072), b.fragment(ir.F32N, 3584)))
		}),
	}
}

func TestEachOpOnFragments(t *testing.T) {
	for _, bed := range testbeds {
		if bed.device.Matrix == (ir.Shape{}) {
			continue
		}
		t.Run(bed.name, func(t *testing.T) {
			t.Parallel()
			source := irtest.NewSource(1)
			if bed.device.Language == gpu.SPIRV {
				bed.device.ByteMatrices[0] = bed.device.Matrix
			}
			all := halfPrograms(t, bed.device, source)
			for _, shape := range bed.device.ByteMatrices {
				if shape != (ir.Shape{}) {
					all = append(all, bytePrograms(t, bed.device, shape, source)...)
				}
			}
			bed.check(t, all)
		})
	}
}

func TestBytesNeedAMatrixUnitThatTakesThem(t *testing.T) {
	lavapipe := featured(8, lavapipeShape)
	k := bytePrograms(t, lavapipe, lavapipeShape, irtest.NewSource(1))[0].Program
	lavapipe.ByteMatrices[0] = ir.Shape{}
	for want, target := range map[string]gpu.Target{"does not have for bytes": lavapipe, "hold no integers": gpu.Usual(gpu.MSL)} {
		if _, err := target.Write(k); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// Each lane has 32 bytes of the input and of scratch. It posts some of its words, and then writes out a neighbour's.
func TestWhichPostsBecomeAsynchronousCopies(t *testing.T) {
	const barrier = -1
	bed, in := bedNamed("sm_80"), randomBytes(irtest.NewSource(1), benchBytes)
	var all []candidate
	for name, c := range map[string]struct {
		to, from []int  // words
		stride   int    // in the input
		alsoUsed bool   // the first word goes to the output too
		want     [4]int // copies of 16 bytes, copies of 8, stores to scratch, loads of the input
	}{
		"four in any order": {[]int{2, 0, 3, 1}, []int{6, 4, 7, 5}, 32, false, [4]int{1, 0, 0, 0}},
		"seven":             {[]int{0, 1, 2, 3, 4, 5, 6}, []int{0, 1, 2, 3, 4, 5, 6}, 32, false, [4]int{1, 1, 1, 1}},
		"source off by two": {[]int{0, 1, 2, 3}, []int{2, 3, 4, 5}, 32, false, [4]int{0, 2, 0, 0}},
		"both off by one":   {[]int{1, 2}, []int{1, 2}, 32, false, [4]int{0, 0, 2, 2}},
		"swapped":           {[]int{0, 1}, []int{1, 0}, 32, false, [4]int{0, 0, 2, 1}},
		"odd stride":        {[]int{0, 1}, []int{0, 1}, 36, false, [4]int{0, 0, 2, 2}},
		"across a barrier":  {[]int{0, barrier, 1}, []int{0, barrier, 1}, 32, false, [4]int{0, 0, 2, 1}},
		"used twice":        {[]int{0, 1}, []int{0, 1}, 32, true, [4]int{0, 1, 0, 1}},
	} {
		program := onBench(t, name, bed.device, bed.device.Matrix, in, func(b bench) {
			for i, to := range c.to {
				if to == barrier {
					b.barrier()
				} else {
					b.access(ir.OpPost, b.scratch, ir.I32, 4*to, 32, b.access(ir.OpLoad, b.in, ir.F32, 4*c.from[i], c.stride).Cast())
				}
			}
			b.barrier()
			for _, to := range slices.DeleteFunc(slices.Clone(c.to), func(to int) bool { return to == barrier }) {
				b.access(ir.OpStore, b.out, ir.I32, 4*to, 32, b.scratch.Load(ir.I32, b.lane.Xor(33).Mul(32).Add(4*to)))
			}
			if c.alsoUsed {
				b.access(ir.OpStore, b.out, ir.I32, 28, 32, b.access(ir.OpLoad, b.in, ir.F32, 0, c.stride).Cast())
			}
		})
		var got [4]int
		for i, instruction := range []string{"cp.async.cg", "cp.async.ca", "st.shared", "ld.global"} {
			got[i] = strings.Count(string(program.Code), instruction)
		}
		if got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
		all = append(all, program)
	}
	bed.check(t, all)
}

// The emitter moves them one by one, and counts on the assembler for this.
func TestAdjacentWordsOfScratchMoveAsOne(t *testing.T) {
	target := gpu.CUDA(80)
	c := onBench(t, "adjacent", target, target.Matrix, make([]byte, benchBytes), func(b bench) {
		b.Accumulate("step", 100, b.Int(0), func(i, sum ir.Value) ir.Value {
			mine := i.Rem(2).Mul(2048).Add(b.lane.Div(2).Mul(48)).Add(b.lane.Rem(2).Mul(16))
			for at := 0; at < 16; at += 4 {
				b.Emit(ir.Node{Op: ir.OpPost, Buffer: b.scratch.Buffer, Elem: ir.I32, Imm: int32(at)}, mine, b.inputWord(at, 16).Xor(sum))
			}
			b.barrier()
			for at := 0; at < 16; at += 4 {
				sum = sum.Xor(b.Emit(ir.Node{Op: ir.OpLoad, Buffer: b.scratch.Buffer, Elem: ir.I32, Imm: int32(at)}, i.Rem(2).Mul(2048).Add(b.lane.Div(2).Mul(48))))
			}
			return sum
		})
	})
	for _, sm := range []int{80, 90} {
		code := sass.Assemble(t, c.Code, sm).Code
		for _, op := range []string{"STS", "LDS"} {
			if wide := code.Count(op + ".128"); wide == 0 || wide != code.Count(op) {
				t.Errorf("sm_%d: %d of %d %s move 16 bytes", sm, wide, code.Count(op), op)
			}
		}
	}
}
