package vktest

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
)

// oneResult is a shader whose %result takes the place of the first of three floats, %a, %b and %c.
const oneResult = `OpCapability Shader
	OpCapability Float16
	%%glsl = OpExtInstImport "GLSL.std.450"
	OpMemoryModel Logical GLSL450
	OpEntryPoint GLCompute %%main "main"
	OpExecutionMode %%main LocalSize 1 1 1
	OpDecorate %%triple ArrayStride 4
	OpDecorate %%block Block
	OpMemberDecorate %%block 0 Offset 0
	OpDecorate %%buffer DescriptorSet 0
	OpDecorate %%buffer Binding 0
	%%void = OpTypeVoid
	%%bool = OpTypeBool
	%%word = OpTypeInt 32 0
	%%float = OpTypeFloat 32
	%%half = OpTypeFloat 16
	%%pair = OpTypeVector %%float 2
	%%zero = OpConstant %%word 0
	%%three = OpConstant %%word 3
	%%triple = OpTypeArray %%float %%three
	%%block = OpTypeStruct %%triple
	%%toBlock = OpTypePointer StorageBuffer %%block
	%%toTriple = OpTypePointer StorageBuffer %%triple
	%%toFloat = OpTypePointer StorageBuffer %%float
	%%buffer = OpVariable %%toBlock StorageBuffer
	%%signature = OpTypeFunction %%void
	%%main = OpFunction %%void None %%signature
	%%start = OpLabel
	%%all = OpAccessChain %%toTriple %%buffer %%zero
	%%first = OpAccessChain %%toFloat %%buffer %%zero %%zero
	%%values = OpLoad %%triple %%all
	%%a = OpCompositeExtract %%float %%values 0
	%%b = OpCompositeExtract %%float %%values 1
	%%c = OpCompositeExtract %%float %%values 2
	%s
	OpStore %%first %%result
	OpReturn
	OpFunctionEnd`

func TestMain(m *testing.M) { Main(m) }

func TestTheWorstDriverTakesEachLiberty(t *testing.T) {
	const (
		convert = "%h = OpFConvert %half %a\n%result = OpFConvert %float %h"
		pack    = `%p = OpCompositeConstruct %pair %b %a
			%w = OpExtInst %word %glsl PackHalf2x16 %p
			%result = OpBitcast %float %w`
		unpack = `%w = OpBitcast %word %a
			%p = OpExtInst %pair %glsl UnpackHalf2x16 %w
			%result = OpCompositeExtract %float %p 1`
	)
	bits := math.Float32frombits
	cases := []struct {
		code   string
		in     [3]float32
		want   float32
		places int // away from that
	}{
		{"%result = OpFDiv %float %a %b", [3]float32{6, 2}, 3, 2},
		{"%result = OpFDiv %float %a %b", [3]float32{0, 2}, 0, 0},
		{"%result = OpExtInst %float %glsl Sqrt %a", [3]float32{9}, 3, 3},
		{"%result = OpExtInst %float %glsl Fma %a %b %c", [3]float32{1 + 0x1p-12, 1 + 0x1p-12, -1}, 0x1p-11, 0},
		{"%result = OpFMul %float %a %b", [3]float32{0x1p-130, 0x1p100}, 0, 0},
		{"%result = OpFSub %float %a %b", [3]float32{0x3p-127, 0x1p-126}, 0, 0},
		{"%less = OpFOrdLessThan %bool %b %a\n%result = OpSelect %float %less %b %c", [3]float32{0x1p-130, 0, 7}, 7, 0},
		{convert, [3]float32{-1 - 0x7p-13}, -1, 0},
		{convert, [3]float32{1e9}, 65504, 0},
		{convert, [3]float32{0x1p-15}, 0, 0},
		{pack, [3]float32{1 + 0x7p-13, 0x1p-15}, bits(0x3c00_0000), 0},
		{unpack, [3]float32{bits(0x0200_0000)}, 0, 0},
		{unpack, [3]float32{bits(0x0400_0000)}, 0x1p-14, 0},
	}
	var jobs []Job
	for _, c := range cases {
		code := testenv.Command{Input: fmt.Sprintf(oneResult, c.code)}.Output(t, "spirv-as", "--target-env", "spv1.3", "-o", "-", "-")
		in, _ := binary.Append(nil, binary.LittleEndian, c.in)
		jobs = append(jobs, Job{Code: Worst(code), Calls: []Call{{Buffers: [][]byte{in}, Workgroups: [3]int{1, 1, 1}}}})
	}
	for i, job := range Run(t, 8, jobs, Newer) {
		c, got := cases[i], binary.LittleEndian.Uint32(job.Calls[0].Buffers[0])
		if off := int(got) - int(math.Float32bits(c.want)); off != c.places && off != -c.places {
			t.Errorf("%s of %v: got %g, want %d places from %g", c.code, c.in, bits(got), c.places, c.want)
		}
	}
}
