package verify

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

	"github.com/crown/crown/codegen/abi"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// Large draws a trial with rows about as wide as a model's, which is long enough to time. It has no After, because
// the interpreter is too slow for that: see [Trial.Agree].
func Large(v abi.Variant) (Trial, error) {
	least := map[string]int{
		"row": 8, "token": 8, "head": 4, "query": 8, "block": 8, "column": 2048, "page": kernels.Segment / kernels.Page,
	}
	if v.Kernel == "Argmax" { // elsewhere that axis also counts pages
		least["chunk"] = 256
	}
	source := irtest.NewSource(0)
	source.Steps = map[string]int{}
	maps.Copy(source.Steps, v.Steps)
	for axis, n := range least {
		source.Steps[axis] = irtest.RoundUp(n, max(v.Steps[axis], 1))
	}
	return bind(v, func(t irtest.T, k *kernels.Kernel) irtest.Args { return irtest.Draw(t, k, source) })
}

// IsProduct reports whether [Product] takes the variant, which is then a matmul of one matrix.
func IsProduct(v abi.Variant) bool {
	return strings.TrimSuffix(v.Kernel, "Unpacked") == "MatMul" && !strings.Contains(v.Format, "+")
}

// Product is [Large] for a matmul of a given shape. Rows are whole panels, and columns whole blocks.
func Product(v abi.Variant, rows, columns, tokens int) (Trial, error) {
	if !IsProduct(v) {
		return Trial{}, fmt.Errorf("variant %s is not a matmul", v.Name)
	}
	return bind(v, func(t irtest.T, k *kernels.Kernel) irtest.Args {
		f := irtest.FormatOf(k)
		// Only a few panels are drawn, and then repeated. No tile's rows are a multiple of theirs, so a kernel that
		// reads another tile's weights still shows.
		const drawn = 3 * quant.PanelRows
		source, blocks := irtest.NewSource(0), columns/f.Weights
		a := f.MatMul(t, f.Draw(source, drawn*blocks), source.Activations(tokens*blocks, f.Weights), blocks, rows)
		w := a.Bytes("w")
		if v.Kernel != "MatMul" {
			w = f.Unpack(t, w, blocks)
		}
		a["w"], a["rows"], a["out"] = bytes.Repeat(w, rows/drawn+1)[:len(w)/drawn*rows], rows, irtest.PoisonRows(tokens, rows, rows)
		return a
	})
}

// Agree reports the first byte in which an edit's result differs from that of the kernel that it was made from.
func (t Trial) Agree(original, edit func(*abi.Args)) error {
	want, err := t.Result(original)
	if err != nil {
		return fmt.Errorf("the generated kernel: %w", err)
	}
	got, err := t.Result(edit)
	if err != nil {
		return err
	}
	return t.compare(got, want, "the generated kernel's")
}
