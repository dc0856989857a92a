package mslsim

import (
	"strings"
	"testing"
)

func TestEachLintRule(t *testing.T) {
	const body = "out[0] = 1;"
	sound := source(body)
	for _, c := range []struct{ old, new, want string }{
		{body, "// double half 1.0 #x\n/* long long\n*/ const float v = 1e-5f * .5f + 0x1p3f + float(0x1e) + metal::min(1.f, 2.f);", ""},
		{body, "threadgroup uint4 most[1984]; uchar device* const p = out; const ulong v = 1ul;", ""},
		{"clang fp contract(off)", "METAL fp contract(off) // why", ""},
		{"contract(off)", "contract(of)", "line 3: unknown pragma"},
		{"<metal_stdlib>", "<math.h>", "line 1: unknown pragma or directive"},
		{"#include <metal_stdlib>", "", "line 2: the source must start with #include"},
		{"max_total_threads", "max_threads", "line 5: unknown or malformed attribute max_threads"},
		{"(128)", "(2048)", "line 5: a threadgroup has 1 to 1024 threads"},
		{"kernel void", "kernel uint", "line 5: expected kernel void"},
		{"buffer(1)", "bufer(1)", "line 6: unknown or malformed attribute bufer"},
		{"buffer(1)", "buffer(0)", "line 6: buffer index 0 is repeated"},
		{"buffer(1)", "buffer(31)", "line 6: buffer index 31 is not between 0 and 30"},
		{" [[buffer(1)]]", "", "line 6: a parameter needs a type, a name and an attribute"},
		{"[[buffer(1)]]", "[[buffer(1)]] [[buffer(2)]]", "line 6: expected one attribute"},
		{"device uchar* out", "threadgroup uchar* out", "line 6: buffer out must be a device or constant"},
		{"device uchar* out", "uchar out", "line 6: buffer out must be a device or constant"},
		{"constant Params&", "Params&", "line 6: a pointer or reference to Params needs an address space"},
		{"thread_index_in_threadgroup", "thread_index_in_group", "line 7: unknown or malformed attribute"},
		{"uint lane", "int lane", "line 7: thread_index_in_threadgroup cannot have the type int"},
		{"uint lane", "uint3 lane", "line 7: thread_index_in_threadgroup cannot have the type uint3"},
		{"uint3 group", "uint4 group", "line 7: threadgroup_position_in_grid cannot have the type uint4"},
		{"thread_index_in_threadgroup", "thread_position_in_threadgroup", "line 7: unknown or malformed attribute thread_position_in_threadgroup"},
		{"thread_index_in_simdgroup", "thread_index_in_threadgroup", "line 8: thread_index_in_threadgroup is repeated"},
		{"uint n;", "uint half;", "line 4: half is reserved"},
		{"void test", "void main", "line 5: main is reserved"},
		{body, "[[unroll]] for (;;) {}", "line 10: unknown or misplaced attribute unroll"},
		{body, "double v = 1.0f;", "line 10: Metal has no double"},
		{body, "long long v = 1;", "line 10: Metal has no long long"},
		{body, "out[0] = 1ull;", "line 10: 1ull is a long long"},
		{body, "out[0] = 1.5;", "line 10: the floating literal 1.5 needs the suffix"},
		{body, "out[0] = 1e-5;", "line 10: the floating literal 1e-5 needs the suffix"},
		{body, "out[0] = 1f;", "line 10: 1f is no number"},
		{body, "out[0] = *(const float*)x;", "line 10: a pointer or reference to float needs an address space"},
		{body, "device float v;", "line 10: only pointers, references and threadgroup arrays"},
		{body, "float v[4];", "line 10: v: an array outside threadgroup memory"},
		{body, "const float4 v = (float4)shared[0];", "line 10: write float4(x)"},
		{body, "const uint half = 1u;", "line 10: half is reserved"},
		{body, "uint kernel = 1u;", "line 10: kernel is reserved"},
		{body, "uint v, kernel;", "line 10: kernel is reserved"},
		{body, "uint device = 1u;", "line 10: device is reserved"},
		{body, "for (uint vertex = 0u;;) {}", "line 10: vertex is reserved"},
		{body, "uint float4x4;", "line 10: float4x4 is reserved"},
		{body, "uint M_PI_F;", "line 10: M_PI_F is reserved"},
		{body, "__builtin_trap();", "line 10: __builtin_trap is reserved"},
		{body, "threadgroup uint4 most[1985];", "line 10: most brings threadgroup memory to 32784 bytes"},
		{body, "threadgroup uint a[1] = {1u};", "line 10: expected threadgroup TYPE a[LENGTH]"},
		{body, "{ threadgroup uint a[1]; }", "line 10: a threadgroup array belongs"},
		{body, "out[0] = exp(1.0f);", "line 10: exp is not among the allowed functions"},
		{body, "out[0] = sqrt(1.0f);", "line 10: sqrt is not among"},
		{body, "out[0] = fast::min(1.0f, 2.0f);", "line 10: fast::min is not among"},
		{body, "out[0] = bit_cast<uint>(1.0f);", "line 10: bit_cast is not among"},
		{body, "simdgroup_float8x8 m; m.thread_elements()[1] = m.thread_elements()[0];", ""},
		{body, "simdgroup_float8x8 m; m.thread_elements()[2] = 1.0f;", "line 10: a thread has only the elements"},
		{body, "simdgroup_float8x8 m; m.thread_elements()[lane] = 1.0f;", "line 10: a thread has only the elements"},
		{body, "[]{}();", "line 10: a lambda"},
		{body, "// this \\\nout[0] = 1;", "line 10: a backslash"},
		{body, "out[0] = 'a';", "line 10: the character"},
		{body, "/* open", "line 10: the comment does not end"},
		{body, "{", "line 9: this brace is not closed"},
		{body, "} kernel void second() {", `line 10: "kernel": a source holds only structs and one kernel`},
		{sound, "#include <metal_stdlib>", "line 1: there is no kernel"},
	} {
		_, err := parse(strings.Replace(sound, c.old, c.new, 1))
		if c.want == "" && err != nil || c.want != "" && (err == nil || !strings.HasPrefix(err.Error(), c.want)) {
			t.Errorf("%s: got %v, want %q", c.new, err, c.want)
		}
	}
}

func TestCutSourceIsRefused(t *testing.T) {
	whole := strings.TrimSpace(source(sumRows))
	for n := range len(whole) {
		if _, err := parse(whole[:n]); err == nil || !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("cut after %d bytes: got %v", n, err)
		}
	}
}
