package ptxsim

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

const header = ".version 7.0\n.target sm_80\n.address_size 64\n"

// entry wraps a body. There %in and %out are two buffers, %t is the thread and %block the block, and %mine, %myOut and
// %myShared address word %t of those buffers and of the variable s.
func entry(name, body string) string {
	return ".visible .entry " + name + `(.param .u64 in, .param .u64 out, .param .u32 n) {
	.reg .pred %p<4>; .reg .b16 %h<8>; .reg .b32 %r<16>; .reg .f32 %f<16>; .reg .b64 %rd<4>;
	.reg .b64 %in, %out, %mine, %myOut; .reg .b32 %t, %block, %myShared;
	.shared .align 16 .b8 s[1024]; .shared .align 4 .b8 other[64];
	ld.param.u64 %in, [in]; cvta.to.global.u64 %in, %in; ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out;
	mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %myShared, s; mad.lo.s32 %myShared, %t, 4, %myShared;
	mul.wide.s32 %mine, %t, 4; add.s64 %myOut, %out, %mine; add.s64 %mine, %in, %mine; // the body follows
	` + body + "\n\tret;\n}\n"
}

func ptxas(t *testing.T, text string) (complaints string, ok bool) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "k.ptx")
	if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "ptxas"), "-O0", "-arch=sm_80", "-o", path+".bin", path)
	out, err := cmd.CombinedOutput()
	return string(out), err == nil
}

// checkReal fails unless ptxas accepts the bodies. Without ptxas, only this subtest is skipped.
func checkReal(t *testing.T, bodies ...string) {
	t.Run("ptxas", func(t *testing.T) {
		text := header
		for i, body := range bodies {
			text += entry(fmt.Sprint("k", i), body)
		}
		if complaints, ok := ptxas(t, text); !ok {
			t.Error(complaints)
		}
	})
}

func word(b []byte, i int) uint32 { return binary.LittleEndian.Uint32(b[4*i:]) }

func wordBytes(words ...uint32) (b []byte) {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint32(b, w)
	}
	return b
}

func TestEveryFormIsRealPTX(t *testing.T) {
	var body strings.Builder
	examples := map[byte]string{'p': "%p", 'h': "%h", 'n': "%h", 'i': "%r", 'b': "%r", 'f': "%f", 'w': "%rd"}
	whole := map[byte]string{'G': "%in", 'S': "s", 'L': "$end", 'Z': "0", 'P': "n", 'C': "16"}
	for _, name := range slices.Sorted(maps.Keys(forms)) {
		for _, f := range forms[name] {
			text := strings.ReplaceAll(f.shape, "x", "?")
			for i, letter := range []byte(f.letters) {
				operand, ok := whole[letter]
				if !ok {
					operand = fmt.Sprint(examples[letter], i%4)
				} else if name == "ld.param.u64" {
					operand = "in"
				}
				text = strings.Replace(text, "?", operand, 1)
			}
			fmt.Fprintf(&body, "@!%%p0 %s %s;\n", name, text)
		}
	}
	body.WriteString("$end:")
	if _, err := Parse(header + entry("k", body.String())); err != nil {
		t.Error(err)
	}
	checkReal(t, body.String())
}

const (
	one, two, minusZero, infinity, nan = 0x3f800000, 0x40000000, 0x80000000, 0x7f800000, 0x7fc00000
	minusOne                           = 0xffffffff
)

// Each result is worked out from the specification. %r1 to %r3 are the sources, and %r0 is the result.
var results = []struct {
	text          string
	a, b, c, want uint32
}{
	{"add.s32 %r0, %r1, -3", 1, 0, 0, minusOne - 1},
	{"sub.s32 %r0, 0x10, %r1", 1, 0, 0, 15},
	{"add.s32 %r0, %r1, 010", 1, 0, 0, 9},
	{"mul.lo.s32 %r0, %r1, %r2", 0x10001, 0x10001, 0, 0x20001},
	{"mad.lo.s32 %r0, %r1, %r2, %r3", minusOne, 5, 7, 2},
	{"div.u32 %r0, %r1, %r2", minusOne, 16, 0, 0x0fffffff},
	{"rem.u32 %r0, %r1, %r2", minusOne, 10, 0, 5},
	{"min.s32 %r0, %r1, %r2", 1, minusOne, 0, minusOne},
	{"max.s32 %r0, %r1, %r2", 1, minusOne, 0, 1},
	{"and.b32 %r0, %r1, %r2", 12, 10, 0, 8},
	{"or.b32 %r0, %r1, %r2", 12, 10, 0, 14},
	{"xor.b32 %r0, %r1, %r2", 12, 10, 0, 6},
	{"shl.b32 %r0, %r1, %r2", 3, 31, 0, 1 << 31},
	{"shl.b32 %r0, %r1, %r2", 3, 33, 0, 0},
	{"shr.u32 %r0, %r1, %r2", 1 << 31, 30, 0, 2},
	{"shr.u32 %r0, %r1, %r2", 1 << 31, 256, 0, 0},
	{"dp4a.u32.s32 %r0, %r1, %r2, %r3", 0xff020380, 0x01fe0402, 1000, 1000 + 255 - 4 + 12 + 256},
	{"dp4a.s32.s32 %r0, %r1, %r2, %r3", 0xff020380, 0x01fe0402, 1000, 1000 - 1 - 4 + 12 - 256},
	{"prmt.b32 %r0, %r1, %r2, %r3", 0x33221100, 0x77665544, 0xffff1742, 0x11774422},
	{"prmt.b32 %r0, %r1, %r2, %r3", 0x00007f80, 0x81000000, 0x0f98, 0x80ff00ff},

	{"add.rn.f32 %r0, %r1, 0f33800000", one + 1, 0, 0, one + 2}, // a tie
	{"sub.rn.f32 %r0, %r1, %r2", 3, 1, 0, 2},                    // subnormals
	{"mul.rn.f32 %r0, %r1, %r2", two, minusZero, 0, minusZero},
	{"div.rn.f32 %r0, %r1, 0f40400000", one, 0, 0, 0x3eaaaaab},
	{"sqrt.rn.f32 %r0, %r1", two, 0, 0, 0x3fb504f3},
	{"fma.rn.f32 %r0, %r1, %r2, %r3", one + 1, one + 1, minusZero | (one + 2), (127 - 46) << 23},

	{"cvt.rn.f32.s32 %r0, %r1", 1<<24 + 3, 0, 0, 0x4b800002},
	{"cvt.rn.f32.s32 %r0, %r1", minusOne, 0, 0, minusZero | one},
	{"cvt.rni.s32.f32 %r0, %r1", raw(2.5), 0, 0, 2},
	{"cvt.rni.s32.f32 %r0, %r1", raw(-1.5), 0, 0, minusOne - 1},
	{"cvt.rni.s32.f32 %r0, %r1", raw(1 << 31), 0, 0, math.MaxInt32},
	{"cvt.rni.s32.f32 %r0, %r1", minusZero | infinity, 0, 0, 1 << 31},
	{"cvt.rni.s32.f32 %r0, %r1", nan, 0, 0, 0},
	{"cvt.u16.u32 %h0, %r1; cvt.f32.f16 %f0, %h0; mov.b32 %r0, %f0", 0x1234c000, 0, 0, minusZero | two},
	{"cvt.rn.f16.f32 %h0, %r1; cvt.u32.u16 %r0, %h0", one + 3<<12, 0, 0, 0x3c02},
	{"mov.b32 {%h0, %h1}, %r1; cvt.u32.u16 %r0, %h1", 0x12345678, 0, 0, 0x1234},
	{"mov.b32 {%h0, %h1}, %r1; cvt.u32.u16 %r0, %h0", 0x12340001, 0, 0, 1},
	{"mov.b32 {%h0, %h1}, %r1; mov.b32 %r0, {%h1, %h0}", 0x12345678, 0, 0, 0x56781234},
	{"cvt.rn.f16x2.f32 %r0, %r1, %r2", one + 3<<12, minusZero | two, 0, 0x3c02c000},
	{"cp.async.ca.shared.global [s+12], [%in+4], 4; cp.async.wait_all; ld.shared.u32 %r0, [s+12]", 1, 2, 3, 2},
	{"cp.async.cg.shared.global [s+16], [%in], 16; cp.async.wait_all; ld.shared.u32 %r0, [s+24]", 1, 2, 3, 3},
	{"mov.b16 %h0, -2; cvt.u32.u16 %r0, %h0", 0, 0, 0, 0xfffe},
	{"mov.f32 %f0, 0F3F800000; mov.b32 %r0, %f0", 0, 0, 0, one},
	{"ld.param.u32 %r0, [n]", 0, 0, 0, 77},

	// 64-bit results are seen as addresses.
	{"cvt.s64.s32 %rd0, %r1; add.s64 %rd0, %in, %rd0; ld.global.u32 %r0, [%rd0+5]", minusOne, 9, 0, 9},
	{"cvt.u64.u32 %rd0, %r1; add.s64 %rd0, %in, %rd0; add.s64 %rd0, %rd0, -0xfffffffb; ld.global.u32 %r0, [%rd0]", minusOne, 9, 0, 9},
	{"mul.wide.s32 %rd0, %r1, -65536; add.s64 %rd0, %rd0, 0x200000000; add.s64 %rd0, %rd0, %in; mov.b64 %rd1, %rd0;" +
		"ld.global.u32 %r0, [%rd1+8]", 1 << 17, 0, 9, 9},

	{"ld.global.nc.u8 %r0, [%in+1]", 0x8000, 0, 0, 0x80},
	{"ld.global.b16 %r0, [%in+2]", 0x80010000, 0, 0, 0x8001},
	{"ld.global.v4.u8 {%r4, %r5, %r0, %r6}, [%in+4]", 0, 0x04030201, 0, 3},
	{"st.shared.u32 [s+4], %r1; st.shared.u8 [s+5], %r2; ld.shared.u32 %r0, [s+4]", 0x11223344, 0xabcd, 0, 0x1122cd44},
	{"st.shared.v2.u16 [s], {%r1, %r2}; ld.shared.u32 %r0, [s]", 0x11112222, 0x33334444, 0, 0x44442222},
	{"st.shared.v4.b32 [s+16], {%r1, 0, %r2, %r3}; ld.shared.v2.b32 {%r4, %r0}, [s+24]", 1, 2, 3, 3},
	{"st.shared.u32 [s], %r2; add.s32 %r4, %myShared, %r1; ld.shared.u32 %r0, [%r4+-2147483648]", 1 << 31, 5, 0, 5},
}

func scalar(text string) string {
	return "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%in]; " + text + "; st.global.u32 [%out], %r0;"
}

func TestResults(t *testing.T) {
	var all string
	for _, c := range results {
		out := make([]byte, 4)
		err := Run(header+entry("k", scalar(c.text)), [3]int{1, 1, 1}, 1, [][]byte{wordBytes(c.a, c.b, c.c, 0), out}, []uint32{77})
		if err != nil || word(out, 0) != c.want {
			t.Errorf("%s of %#x, %#x, %#x: got %#x, %v; want %#x", c.text, c.a, c.b, c.c, word(out, 0), err, c.want)
		}
		all += scalar(c.text) + "\n"
	}
	checkReal(t, all)
}

// lanewise runs text in 96 threads, each with its own sources.
func lanewise(t *testing.T, text string, source func(operand int) uint32, want func(a, b, c uint32) uint32) (body string) {
	t.Helper()
	const threads = 96
	in, out := make([]uint32, 3*threads), make([]byte, 4*threads)
	for i := range in {
		in[i] = source(i / threads)
	}
	body = "ld.global.u32 %r1, [%mine]; ld.global.u32 %r2, [%mine+384]; ld.global.u32 %r3, [%mine+768];" +
		text + "; st.global.u32 [%myOut], %r0;\n"
	if err := Run(header+entry("k", body), [3]int{1, 1, 1}, threads, [][]byte{wordBytes(in...), out}, []uint32{0}); err != nil {
		t.Fatal(err)
	}
	for i := range threads {
		if a, b, c := in[i], in[threads+i], in[2*threads+i]; word(out, i) != want(a, b, c) {
			t.Errorf("%s of %#x, %#x, %#x: got %#x, want %#x", text, a, b, c, word(out, i), want(a, b, c))
		}
	}
	return body
}

func TestBitFieldsBitByBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	source := func(operand int) uint32 {
		if operand == 0 {
			return random.Uint32()
		}
		return []uint32{0, 1, 4, 7, 24, 31, 32, 33, 255, 260}[random.IntN(10)]
	}
	for _, kind := range []string{"u32", "s32", "u32", "s32"} {
		lanewise(t, "bfe."+kind+" %r0, %r1, %r2, %r3", source, func(a, at, n uint32) (d uint32) {
			at, n = at%256, n%256
			for i := range uint32(32) {
				if i < n && at+i < 32 {
					d |= a >> (at + i) & 1 << i
				} else if kind == "s32" && n > 0 {
					d |= a >> min(at+n-1, 31) & 1 << i
				}
			}
			return d
		})
	}
}

func TestComparisonsSelectAndGuard(t *testing.T) {
	random, all := rand.New(rand.NewPCG(3, 4)), ""
	source := func(int) uint32 {
		return []uint32{0, minusZero, one, one | minusZero, infinity, nan, minusOne}[random.IntN(7)]
	}
	for name, orders := range map[string][]int{"lt": {-1}, "le": {-1, 0}, "eq": {0}, "ge": {0, 1}, "gt": {1}, "ne": {-1, 1}} {
		for kind, value := range map[string]func(uint32) float64{
			"s32": func(a uint32) float64 { return float64(int32(a)) },
			"u32": func(a uint32) float64 { return float64(a) },
			"f32": func(a uint32) float64 { return float64(math.Float32frombits(a)) },
		} {
			want := func(a, b, c uint32) uint32 {
				x, y := value(a), value(b)
				if !math.IsNaN(x) && !math.IsNaN(y) && slices.Contains(orders, big.NewFloat(x).Cmp(big.NewFloat(y))) {
					return 5
				}
				return c
			}
			setp := "setp." + name + "." + kind + " %p0, %r1, %r2; "
			for _, use := range []string{
				"selp.b32 %r0, 5, %r3, %p0",
				"mov.b32 %r0, %r3; @%p0 mov.b32 %r0, 5",
				"@!%p0 ld.global.u32 %r0, [%mine+768]; @%p0 add.s32 %r0, 2, 3",
				"setp.eq.u32 %p1, 0, 0; @!%p0 setp.eq.u32 %p1, 0, 1; selp.b32 %r0, 5, %r3, %p1",
			} {
				all += lanewise(t, setp+use, source, want)
			}
		}
	}
	checkReal(t, all)
}

func TestButterfly(t *testing.T) {
	var bodies []string
	for operands, from := range map[string]func(thread int) int{
		"5, 31, -1":     func(i int) int { return i ^ 5 },
		"16, 0x1f, -1":  func(i int) int { return i ^ 16 },
		"2, 0x181f, -1": func(i int) int { return i ^ 2 },
		"8, 0x181f, -1": func(i int) int { return i &^ 8 }, // Segments of 8 may read earlier ones, but not later.
	} {
		body, out := "mov.b32 %f0, %t; shfl.sync.bfly.b32 %f0, %f0, "+operands+"; st.global.f32 [%myOut], %f0;", make([]byte, 256)
		if err := Run(header+entry("k", body), [3]int{1, 1, 1}, 64, [][]byte{nil, out}, []uint32{0}); err != nil {
			t.Fatal(err)
		}
		for i := range 64 {
			if int(word(out, i)) != from(i) {
				t.Errorf("%s: thread %d read %d, want %d", operands, i, word(out, i), from(i))
			}
		}
		bodies = append(bodies, body)
	}
	checkReal(t, bodies...)
}
