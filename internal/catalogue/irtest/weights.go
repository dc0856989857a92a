package irtest

import (
	"fmt"
	"slices"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// FormatOf returns the format that a kernel is made for.
func FormatOf(k *kernels.Kernel) Format {
	all := Formats()
	return all[slices.IndexFunc(all, func(f Format) bool { return f.Name == k.Weights.Name })]
}

// weights is [draw.special] for the kernels of a weight format. It keeps what the buffers were made from, as "file" and
// "activations".
func (d *draw) weights() {
	if d.kernel.Joint != nil {
		d.joint()
	}
	if d.kernel.Weights.Name == "" || d.kernel.Signature == "Peak" {
		return
	}
	f := FormatOf(d.kernel)
	blocks := d.size("blocks", max(2, 96/f.Weights))
	switch d.kernel.Signature {
	case "Quantize":
		d.set("panel_tokens", d.size("tokens", 3))
		x := d.Activations(d.args.Int("tokens")*blocks, f.Weights)
		d.fill("x", func(i int) float64 { return x[i] })
	case "Repack":
		d.args["file"] = f.Draw(d.Source, d.size("rows", 19)*blocks)
		d.args["w"] = f.room(d.args.Int("rows"), blocks)
	case "Unpack":
		d.matrices(f, "packed", 1)
		d.args["w"] = Format{Format: f.Unpacked()}.room(d.args.Int("rows"), blocks)
	case "Embed":
		d.matrices(f, "w", 1)
	case "MatMul":
		d.matrices(f, "w", 1)
		d.panel(f, d.size("tokens", 4))
		if d.kernel.Name == "MatMulUnpacked" {
			d.args["w"] = f.Unpack(d.t, d.args.Bytes("w"), blocks)
		}
	case "MatMulGrouped":
		d.groups()
		fallthrough
	case "MatMulExperts":
		d.set("experts", 2)
		d.set("share", Pick(d.Source, 1, d.size("used", 2)))
		d.matrices(f, "w", d.args.Int("experts"))
		d.panel(f, d.size("tokens", 3)*d.args.Int("used")/d.args.Int("share"))
	}
}

// joint draws a plain product for each matrix, and puts their panels in one buffer with gaps.
func (d *draw) joint() {
	var panels []byte
	tokens := Pick(d.Source, 1, 2) // whatever the steps, as there are many rows
	d.args["tokens"] = tokens
	for i, f := range d.kernel.Joint {
		own := func(name string) string { return fmt.Sprint(name, i) }
		plain := newDraw(d.t, kernels.MatMul(f), d.Source, Args{"tokens": tokens, "rows": kernels.Chunk * (1 + i%2)})
		plain.weights()
		panels = append(panels, Poison(RoundUp(len(panels)+1, kernels.PanelAlign)-len(panels))...)
		d.args[own("w")], d.args[own("blocks")] = plain.args["w"], plain.args["blocks"]
		d.args[own("chunks")], d.args[own("start")] = plain.args.Int("rows")/kernels.Chunk, len(panels)/kernels.PanelAlign
		panels = append(panels, plain.args.Bytes("x")...)
	}
	d.args["x"] = panels
}

// groups sorts pairs of which most have one expert, enough to pass a step of tokens. Another expert often has none.
func (d *draw) groups() {
	d.set("experts", 3)
	d.set("pitch", d.size("used", 2))
	d.set("tokens", (d.Steps["token"]*5/4)/d.args.Int("used")+d.size("slices", 2)+d.IntN(2))
	d.set("grain", Pick(d.Source, 1, 3, 64))
	choices := make([]int, d.args.Int("tokens")*d.args.Int("used"))
	for i := range choices {
		if choices[i] = 2; i%5 == 1 {
			choices[i] = d.IntN(3) / 2
		}
	}
	d.args["choices"] = Ints(choices...)
	d.run(kernels.Group)
}

// matrices draws some matrices of one shape, which lie one after another.
func (d *draw) matrices(f Format, name string, count int) {
	var file, packed []byte
	for range count {
		one := f.Draw(d.Source, d.size("rows", 35/count)*d.args.Int("blocks"))
		file, packed = append(file, one...), append(packed, f.Repacked(d.t, one, d.args.Int("blocks"))...)
	}
	d.args["file"], d.args[name] = file, packed
}

func (d *draw) panel(f Format, tokens int) {
	x := d.Activations(tokens*d.args.Int("blocks"), f.Weights)
	d.args["activations"], d.args["x"] = Floats(x...), f.Panel(d.t, x, d.args.Int("blocks"))
}

// room is whole panels of zeros.
func (f Format) room(rows, blocks int) []byte {
	return make([]byte, RoundUp(rows, quant.PanelRows)*blocks*f.PackedBytes())
}

// Repacked returns a matrix of whole panels, from rows in the file's layout.
func (f Format) Repacked(t T, file []byte, blocks int) []byte {
	t.Helper()
	rows := len(file) / f.Bytes / blocks
	return Run(t, IR(t, kernels.Repack(f.Format)), Args{"file": file, "w": f.room(rows, blocks), "rows": rows, "blocks": blocks}).Bytes("w")
}

// Unpack returns a repacked matrix as a CPU stages it.
func (f Format) Unpack(t T, packed []byte, blocks int) []byte {
	t.Helper()
	rows := len(packed) / f.PackedBytes() / blocks
	args := Args{"packed": packed, "w": Format{Format: f.Unpacked()}.room(rows, blocks), "rows": rows, "blocks": blocks}
	return Run(t, IR(t, kernels.Unpack(f.Format)), args).Bytes("w")
}

// Panel returns the activations x, which have one row for each token, in the form that f multiplies.
func (f Format) Panel(t T, x []float64, blocks int) []byte {
	t.Helper()
	tokens := len(x) / f.Weights / blocks
	return Run(t, IR(t, kernels.Quantize(f.Format)), Args{
		"x": Floats(x...), "panel": Poison(tokens * blocks * f.Activation().Bytes()),
		"tokens": tokens, "blocks": blocks, "stride": blocks * f.Weights, "panel_tokens": tokens,
	}).Bytes("panel")
}

// MatMul returns the arguments of a product.
func (f Format) MatMul(t T, file []byte, x []float64, blocks, stride int) Args {
	t.Helper()
	rows, tokens := len(file)/f.Bytes/blocks, len(x)/f.Weights/blocks
	return Args{
		"w": f.Repacked(t, file, blocks), "x": f.Panel(t, x, blocks), "out": PoisonRows(tokens, rows, stride),
		"rows": rows, "tokens": tokens, "blocks": blocks, "stride": stride,
	}
}
