package recode

import (
	"sync"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/quantize"
)

// decoderOf returns the function that fills dst from whole blocks, or nil for a type that cannot be read. A quantized one goes
// through the generated kernels that look up a token's row, so whatever runs can be read: each block is taken as a row of its own.
func decoderOf(t gguf.Type) func(dst []float32, src []byte) {
	format, known := quant.Lookup(t.String())
	repack, embed := portable("Repack", format.Name), portable("Embed", format.Name)
	if decode := quantize.FloatDecoders[t.String()]; decode != nil || !known || repack == nil || embed == nil {
		return decode
	}
	return func(dst []float32, src []byte) {
		rows := len(dst) / format.Weights
		panels := make([]byte, (rows+quant.PanelRows-1)/quant.PanelRows*quant.PanelRows*format.PackedBytes())
		ids := make([]int32, rows)
		for row := range ids {
			ids[row] = int32(row)
		}
		run(repack, kernelsgen.Repack[unsafe.Pointer]{File: start(src), W: start(panels), Rows: rows, Blocks: 1}.Call())
		run(embed, kernelsgen.Embed[unsafe.Pointer]{
			W: start(panels), Ids: start(ids), Out: start(dst), Tokens: rows, Rows: rows, Blocks: 1, Stride: format.Weights,
		}.Call())
	}
}

func run(kernel func(*abi.Args), call abi.Call[unsafe.Pointer]) {
	kernel(&abi.Args{Buffers: call.Buffers, Params: call.Params})
}

func start[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

var variants = sync.OnceValue(kernelsgen.Variants)

func portable(kernel, format string) func(*abi.Args) {
	for _, v := range variants() {
		if v.Kernel == kernel && v.Format == format && v.ISA == "portable" {
			return v.Run
		}
	}
	return nil
}
