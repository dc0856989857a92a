package quantize

import (
	"encoding/binary"
	"math"

	"github.com/crown/crown/internal/compiler/half"
)

func encodeF32(dst []byte, src []float32) {
	for i, x := range src {
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(x))
	}
}

func encodeF16(dst []byte, src []float32) {
	for i, x := range src {
		binary.LittleEndian.PutUint16(dst[2*i:], half.FromFloat32(x))
	}
}

// encodeBF16 rounds to nearest, ties to even.
func encodeBF16(dst []byte, src []float32) {
	for i, x := range src {
		bits := math.Float32bits(x)
		binary.LittleEndian.PutUint16(dst[2*i:], uint16((bits+0x7fff+bits>>16&1)>>16))
	}
}

// FloatDecoders fill dst from the elements of each type of float, which GGUF and safetensors name alike.
var FloatDecoders = map[string]func(dst []float32, src []byte){"F32": decodeF32, "F16": decodeF16, "BF16": decodeBF16}

func decodeF32(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(src[4*i:]))
	}
}

func decodeF16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = half.ToFloat32(binary.LittleEndian.Uint16(src[2*i:]))
	}
}

func decodeBF16(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(src[2*i:])) << 16)
	}
}
