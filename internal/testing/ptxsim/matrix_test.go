package ptxsim

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/crown/crown/internal/compiler/half"
)

// A layout is one of CuTe's: pairs of a size and a stride, the fastest first. It maps a lane, then an element of that
// lane's fragment, to a place in a tile. NVIDIA's CUTLASS states its fragments so, independently of the PTX ISA's formulas.
type layout [][2]int

func (l layout) at(lane, element int) (place int) {
	index := lane + 32*element
	for _, mode := range l {
		place, index = place+index%mode[0]*mode[1], index/mode[0]
	}
	return place
}

func halves(values []float32) (b []byte) {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint16(b, half.FromFloat32(v))
	}
	return b
}

// smallIntegers makes sums exact in any order.
func smallIntegers(random *rand.Rand, n int) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(random.IntN(201) - 100)
	}
	return values
}

func runWarp(t *testing.T, body string, in []byte, outBytes int) []byte {
	t.Helper()
	out := make([]byte, outBytes)
	if err := Run(header+entry("k", body), [3]int{1, 1, 1}, 32, [][]byte{in, out}, []uint32{0}); err != nil {
		t.Fatal(err)
	}
	return out
}

// The layouts are those of cute/atom/mma_traits_sm80.hpp, where A is at m + 16k, B at n + 8k and C at m + 16n.
func TestFragmentsAreCuTes(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	layoutA := layout{{4, 32}, {8, 1}, {2, 16}, {2, 8}, {2, 128}}
	layoutB := layout{{4, 16}, {8, 1}, {2, 8}, {2, 64}}
	layoutC := layout{{4, 32}, {8, 1}, {2, 16}, {2, 8}}
	for depth, mma := range map[int]string{
		8:  mma8 + " {%f3, %f2, %f1, %f0}, {%r0, %r1}, {%r4}, {%f0, %f1, %f2, %f3};",
		16: mma16 + " {%f3, %f2, %f1, %f0}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%f0, %f1, %f2, %f3};",
	} {
		a, b, c := smallIntegers(random, 256), smallIntegers(random, 128), smallIntegers(random, 128)
		var in []byte
		for lane := range 32 {
			fragments := make([]float32, 16)
			for i := range 8 {
				fragments[i], fragments[8+i%4] = a[layoutA.at(lane, i)], b[layoutB.at(lane, i%4)]
			}
			in = append(in, halves(fragments)...)
			for i := range 4 {
				in = append(in, wordBytes(raw(c[layoutC.at(lane, i)]))...)
			}
		}
		body := `mul.wide.s32 %rd0, %t, 48; add.s64 %rd0, %rd0, %in;
			ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%rd0]; ld.global.v2.b32 {%r4, %r5}, [%rd0+16];
			ld.global.v4.f32 {%f0, %f1, %f2, %f3}, [%rd0+32];` + mma + `
			mul.wide.s32 %rd0, %t, 16; add.s64 %rd0, %rd0, %out; st.global.v4.f32 [%rd0], {%f3, %f2, %f1, %f0};`
		out := runWarp(t, body, in, 512)
		for i := range 128 {
			at := layoutC.at(i/4, i%4)
			want := c[at]
			for k := range depth {
				want += a[at%16+16*k] * b[at/16+8*k]
			}
			if got := float(word(out, i)); got != want {
				t.Fatalf("k%d: lane %d, element %d is %v, want %v", depth, i/4, i%4, got, want)
			}
		}
		checkReal(t, body)
	}
}

// These layouts are from the same file. The sums start anywhere, so some wrap round.
func TestFragmentsOfBytesAreCuTes(t *testing.T) {
	random := rand.New(rand.NewPCG(11, 12))
	layoutA := layout{{4, 64}, {8, 1}, {4, 16}, {2, 8}, {2, 256}}
	layoutB := layout{{4, 32}, {8, 1}, {4, 8}, {2, 128}}
	layoutC := layout{{4, 32}, {8, 1}, {2, 16}, {2, 8}}
	for depth, mma := range map[int]string{
		16: mmaBytes16 + " {%r11, %r10, %r9, %r8}, {%r0, %r1}, {%r4}, {%r8, %r9, %r10, %r11};",
		32: mmaBytes32 + " {%r11, %r10, %r9, %r8}, {%r0, %r1, %r2, %r3}, {%r4, %r5}, {%r8, %r9, %r10, %r11};",
	} {
		var a, b [512]int8
		var c [128]int32
		for i := range a {
			a[i], b[i], c[i%128] = int8(random.Uint32()), int8(random.Uint32()), math.MaxInt32-random.Int32N(1<<16)
		}
		in := make([]byte, 32*48)
		for lane := range 32 {
			for i := range 16 {
				in[48*lane+i], in[48*lane+16+i%8] = byte(a[layoutA.at(lane, i)]), byte(b[layoutB.at(lane, i%8)])
				binary.LittleEndian.PutUint32(in[48*lane+32+i%4*4:], uint32(c[layoutC.at(lane, i%4)]))
			}
		}
		body := `mul.wide.s32 %rd0, %t, 48; add.s64 %rd0, %rd0, %in;
			ld.global.v4.b32 {%r0, %r1, %r2, %r3}, [%rd0]; ld.global.v2.b32 {%r4, %r5}, [%rd0+16];
			ld.global.v4.b32 {%r8, %r9, %r10, %r11}, [%rd0+32];` + mma + `
			mul.wide.s32 %rd0, %t, 16; add.s64 %rd0, %rd0, %out; st.global.v4.b32 [%rd0], {%r11, %r10, %r9, %r8};`
		out := runWarp(t, body, in, 512)
		for i := range 128 {
			at := layoutC.at(i/4, i%4)
			want := c[at]
			for k := range depth {
				want += int32(a[at%16+16*k]) * int32(b[at/16+8*k])
			}
			if got := int32(word(out, i)); got != want {
				t.Fatalf("k%d: lane %d, element %d is %v, want %v", depth, i/4, i%4, got, want)
			}
		}
		checkReal(t, body)
	}
}

// The layouts are those of cute/atom/copy_traits_sm75.hpp, in halves: a place is 8 times the addressing lane plus a column.
func TestLoadedMatricesAreCuTes(t *testing.T) {
	numbers := make([]byte, 512)
	for i := range 256 {
		binary.LittleEndian.PutUint16(numbers[2*i:], uint16(i))
	}
	var all string
	for trans, l := range map[string]layout{"": {{32, 2}, {2, 1}, {4, 64}}, ".trans": {{4, 16}, {8, 1}, {2, 8}, {4, 64}}} {
		for _, n := range []int{1, 2, 4} {
			// Lane i's row lies at i^21, so that rows are not found by their order in memory.
			body := fmt.Sprintf(`mul.wide.s32 %%rd1, %%t, 16; add.s64 %%rd0, %%rd1, %%in; add.s64 %%rd1, %%rd1, %%out;
				ld.global.v4.b32 {%%r0, %%r1, %%r2, %%r3}, [%%rd0];
				xor.b32 %%r4, %%t, 21; mov.u32 %%r5, s; mad.lo.s32 %%r4, %%r4, 16, %%r5;
				st.shared.v4.b32 [%%r4], {%%r0, %%r1, %%r2, %%r3}; bar.sync 0;
				ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16 {%s}, [%%r4];
				st.global.v4.b32 [%%rd1], {%%r0, %%r1, %%r2, %%r3};`, n, trans, "%r0,%r1,%r2,%r3"[:4*n-1])
			out := runWarp(t, body, numbers, 512)
			for lane := range 32 {
				for i := range 2 * n {
					if got := int(binary.LittleEndian.Uint16(out[16*lane+2*i:])); got != l.at(lane, i) {
						t.Fatalf("x%d%s: lane %d, element %d is %d, want %d", n, trans, lane, i, got, l.at(lane, i))
					}
				}
			}
			all += body
		}
	}
	checkReal(t, all)
}

// product is out[32][8] = A[32][n] × B[n][8], all by rows, with B after A. Each block takes 16 rows, and n in steps of 16.
const product = `
	ld.param.u32 %r15, [n];
	shr.u32 %r8, %t, 1; mad.lo.s32 %r8, %block, 16, %r8; and.b32 %r9, %t, 1;    // a thread copies half a row of A
	mul.lo.s32 %r8, %r8, %r15; mad.lo.s32 %r8, %r9, 8, %r8; mul.wide.s32 %rd0, %r8, 2; add.s64 %rd0, %rd0, %in;
	shl.b32 %r8, %r15, 6; mad.lo.s32 %r8, %t, 8, %r8; cvt.u64.u32 %rd1, %r8; add.s64 %rd1, %rd1, %in;    // and one of B
	mov.u32 %r14, s; mad.lo.s32 %r10, %t, 16, %r14; mad.lo.s32 %r11, %t, 8, %r14;
	and.b32 %r8, %t, 15; shr.u32 %r9, %t, 4;
	mad.lo.s32 %r12, %r8, 32, %r14; mad.lo.s32 %r12, %r9, 16, %r12; mad.lo.s32 %r13, %r8, 16, %r14;
	mov.f32 %f0, 0f00000000; mov.f32 %f1, 0f00000000; mov.f32 %f2, 0f00000000; mov.f32 %f3, 0f00000000;
$step:
	ld.global.nc.v4.b32 {%r0, %r1, %r2, %r3}, [%rd0]; st.shared.v4.b32 [%r10], {%r0, %r1, %r2, %r3};
	ld.global.nc.v2.b32 {%r4, %r5}, [%rd1]; st.shared.v2.b32 [%r11+512], {%r4, %r5};
	bar.sync 0;
	ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r12];
	ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%r4, %r5}, [%r13+512];
	MULTIPLY
	bar.sync 0;
	add.s64 %rd0, %rd0, 32; add.s64 %rd1, %rd1, 256; sub.s32 %r15, %r15, 16; setp.gt.s32 %p0, %r15, 0;
	@%p0 bra.uni $step;
	mad.lo.s32 %r8, %block, 64, %t; mul.wide.s32 %rd2, %r8, 8; add.s64 %rd2, %rd2, %out;
	st.global.v2.f32 [%rd2], {%f0, %f1}; st.global.v2.f32 [%rd2+256], {%f2, %f3};`

func TestMatrixProduct(t *testing.T) {
	const n, sums = 48, "{%f0, %f1, %f2, %f3}"
	random := rand.New(rand.NewPCG(7, 8))
	a, b := smallIntegers(random, 32*n), smallIntegers(random, n*8)
	mma := func(name, factors string) string { return fmt.Sprintf("%s %s, %s, %[2]s;", name, sums, factors) }
	for head, multiply := range map[string]string{
		header: mma(mma16, "{%r0, %r1, %r2, %r3}, {%r4, %r5}"),
		".version 6.5\n.target sm_75\n.address_size 64\n": mma(mma8, "{%r0, %r1}, {%r4}") + mma(mma8, "{%r2, %r3}, {%r5}"),
	} {
		text, out := head+entry("k", strings.Replace(product, "MULTIPLY", multiply, 1)), make([]byte, 4*32*8)
		if err := Run(text, [3]int{2, 1, 1}, 32, [][]byte{append(halves(a), halves(b)...), out}, []uint32{n}); err != nil {
			t.Fatal(err)
		}
		for i := range 32 * 8 {
			var want float32
			for k := range n {
				want += a[i/8*n+k] * b[k*8+i%8]
			}
			if got := float(word(out, i)); got != want {
				t.Fatalf("%s: row %d, column %d is %v, want %v", multiply, i/8, i%8, got, want)
			}
		}
		t.Run("ptxas", func(t *testing.T) {
			if complaints, ok := ptxas(t, text); !ok {
				t.Error(complaints)
			}
		})
	}
}
