package recode

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/ir/quant"
	kernelsgen "github.com/crown/crown/kernels_gen"
	"github.com/crown/crown/runtime/gguf"
	"github.com/crown/crown/runtime/internal/weights/quantize"
)

// A decoder fills dst from whole blocks.
type decoder func(dst []float32, src []byte, s *scratch)

// scratch is one thread's memory for running kernels.
type scratch struct {
	args   *abi.Args
	panels []byte
	ids    []int32
}

// decoderOf returns nil for a type that cannot be read. A quantized one goes through the generated kernels that look
// up a token's row, so whatever runs can be read: each block is taken as a row of its own.
func decoderOf(t gguf.Type) decoder {
	if decode := quantize.FloatDecoder(t); decode != nil {
		return func(dst []float32, src []byte, _ *scratch) { decode(dst, src) }
	}
	format, known := quant.Lookup(t.String())
	repack, embed := portable("Repack", format.Name), portable("Embed", format.Name)
	if !known || repack == nil || embed == nil {
		return nil
	}
	panelBytes := quant.PanelRows * format.PackedBytes()
	return func(dst []float32, src []byte, s *scratch) {
		if s.args == nil {
			s.args = new(abi.Args)
		}
		rows := len(dst) / format.Weights
		size := (rows + quant.PanelRows - 1) / quant.PanelRows * panelBytes
		s.panels = slices.Grow(s.panels[:0], size)[:size]
		for len(s.ids) < rows {
			s.ids = append(s.ids, int32(len(s.ids)))
		}
		s.run(repack, kernelsgen.Repack[unsafe.Pointer]{File: start(src), W: start(s.panels), Rows: rows, Blocks: 1}.Call())
		s.run(embed, kernelsgen.Embed[unsafe.Pointer]{
			W: start(s.panels), Ids: start(s.ids), Out: start(dst), Tokens: rows, Rows: rows, Blocks: 1, Stride: format.Weights,
		}.Call())
	}
}

func (s *scratch) run(kernel func(*abi.Args), call abi.Call[unsafe.Pointer]) {
	s.args.Buffers, s.args.Params = call.Buffers, call.Params
	kernel(s.args)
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
