package mslsim

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/crown/crown/internal/compiler/half"
)

// header ends on line 9, so that a body's first line is 10.
const header = `#include <metal_stdlib>
using namespace metal;
#pragma clang fp contract(off)
struct Params { uint which; uint n; };
[[max_total_threads_per_threadgroup(128)]] kernel void test(
    const device uchar* x [[buffer(0)]], device uchar* out [[buffer(1)]], constant Params& params [[buffer(3)]],
    uint3 group [[threadgroup_position_in_grid]], uint lane [[thread_index_in_threadgroup]],
    uint simdgroup [[simdgroup_index_in_threadgroup]], uint member [[thread_index_in_simdgroup]])
{ threadgroup uint4 shared[32]; threadgroup uint4 next[32];
`

func source(body string) string { return header + body + "\n}\n" }

func compile(t *testing.T, body string) *Kernel {
	t.Helper()
	k, err := Compile(t, source(body))
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func raw[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), len(s)*int(unsafe.Sizeof(s[0])))
}

func arguments(x, out []byte, which, n int) [][]byte {
	return [][]byte{x, out, nil, raw([]uint32{uint32(which), uint32(n)})}
}

var one = [3]int{1, 1, 1}

// sumRows adds params.n floats for each threadgroup, by shuffles and then through threadgroup memory.
const sumRows = `const uint row = (group.z * 3u + group.y) * 2u + group.x;
float sum = 0.0f;
for (uint i = lane; i < params.n; i += 128u) sum += *(const device float*)(x + int(4u * (row * params.n + i)));
for (uint n = 1u; n < 32u; n *= 2u) sum += simd_shuffle_xor(sum, ushort(n));
if (member == 0u) *(threadgroup float*)((threadgroup uchar*)shared + int(4u * simdgroup)) = sum;
threadgroup_barrier(mem_flags::mem_threadgroup);
const float4 parts = as_type<float4>(shared[0]);
if (lane == 127u) *(device float*)(out + int(4u * row)) = parts.x + parts.y + parts.z + parts.w;`

func TestRowsAreSummedFromSeveralGoroutines(t *testing.T) {
	const rows, n = 24, 300
	x, want := make([]float32, rows*n), make([]float32, rows)
	for i := range x {
		x[i] = float32(i % 101)
		want[i/n] += x[i]
	}
	k := compile(t, sumRows)
	buffers := []Buffer{{0, "x", ConstDevice}, {1, "out", Device}, {3, "params", Constant}}
	if k.Name != "test" || k.MaxThreads != 128 || !slices.Equal(k.Buffers, buffers) {
		t.Errorf("got %+v", k)
	}
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for range 5 {
				got := make([]float32, rows)
				if err := k.Run([3]int{2, 3, 4}, 128, arguments(raw(x), raw(got), 0, n)); err != nil || !slices.Equal(got, want) {
					t.Errorf("got %v, %v; want %v", got, err, want)
				}
			}
		})
	}
	all.Wait()
}

func TestEachBuiltInAttribute(t *testing.T) {
	k, err := Compile(t, `#include <metal_stdlib>
kernel void test(device uint* out [[buffer(30)]], uint2 group [[threadgroup_position_in_grid]],
    ushort lane [[thread_index_in_threadgroup]], const uint simdgroup [[simdgroup_index_in_threadgroup]],
    uint member [[thread_index_in_simdgroup]]) {
    if (group.x != 2u || group.y != 1u || lane != 999) return;
    out[0] = simdgroup; out[1] = member;
}`)
	if err != nil {
		t.Fatal(err)
	}
	got, want := make([]uint32, 2), []uint32{31, 7}
	if err := k.Run([3]int{3, 2, 1}, 1000, append(make([][]byte, 30), raw(got))); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestArithmetic(t *testing.T) {
	f := math.Float32bits
	// The inputs come from memory, so that clang cannot work the results out itself.
	x := []uint32{f(1 + 0x1p-12), f(-1), 0x80c0ff7f, f(float32(math.NaN()))}
	cases := []struct {
		expression string
		want       uint32
	}{
		{"a * a + b", f(0x1p-11)},
		{"fma(a, a, b)", f(0x1p-11 + 0x1p-24)},
		{"float(half(-b + 0.00048828125f))", f(1)},
		{"float(half(-b + 0.00146484375f))", f(1 + 0x1p-9)},
		{"float(half(b * -65520.0f))", 0x7f800000},
		{"uint(as_type<ushort>(half(b * 5.9604645e-8f)))", 0x8001},
		{"float(half(b) * -2048.0h + 1.0h + 1.0h)", f(2048)},
		{"float(fma(half(b) * -3.0h, 683.0h, 0.00000006h))", f(2050)},
		{"rint(b * 2.5f)", f(-2)},
		{"rint(b * 3.5f)", f(-4)},
		{"precise::sqrt(b * -2.0f)", f(math.Sqrt2)},
		{"precise::divide(b, 3.0f)", f(-1.0 / 3)},
		{"max(nan, b) + max(b, nan) + min(nan, b) + min(b, nan)", f(-4)},
		{"max(a, b) - min(a, b)", f(2 + 0x1p-12)},
		{"min(int(w.z), 1)", 0x80c0ff7f},
		{"min(w.z, 1u)", 1},
		{"popcount(w.z) + uint(popcount(int(w.z)))", 36},
		{"extract_bits(int(w.z), 16u, 8u)", 0xffffffc0},
		{"extract_bits(w.z, 16u, 8u)", 0xc0},
		{"extract_bits(w.z, 0u, 32u) + extract_bits(w.z, 32u, 0u)", 0x80c0ff7f},
		{"int(*(const device char*)(x + 9))", 0xffffffff},
		{"uint(*(const device ushort*)(x + 10))", 0x80c0},
		{"float(*(const device half*)(x + 6))", f(-1.875)},
		{"(*(const device uint2*)(x + 8)).x", 0x80c0ff7f},
		{"float4(int4(1, 2, int(b), 4)).z", f(-1)},
		{"int(nan) + int(b * 2.9f)", 0xfffffffe},
		{"next[31].w", 0xffffffff},
	}
	body := "const uint4 w = *(const device uint4*)x; const float a = as_type<float>(w.x), b = as_type<float>(w.y);\n" +
		"const float nan = as_type<float>(w.w);\n"
	for i, c := range cases {
		body += fmt.Sprintf("*(device uint*)(out + %d) = as_type<uint>(%s);\n", 4*i, c.expression)
	}
	got := make([]uint32, len(cases))
	if err := compile(t, body).Run(one, 1, arguments(raw(x), raw(got), 0, 0)); err != nil {
		t.Fatal(err)
	}
	for i, c := range cases {
		if got[i] != c.want {
			t.Errorf("%s = %#x, want %#x", c.expression, got[i], c.want)
		}
	}
}

// product multiplies two 16 by 16 matrices, a quarter for each simdgroup. Bits 0, 1 and 2 of params.which say that
// a, b and the result are transposed in memory.
const product = `threadgroup float result[256];
for (uint i = lane; i < 32u; i += 128u) { shared[i] = ((const device uint4*)x)[i]; next[i] = ((const device uint4*)x)[32u + i]; }
threadgroup_barrier(mem_flags::mem_threadgroup);
const bool ta = (params.which & 1u) != 0u, tb = (params.which & 2u) != 0u, tc = (params.which & 4u) != 0u;
const uint row = simdgroup / 2u * 8u, column = simdgroup % 2u * 8u;
simdgroup_float8x8 sum = make_filled_simdgroup_matrix<float, 8, 8>(0.5f);
for (uint k = 0u; k < 16u; k += 8u) {
    simdgroup_half8x8 a, b;
    if (ta) simdgroup_load(a, (const threadgroup half*)shared + k * 16u + row, 16, ulong2(0, 0), true);
    else simdgroup_load(a, (const threadgroup half*)shared + row * 16u + k, 16);
    simdgroup_load(b, (const threadgroup half*)next, 16, tb ? ulong2(k, column) : ulong2(column, k), tb);
    simdgroup_multiply_accumulate(sum, a, b, sum);
}
if (tc) simdgroup_store(sum, result + column * 16u + row, 16, ulong2(0, 0), true);
else simdgroup_store(sum, (threadgroup float*)result + row * 16u + column, 16);
threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);
for (uint i = lane; i < 256u; i += 128u) ((device float*)out)[i] = result[i];`

// The rows and columns are those of get_coord in MLX's steel/gemm/mma.h.
func TestThreadsHoldTheElementsThatMLXExpects(t *testing.T) {
	k, got := compile(t, `simdgroup_float8x8 m;
m.thread_elements()[0] = float(2u * member); m.thread_elements()[1] = m.thread_elements()[0] + 1.0f;
simdgroup_store(m, (device float*)out);`), make([]float32, 64)
	if err := k.Run(one, 32, arguments(make([]byte, 4), raw(got), 0, 0)); err != nil {
		t.Fatal(err)
	}
	for i := range 64 {
		member, quad := i/2, i/8
		if row, column := quad&4+member/2%4, quad&2*2+member%2*2+i%2; got[8*row+column] != float32(i) {
			t.Errorf("row %d, column %d has %g, want %d", row, column, got[8*row+column], i)
		}
	}
}

func TestMatrixProduct(t *testing.T) {
	k, random := compile(t, product), rand.New(rand.NewPCG(1, 2))
	values, x := make([]float32, 512), make([]uint16, 512)
	for i := range x {
		values[i] = float32(random.IntN(201) - 100) // exact sums, most of them too fine for a half
		x[i] = half.FromFloat32(values[i])
	}
	for which := range 8 {
		at := func(bit, row, column int) int {
			if which>>bit&1 == 1 {
				return column*16 + row
			}
			return row*16 + column
		}
		got, want := make([]float32, 256), slices.Repeat([]float32{0.5}, 256)
		for i := range 16 * 16 * 16 {
			row, column, j := i/256, i/16%16, i%16
			want[at(2, row, column)] += values[at(0, row, j)] * values[256+at(1, j, column)]
		}
		if err := k.Run(one, 128, arguments(raw(x), raw(got), which, 0)); err != nil || !slices.Equal(got, want) {
			t.Errorf("transposed %03b: got %v, %v; want %v", which, got, err, want)
		}
	}
}

func TestOneBufferMayBeBoundTwice(t *testing.T) {
	k := compile(t, "*(device uint*)(out + 4u * lane) = *(const device uint*)(x + 4u * lane) + 1u;")
	all := make([]byte, 64)
	if err := k.Run(one, 8, arguments(all[16:], all[16:48], 0, 0)); err != nil || binary.LittleEndian.Uint32(all[44:]) != 1 {
		t.Errorf("in place: got %v, %v", all, err)
	}
	if err := k.Run(one, 8, arguments(all[20:], all[16:48], 0, 0)); err == nil || !strings.Contains(err.Error(), "race") {
		t.Errorf("shifted by one element: got %v, want a race", err)
	}
}

func TestWrongDispatches(t *testing.T) {
	k, some := compile(t, sumRows), make([]byte, 64)
	for want, err := range map[string]error{
		"129 threads, but max_total_threads_per_threadgroup": k.Run(one, 129, arguments(some, some, 0, 0)),
		"0 threads":                         k.Run(one, 0, arguments(some, some, 0, 0)),
		"grid [1 0 1]":                      k.Run([3]int{1, 0, 1}, 128, arguments(some, some, 0, 0)),
		"missing argument for out":          k.Run(one, 128, arguments(some, nil, 0, 0)),
		"missing argument for params":       k.Run(one, 128, [][]byte{some, some}),
		"byte 4 of params, which has 4":     k.Run(one, 128, [][]byte{some, some, nil, some[:4]}),
		"misaligned: 4-byte load at byte 0": k.Run(one, 128, arguments(some[2:], some, 0, 1)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
