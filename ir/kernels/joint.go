package kernels

import (
	"fmt"
	"strings"

	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

const (
	// MaxJoint is the most matrices in a [JointMatMul], whose buffers are then the seven that every GPU can bind.
	MaxJoint = 3
	// PanelAlign is the bytes that the start of each panel of a [JointMatMul] is counted in.
	PanelAlign = 16
)

// JointMatMul is [MatMul] for several matrices in one call. Its buffer x has the panels of them all, and its parameter tokens
// is for all. After those, each matrix in turn has its w and out, and its chunks of rows, blocks, stride and panel's start.
func JointMatMul(formats ...quant.Format) *Kernel {
	var names []string
	for _, f := range formats {
		names = append(names, f.Name)
	}
	return declare(Kernel{
		Name: "MatMul", Format: strings.Join(names, "+"), Signature: "JointMatMul", Joint: formats,
		Describe: func(b *ir.Builder) { jointMatMul(b, formats) },
	})
}

// ParseJoint returns the formats that a [JointMatMul]'s own spells, in any case and with + or _ between them.
func ParseJoint(text string, known []quant.Format) (formats []quant.Format, ok bool) {
	rest := strings.ToLower(strings.ReplaceAll(text, "+", "_")) + "_"
	for range MaxJoint {
		for _, f := range known {
			if after, found := strings.CutPrefix(rest, strings.ToLower(f.Name)+"_"); found {
				formats, rest = append(formats, f), after
				break
			}
		}
	}
	return formats, rest == "" && len(formats) > 1
}

// Formats returns those of the kernel's matrices.
func (k *Kernel) Formats() []quant.Format {
	if k.Weights.Name != "" {
		return []quant.Format{k.Weights}
	}
	return k.Joint
}

// jointMatMul numbers the matrices' chunks of rows in one run. Each matrix has a loop that is empty unless the chunk is its own.
func jointMatMul(b *ir.Builder, formats []quant.Format) {
	x, tokens := b.Input("x"), b.Size("tokens")
	var products []func(chunk, row, token ir.Value)
	chunks, size := b.Int(0), b.Int(0)
	for i, f := range formats {
		own := func(name string) string { return fmt.Sprint(name, i) }
		first, count, blocks := chunks, b.Size(own("chunks")), b.Size(own("blocks"))
		matrix := repacked(b.Input(own("w")), f, count.Mul(Chunk), blocks)
		out := b.Output(own("out")).Tensor(ir.F32, apart(b, tokens, own("stride")), count.Mul(Chunk))
		form, start, end := f.Activation(), b.Size(own("start")).Mul(PanelAlign), first.Add(count)
		chunks, size = end, size.Max(start.Add(blocks.Mul(tokens).Mul(form.Bytes())))
		products = append(products, func(chunk, row, token ir.Value) {
			b.For("matrix", chunk.IfLess(first, b.Int(0), chunk.IfLess(end, b.Int(1), b.Int(0))), func(zero ir.Value) {
				row := chunk.Sub(first).Add(zero).Max(0).Mul(Chunk).Add(row) // the index keeps all that follows inside the loop
				record := func(k ir.Value) quant.Record { return form.Record(x, tokens, token, k).After(start) }
				out.Set(dotRecords(b, f, matrix, blocks, row, record), token, row)
			})
		})
	}
	x.Tensor(ir.U8, size)
	b.For("row", Chunk, func(row ir.Value) {
		b.For("chunk", chunks, func(chunk ir.Value) {
			b.For("token", tokens, func(token ir.Value) {
				for _, product := range products {
					product(chunk, row, token)
				}
			})
		})
	})
}
