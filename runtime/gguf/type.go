package gguf

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// A Type says how a tensor's elements are stored. The values are ggml's type ids.
type Type uint32

// The types that ggml defines. The gaps are ids that it has retired.
//
//nolint:revive // These are the names that users know from files and other tools.
const (
	F32     Type = 0
	F16     Type = 1
	Q4_0    Type = 2
	Q4_1    Type = 3
	Q5_0    Type = 6
	Q5_1    Type = 7
	Q8_0    Type = 8
	Q8_1    Type = 9
	Q2_K    Type = 10
	Q3_K    Type = 11
	Q4_K    Type = 12
	Q5_K    Type = 13
	Q6_K    Type = 14
	Q8_K    Type = 15
	IQ2_XXS Type = 16
	IQ2_XS  Type = 17
	IQ3_XXS Type = 18
	IQ1_S   Type = 19
	IQ4_NL  Type = 20
	IQ3_S   Type = 21
	IQ2_S   Type = 22
	IQ4_XS  Type = 23
	I8      Type = 24
	I16     Type = 25
	I32     Type = 26
	I64     Type = 27
	F64     Type = 28
	IQ1_M   Type = 29
	BF16    Type = 30
	TQ1_0   Type = 34
	TQ2_0   Type = 35
	MXFP4   Type = 39
	NVFP4   Type = 40
	Q1_0    Type = 41
	Q2_0    Type = 42
)

var types = map[Type]struct {
	name           string
	weights, bytes int
}{
	F32:     {"F32", 1, 4},
	F16:     {"F16", 1, 2},
	Q4_0:    {"Q4_0", 32, 18},
	Q4_1:    {"Q4_1", 32, 20},
	Q5_0:    {"Q5_0", 32, 22},
	Q5_1:    {"Q5_1", 32, 24},
	Q8_0:    {"Q8_0", 32, 34},
	Q8_1:    {"Q8_1", 32, 36},
	Q2_K:    {"Q2_K", 256, 84},
	Q3_K:    {"Q3_K", 256, 110},
	Q4_K:    {"Q4_K", 256, 144},
	Q5_K:    {"Q5_K", 256, 176},
	Q6_K:    {"Q6_K", 256, 210},
	Q8_K:    {"Q8_K", 256, 292},
	IQ2_XXS: {"IQ2_XXS", 256, 66},
	IQ2_XS:  {"IQ2_XS", 256, 74},
	IQ3_XXS: {"IQ3_XXS", 256, 98},
	IQ1_S:   {"IQ1_S", 256, 50},
	IQ4_NL:  {"IQ4_NL", 32, 18},
	IQ3_S:   {"IQ3_S", 256, 110},
	IQ2_S:   {"IQ2_S", 256, 82},
	IQ4_XS:  {"IQ4_XS", 256, 136},
	I8:      {"I8", 1, 1},
	I16:     {"I16", 1, 2},
	I32:     {"I32", 1, 4},
	I64:     {"I64", 1, 8},
	F64:     {"F64", 1, 8},
	IQ1_M:   {"IQ1_M", 256, 56},
	BF16:    {"BF16", 1, 2},
	TQ1_0:   {"TQ1_0", 256, 54},
	TQ2_0:   {"TQ2_0", 256, 66},
	MXFP4:   {"MXFP4", 32, 17},
	NVFP4:   {"NVFP4", 64, 36},
	Q1_0:    {"Q1_0", 128, 18},
	Q2_0:    {"Q2_0", 64, 18},
}

// String returns the type's name, such as "Q4_K".
func (t Type) String() string {
	if info, ok := types[t]; ok {
		return info.name
	}
	return fmt.Sprintf("Type(%d)", uint32(t))
}

// Block returns how many weights one block holds and how many bytes it takes; zeros for an undefined type.
func (t Type) Block() (weights, bytes int) { return types[t].weights, types[t].bytes }

// ParseType returns the type with the given name, in any letter case.
func ParseType(name string) (Type, bool) {
	for t, info := range types {
		if strings.EqualFold(info.name, name) {
			return t, true
		}
	}
	return 0, false
}

// maxSize bounds sizes and offsets, so that adding two of them and padding cannot overflow.
const maxSize = math.MaxInt / 4

// size returns the bytes that the tensor's type and dimensions call for.
func (t Tensor) size() (int, error) {
	weights, bytes := t.Type.Block()
	if weights == 0 {
		return 0, fmt.Errorf("tensor %s has the unknown type %d; the known types are %v",
			printable(t.Name), uint32(t.Type), slices.Sorted(maps.Keys(types)))
	}
	if len(t.Dims) == 0 || len(t.Dims) > maxDims {
		return 0, fmt.Errorf("tensor %s has %d dimensions, but the format allows 1 to %d", printable(t.Name), len(t.Dims), maxDims)
	}
	if t.Dims[0]%weights != 0 {
		return 0, fmt.Errorf("tensor %s has rows of %d weights, which do not divide into %v blocks of %d",
			printable(t.Name), t.Dims[0], t.Type, weights)
	}
	count := 1
	for _, d := range t.Dims {
		if d < 0 || d > 0 && count > maxSize/bytes/d {
			return 0, fmt.Errorf("tensor %s has the impossible dimensions %v", printable(t.Name), t.Dims)
		}
		count *= d
	}
	return count / weights * bytes, nil
}
