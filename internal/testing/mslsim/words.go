package mslsim

import (
	"regexp"
	"strconv"
	"strings"
)

func set(words string) map[string]bool {
	s := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		s[word] = true
	}
	return s
}

// A valueType is a scalar, or a vector of width scalars.
type valueType struct {
	scalar      string
	width, size int
}

var valueTypes = func() map[string]valueType {
	types := map[string]valueType{"bool": {"bool", 1, 1}}
	for scalar, size := range map[string]int{
		"char": 1, "uchar": 1, "short": 2, "ushort": 2, "int": 4, "uint": 4, "long": 8, "ulong": 8, "half": 2, "float": 4,
	} {
		types[scalar] = valueType{scalar, 1, size}
		for width := 2; width <= 4; width++ {
			types[scalar+strconv.Itoa(width)] = valueType{scalar, width, size * (width + width%2)}
		}
	}
	return types
}()

var (
	otherTypes = set("void simdgroup_half8x8 simdgroup_float8x8")
	spaces     = set("device constant threadgroup")

	// keywords are those of the subset.
	keywords = set("const kernel struct using namespace if else for while do break continue return true false sizeof")

	// functions are all that a kernel may call. Plain sqrt is absent because it is the fast one by default.
	functions = set(`as_type min max fma rint precise::sqrt precise::divide extract_bits popcount simd_shuffle_xor threadgroup_barrier
		make_filled_simdgroup_matrix simdgroup_load simdgroup_store simdgroup_multiply_accumulate`)

	// reserved are the other words of Metal and C++, and the macros of Metal's library. The subset has no use for them.
	reserved = set(`vertex fragment thread threadgroup_imageblock ray_data object_data main assert
		size_t ptrdiff_t int8_t uint8_t int16_t uint16_t int32_t uint32_t int64_t uint64_t intptr_t uintptr_t
		alignas alignof and and_eq asm auto bitand bitor case catch char16_t char32_t class compl constexpr const_cast decltype
		default delete dynamic_cast enum explicit export extern friend goto inline mutable new noexcept not not_eq nullptr
		operator or or_eq private protected public register reinterpret_cast signed static static_assert static_cast switch
		template this thread_local throw try typedef typeid typename union unsigned virtual volatile wchar_t xor xor_eq
		NAN INFINITY NULL MAXFLOAT MAXHALF HUGE_VALF HUGE_VALH CHAR_BIT`)
	reservedForm = regexp.MustCompile(`^(__|_[A-Z]|(FLT|HALF|DBL|BFLT|FP|METAL)_|M_\w+_[FH]$|[SU]?(CHAR|SHRT|INT|LONG)_(MIN|MAX)$|` +
		`(bool|double)[234]$|bfloat[234]?$|(half|float)[234]x[234]$|packed_(u?(char|short|int|long)|half|b?float|bool)[234]$)`)

	directives = []string{
		"#include <metal_stdlib>", "#pragma clang fp contract(off)", "#pragma METAL fp contract(off)",
		"#pragma STDC FP_CONTRACT OFF", "#pragma METAL fp math_mode(safe)",
		"#pragma unroll", "#pragma clang loop unroll(full)", "#pragma clang loop unroll(disable)",
	}
)
