package ir_test

import (
	"math"
	"slices"
	"testing"

	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/compiler/half"
	"github.com/crown/crown/ir"
)

// fragments builds a program of two subgroups of 8. Each adds A·B to zeros twice, in a shape of 4×2×8, from its own
// lines of x: four of A, then two of B. The barriers are those whose number skip is not.
func fragments(t *testing.T, skip int) *ir.Kernel {
	t.Helper()
	seed := &ir.Kernel{Name: "k", Body: []*ir.Node{{}}, Subgroup: 8, Matrix: ir.Shape{M: 4, N: 2, K: 8}}
	k, err := ir.Rewrite(seed, 16, func(r *ir.Rewriter, _ *ir.Node) bool {
		x, out, panel, sums := r.Input("x").Array(ir.F32), r.Output("out").Array(ir.F32), r.Scratch("panel", 12*32), r.Scratch("sums", 64)
		lane := r.Emit(ir.Node{Op: ir.OpLane})
		barrier := func(number int) {
			if number != skip {
				r.Emit(ir.Node{Op: ir.OpBarrier})
			}
		}
		for i := range 6 {
			line := lane.Div(8).Mul(6).Add(i)
			panel.Array(ir.F16).Set(line.Mul(16).Add(lane.Rem(8)), x.At(line.Mul(8).Add(lane.Rem(8))))
		}
		barrier(1)
		load := func(e ir.Elem, line int) ir.Value {
			return r.Emit(ir.Node{Op: ir.OpLoad, Buffer: panel.Buffer, Elem: e, Stride: 32}, lane.Div(8).Mul(6).Add(line).Mul(32))
		}
		sum := r.Accumulate("twice", 2, r.Emit(ir.Node{Op: ir.OpConst, Type: ir.FragmentC}), func(_, sum ir.Value) ir.Value {
			return r.Emit(ir.Node{Op: ir.OpMMA}, load(ir.F16A, 0), load(ir.F16B, 4), sum)
		})
		r.Emit(ir.Node{Op: ir.OpStore, Buffer: sums.Buffer, Elem: ir.F32C, Stride: 16}, lane.Div(8).Mul(32), sum)
		barrier(2)
		out.Set(lane, sums.Array(ir.F32).At(lane))
		return true
	})
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestEachSubgroupMultipliesItsOwnFragments(t *testing.T) {
	x, want := make([]float64, 12*8), make([]float64, 16)
	for i := range x {
		x[i] = float64(i*i%23 - 11)
	}
	for i := range want {
		subgroup, column, row := i/8, i/4%2, i%4
		for k := range 8 {
			want[i] += 2 * x[(6*subgroup+row)*8+k] * x[(6*subgroup+4+column)*8+k]
		}
	}
	buffers := [][]byte{irtest.Floats(x...), irtest.Poison(64)}
	if err := fragments(t, 0).RunThreads(buffers, nil); err != nil || !slices.Equal(buffers[1], irtest.Floats(want...)) {
		t.Errorf("got %x and %v, want %v", buffers[1], err, want)
	}
}

// A lane may not count on being the one that moves an element, even within its own subgroup.
func TestFragmentsRaceWithTheirOwnLanes(t *testing.T) {
	for _, skip := range []int{1, 2} {
		wantError(t, fragments(t, skip).RunThreads([][]byte{make([]byte, 12*32), make([]byte, 64)}, nil), "since the last barrier")
	}
}

func TestMisusedFragments(t *testing.T) {
	operand := func(k *ir.Kernel) *ir.Node { return nodesOf(k, ir.OpMMA)[0].Args[0] }
	for want, damage := range map[string]func(k *ir.Kernel){
		"needs whole subgroups":         func(k *ir.Kernel) { k.Subgroup = 5 },
		"and a matrix shape":            func(k *ir.Kernel) { k.Matrix = ir.Shape{} },
		"only to and from scratch":      func(k *ir.Kernel) { operand(k).Buffer = k.Buffers[0] },
		"the lines of f16a overlap":     func(k *ir.Kernel) { operand(k).Stride = 0 },
		"may not be aligned to 16":      func(k *ir.Kernel) { operand(k).Imm = 2 },
		"is fragment.b, want fragment.": func(k *ir.Kernel) { slices.Reverse(nodesOf(k, ir.OpMMA)[0].Args[:2]) },
		"add: argument 1 is a fragment": func(k *ir.Kernel) { n := nodesOf(k, ir.OpMMA)[0]; n.Op, n.Args = ir.OpAdd, n.Args[:2] },
		"differs within a subgroup":     func(k *ir.Kernel) { k.Subgroup = 16 },
		"is outside panel":              func(k *ir.Kernel) { operand(k).Imm = 1 << 10 },
	} {
		k := fragments(t, 0)
		damage(k)
		err := k.Verify()
		if err == nil {
			err = k.RunThreads([][]byte{make([]byte, 12*32), make([]byte, 64)}, nil)
		}
		wantError(t, err, want)
	}
}

// oneSubgroup builds a program of 8 lanes, with a shape of 4×2×16. Its scratch starts as its input's 256 bytes, and its
// output is the sums that compute returns.
func oneSubgroup(compute func(b *ir.Builder, load func(e ir.Elem, at, stride int) ir.Value) ir.Value) (*ir.Kernel, error) {
	seed := &ir.Kernel{Name: "k", Body: []*ir.Node{{}}, Subgroup: 8, Matrix: ir.Shape{M: 4, N: 2, K: 16}}
	return ir.Rewrite(seed, 8, func(r *ir.Rewriter, _ *ir.Node) bool {
		in, out, panel, sums := r.Input("in").Array(ir.I32), r.Output("out").Array(ir.I32), r.Scratch("panel", 256), r.Scratch("sums", 32)
		lane := r.Emit(ir.Node{Op: ir.OpLane})
		for i := range 8 {
			r.Emit(ir.Node{Op: ir.OpPost, Buffer: panel.Buffer, Elem: ir.I32}, lane.Add(8*i).Mul(4), in.At(lane.Add(8*i)))
		}
		r.Emit(ir.Node{Op: ir.OpBarrier})
		v := compute(r.Builder, func(e ir.Elem, at, stride int) ir.Value {
			return r.Emit(ir.Node{Op: ir.OpLoad, Buffer: panel.Buffer, Elem: e, Stride: int32(stride)}, r.Int(at))
		})
		elem := map[ir.Type]ir.Elem{ir.FragmentC: ir.F32C, ir.FragmentI: ir.I32C}[v.Node.Type]
		r.Emit(ir.Node{Op: ir.OpStore, Buffer: sums.Buffer, Elem: elem, Stride: 16}, r.Int(0), v)
		r.Emit(ir.Node{Op: ir.OpBarrier})
		out.Set(lane, sums.Array(ir.I32).At(lane))
		return true
	})
}

type loader = func(e ir.Elem, at, stride int) ir.Value

func wantSums(t *testing.T, in []byte, compute func(*ir.Builder, loader) ir.Value, want func(m, n int) float32) {
	t.Helper()
	k, err := oneSubgroup(compute)
	buffers := [][]byte{append(in, make([]byte, 256-len(in))...), irtest.Poison(32)}
	if err == nil {
		err = k.RunThreads(buffers, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	for i, got := range fromBytes[float32](buffers[1]) {
		if got != want(i%4, i/4) {
			t.Errorf("sum (%d, %d) is %g, want %g", i%4, i/4, got, want(i%4, i/4))
		}
	}
}

func TestBytesMultiplyAndBroadcastsScale(t *testing.T) {
	factors, ints, floats := make([]int8, 6*16), []int32{3, -5, 7, 11, -2, 9, 0, 0}, []float32{0.5, 2, -4, 8, 100, -300}
	for i := range factors {
		factors[i] = int8(i * i * 37)
	}
	in := slices.Concat(toBytes(factors...), toBytes(ints...), toBytes(floats...))
	wantSums(t, in, func(b *ir.Builder, load loader) ir.Value {
		start := b.Emit(ir.Node{Op: ir.OpMul}, load(ir.I32M, 96, 0), load(ir.I32N, 112, 0))
		sums := b.Accumulate("twice", 2, start, func(_, sums ir.Value) ir.Value {
			zeros := b.Emit(ir.Node{Op: ir.OpConst, Type: ir.FragmentI})
			return b.Emit(ir.Node{Op: ir.OpAdd}, sums, b.Emit(ir.Node{Op: ir.OpMMA}, load(ir.I8A, 0, 16), load(ir.I8B, 64, 16), zeros))
		})
		return b.Emit(ir.Node{Op: ir.OpFMA}, b.Emit(ir.Node{Op: ir.OpFloat}, sums), load(ir.F32M, 128, 0), load(ir.F32N, 144, 0))
	}, func(m, n int) float32 {
		sum := ints[m] * ints[4+n]
		for k := range 16 {
			sum += 2 * int32(factors[16*m+k]) * int32(factors[64+16*n+k])
		}
		return float32(sum)*floats[m] + floats[4+n]
	})
}

func TestATransposedFactorHasALineForEachK(t *testing.T) {
	values, halves := make([]float32, 128), make([]uint16, 128)
	for i := range values {
		values[i] = float32(i*i%23 - 11)
		halves[i] = half.FromFloat32(values[i])
	}
	wantSums(t, toBytes(halves...), func(b *ir.Builder, load loader) ir.Value {
		return b.Emit(ir.Node{Op: ir.OpMMA}, load(ir.F16AT, 0, 16), load(ir.F16B, 0, 32), b.Emit(ir.Node{Op: ir.OpConst, Type: ir.FragmentC}))
	}, func(m, n int) (sum float32) {
		for k := range 16 {
			sum += values[8*k+m] * values[16*n+k]
		}
		return sum
	})
}

func TestMisusedSums(t *testing.T) {
	for want, compute := range map[string]func(*ir.Builder, loader) ir.Value{
		"takes no stride":           func(_ *ir.Builder, load loader) ir.Value { return load(ir.F32M, 0, 16) },
		"i32n may not be aligned":   func(_ *ir.Builder, load loader) ir.Value { return load(ir.I32N, 8, 0) },
		"i32c may not be aligned":   func(_ *ir.Builder, load loader) ir.Value { return load(ir.I32C, 0, 20) },
		"sub: argument 1 is a frag": func(_ *ir.Builder, load loader) ir.Value { return load(ir.F32M, 0, 0).Sub(load(ir.F32N, 0, 0)) },
		"is fragment.i, want fragment.c": func(b *ir.Builder, load loader) ir.Value {
			return b.Emit(ir.Node{Op: ir.OpAdd}, load(ir.F32M, 0, 0), load(ir.I32M, 0, 0))
		},
		"both halves and bytes": func(b *ir.Builder, load loader) ir.Value {
			return b.Emit(ir.Node{Op: ir.OpMMA}, load(ir.I8A, 0, 16), load(ir.I8B, 0, 16), load(ir.F32M, 0, 0))
		},
		"f32n can only be loaded": func(b *ir.Builder, load loader) ir.Value {
			v := load(ir.F32N, 0, 0)
			return b.Emit(ir.Node{Op: ir.OpStore, Buffer: v.Node.Buffer, Elem: ir.F32N}, b.Int(0), v)
		},
		"only i32 to scratch": func(b *ir.Builder, _ loader) ir.Value {
			return b.Emit(ir.Node{Op: ir.OpPost, Buffer: b.Output("more").Buffer, Elem: ir.I32}, b.Int(0), b.Int(0))
		},
	} {
		_, err := oneSubgroup(compute)
		wantError(t, err, want)
	}
}

func TestNoLaneTouchesItsOwnPostBeforeABarrier(t *testing.T) {
	for _, second := range []ir.Op{ir.OpLoad, ir.OpStore, ir.OpPost} {
		for _, barrier := range []bool{false, true} {
			k, err := onLanes(4, func(b *ir.Builder) {
				out, cells, lane := b.Output("out").Array(ir.I32), b.Scratch("cells", 16), b.Emit(ir.Node{Op: ir.OpLane})
				b.Emit(ir.Node{Op: ir.OpPost, Buffer: cells.Buffer, Elem: ir.I32}, lane.Mul(4), lane)
				if barrier {
					b.Emit(ir.Node{Op: ir.OpBarrier})
				}
				if second == ir.OpLoad {
					out.Set(lane, cells.Array(ir.I32).At(lane))
				} else {
					b.Emit(ir.Node{Op: second, Buffer: cells.Buffer, Elem: ir.I32}, lane.Mul(4), lane)
				}
			})
			if err != nil {
				t.Fatal(err)
			}
			if err = k.RunThreads([][]byte{make([]byte, 16)}, nil); !barrier {
				wantError(t, err, "has been posted since the last barrier")
			} else if err != nil {
				t.Errorf("%v after a barrier: %v", second, err)
			}
		}
	}
}

func TestHalvesRoundToEvenAndPutTheFirstLowest(t *testing.T) {
	k := mustBuild(t, func(b *ir.Builder) {
		b.Output("out").Store(ir.I32, b.Int(0), b.Emit(ir.Node{Op: ir.OpHalves}, b.Scalar("low"), b.Float(-2051)))
	})
	out := make([]byte, 4)
	if err := k.Run([][]byte{out}, []uint32{math.Float32bits(2049)}); err != nil || fromBytes[uint32](out)[0] != 0xe802_6800 {
		t.Errorf("got %x and %v, want 2048 and -2052", out, err)
	}
}

func TestThreadsShuffleOnlyWithinSubgroups(t *testing.T) {
	k, err := onLanes(8, func(b *ir.Builder) {
		lane := b.Emit(ir.Node{Op: ir.OpLane})
		b.Output("out").Array(ir.I32).Set(lane, b.Emit(ir.Node{Op: ir.OpShuffle, Imm: 4}, lane))
	})
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, k.RunThreads([][]byte{make([]byte, 32)}, nil), "only in subgroups")
	k.Subgroup = 4
	wantError(t, k.Verify(), "shuffle by 4 in subgroups of 4")
}
