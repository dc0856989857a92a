package mslsim

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

const (
	words      = "((threadgroup uint*)shared)"
	outWords   = "((device uint*)out)"
	halves     = "(threadgroup half*)shared"
	sharedWait = " threadgroup_barrier(mem_flags::mem_threadgroup); "
	deviceWait = " threadgroup_barrier(mem_flags::mem_device); "
)

// faults each take one line of one kernel. Those that want nothing are the sound twins of their neighbours.
var faults = []struct {
	groups, threads int
	code, want      string
}{
	{1, 1, "v = x[511]; out[511] = 1;", ""},
	{1, 1, "v = x[512];", "out of bounds: 1-byte load at byte 512 of x"},
	{1, 1, "out[-1] = 1;", "out of bounds: 1-byte store at byte -1 of out"},
	{1, 1, "*(device half*)(out + 0xfffffffeu) = 1.0h;", "out of bounds: 2-byte store at byte 4294967294 of out"},
	{1, 1, "v = shared[32u + lane].x;", "out of bounds: 16-byte load at byte 512 of shared"},
	{1, 1, "((threadgroup uint*)next)[int(lane) - 1] = 1u;", "out of bounds: 4-byte store at byte -4 of next"},
	{1, 1, "v = *(const device uint*)ulong(lane);", "out of bounds: a pointer into no buffer"},
	{1, 1, "v = (*(const device uint4*)(x + 8)).x;", "misaligned: 16-byte load at byte 8 of x"},
	{1, 1, "*(threadgroup float*)((threadgroup uchar*)shared + 2) = 1.0f;", "misaligned: 4-byte store at byte 2 of shared"},
	{1, 1, "*(device uchar*)x = 1;", "read-only: 1-byte store at byte 0 of x"},

	{2, 64, words + "[lane] = lane;" + sharedWait + "v = " + words + "[63u - lane];", ""},
	{1, 64, words + "[lane] = lane; v = " + words + "[lane % 32u];", "meets the store on line LINE by thread 0: missing barrier"},
	{1, 2, words + "[lane] = lane; v = " + words + "[1];", "meets the load on line LINE by thread 0: missing barrier"},
	{1, 32, words + "[lane] = lane; v = simd_shuffle_xor(v, ushort(1)); v = " + words + "[lane ^ 1u];", "missing barrier"},
	{1, 64, words + "[lane] = lane;" + deviceWait + "v = " + words + "[63u - lane];", "missing barrier with mem_threadgroup"},
	{1, 2, "v = " + words + "[0]; v = simd_shuffle_xor(v, ushort(1)); if (lane == 0u) " + words + "[0] = 1u;", "several threads"},
	{1, 2, words + "[0] = lane;", "the store at byte 0 of shared meets the store"},
	{2, 64, words + "[0] = 7u; v = " + words + "[0]; " + outWords + "[0] = v;", ""},
	{1, 64, "((threadgroup uchar*)shared)[lane] = uchar(lane); out[lane] = uchar(lane);", ""},
	{1, 2, "if (lane == 0u) out[15] = 1; else v = (*(device uint4*)out).x;", "the load at byte 0 of out meets the store"},
	{1, 64, outWords + "[lane] = lane;" + deviceWait + "v = " + outWords + "[63u - lane];", ""},
	{1, 64, outWords + "[lane] = lane;" + sharedWait + "v = " + outWords + "[63u - lane];", "missing barrier with mem_device"},
	{2, 1, outWords + "[0] = group.x;" + deviceWait, "meets the store on line LINE by another threadgroup"},
	{2, 1, "v = out[0];" + deviceWait + "if (group.x == 1u) out[0] = 1;", "meets the load on line LINE by another threadgroup"},
	{1, 32, words + "[lane] = lane; simdgroup_load(m, " + halves + ");", "missing barrier with mem_threadgroup"},
	{1, 32, "simdgroup_store(m, " + halves + "); v = " + words + "[lane];", "by simdgroup 0: missing barrier"},
	{1, 32, "simdgroup_load(m, " + halves + ", 36);", "out of bounds: 2-byte load at byte 512 of shared"},

	{1, 64, "if (lane != 40u)" + sharedWait, "not all threads reach this barrier: thread 40 has ended"},
	{1, 64, "if (simdgroup == 1u)" + sharedWait, "not all threads reach this barrier: thread 31 has ended"},
	{1, 64, "if (simdgroup == 1u)" + sharedWait + "else" + sharedWait, "not all threads reach this barrier: thread 32 is on line"},
	{1, 72, "if (simdgroup != 1u) v = simd_shuffle_xor(v, ushort(4));" + sharedWait, ""},
	{1, 64, "if (lane != 63u) v = simd_shuffle_xor(v, ushort(1));", "not all threads reach this simd function"},
	{1, 32, "if (lane > 0u) simdgroup_multiply_accumulate(m, m, m, m);", "not all threads reach this simd function"},
	{1, 40, "v = simd_shuffle_xor(v, ushort(8));", "reads member 8 of a simdgroup of 8"},
	{1, 32, "v = simd_shuffle_xor(v, ushort(lane));", "pass different arguments"},
	{1, 32, "simdgroup_load(m, " + halves + " + lane);", "pass different arguments"},
	{1, 48, "simdgroup_load(m, " + halves + ");", "a matrix needs a simdgroup of 32 threads, and this one has 16"},

	{1, 1, "v = 1u % lane;", "integer division by zero"},
	{1, 1, "v = uint(int(lane + 1u) + 2147483647);", "signed integer overflow"},
	{1, 1, "v = extract_bits(v, 25u, 8u);", "extract_bits is undefined"},
	{1, 1, "for (uint i = 0u; i != 1u; i += 2u) v += i;", "runaway loop"},
	{1, 128, "while (true)" + sharedWait, "runaway loop"},
}

func TestEachFaultIsReportedWithItsLine(t *testing.T) {
	body := "uint v = 0u; simdgroup_half8x8 m;\n"
	for i, f := range faults {
		body += fmt.Sprintf("if (params.which == %du) { %s }\n", i, f.code)
	}
	k := compile(t, body)
	if !testenv.Full() {
		k.budget = 1 << 20
	}
	for i, f := range faults {
		// Whatever strays from one buffer would land in another.
		all := make([]byte, 3*512)
		err := k.Run([3]int{f.groups, 1, 1}, f.threads, arguments(all[:512], all[512:1024], i, 0))
		line := fmt.Sprint(11 + i)
		switch want := strings.ReplaceAll(f.want, "LINE", line); {
		case want == "" && err != nil:
			t.Errorf("%s: %v", f.code, err)
		case want == "":
		case err == nil || !strings.HasPrefix(err.Error(), "test: line "+line+": ") || !strings.Contains(err.Error(), want):
			t.Errorf("%s: got %v, want %q on line %s", f.code, err, want, line)
		}
	}
	k.budget = 1 << 16
	some := make([]byte, 512)
	err := k.Run([3]int{1 << 30, 1 << 30, 1}, 1, arguments(some, some, -1, 0))
	if err == nil || !strings.Contains(err.Error(), "runaway grid") {
		t.Errorf("got %v, want a runaway grid", err)
	}
}

func TestWhatMetalRefusesDoesNotCompile(t *testing.T) {
	for code, want := range map[string]string{
		"out[0] = min(int(lane), lane);":                   "ambiguous",
		"out[0] = max(half(lane), 1.0f);":                  "ambiguous",
		"out[0] = fma(half(lane), half(lane), 1.0f);":      "ambiguous",
		"out[0] = rint(lane);":                             "ambiguous",
		"out[0] = as_type<half>(lane);":                    "as_type needs two types of one size",
		"out[0] = simd_shuffle_xor(lane > 1u, ushort(1));": "take no bool",
		"x[0] = 1;":                        "read-only",
		"params.n = 1u;":                   "const-qualified",
		"const int4 v = shared[0];":        "cannot initialize",
		"threadgroup_barrier(2);":          "no matching function",
		"uint v; out[0] = v;":              "uninitialized",
		"out[0] = *(threadgroup uchar*)x;": "a cast cannot change a pointer's address space",
		"*(device uint*)((threadgroup uchar*)shared + 4) = 1u;":       "a cast cannot change a pointer's address space",
		"out[0] = *(&lane + 9999);":                                   "a thread's own memory",
		"simdgroup_half8x8 m; simdgroup_load(m, (device float*)out);": "no matching function",
	} {
		_, err := Compile(t, source(code))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", code, err, want)
		} else if !strings.Contains(err.Error(), "source:10:") && !strings.Contains(err.Error(), "line 10:") {
			t.Errorf("%s: %v does not name line 10", code, err)
		}
	}
}
