package quant_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// dequantize repacks whole rows of a file, and reads every weight back.
func dequantize(f quant.Format, file []byte, blocks int) ([]float32, error) {
	rows := len(file) / f.Bytes / blocks
	k, err := ir.Build("dequantize", func(b *ir.Builder) {
		source, matrix, out := b.Input("file"), b.Output("matrix"), b.Output("out").Array(ir.F32)
		f := f.ForPacking(b)
		each := func(visit func(w quant.Block, n ir.Value)) {
			b.For("n", rows*blocks, func(n ir.Value) { visit(f.Block(b, matrix, b.Int(blocks), n.Div(blocks), n.Rem(blocks)), n) })
		}
		each(func(w quant.Block, n ir.Value) { w.Pack(source, n.Mul(f.Bytes)) })
		each(func(w quant.Block, n ir.Value) {
			b.For("i", f.Weights, func(i ir.Value) {
				out.Set(n.Mul(f.Weights).Add(i), w.Weight(i.Div(f.GroupSize()), i.Rem(f.GroupSize())))
			})
		})
	})
	if err != nil {
		return nil, err
	}
	panels := (rows + quant.PanelRows - 1) / quant.PanelRows
	matrix, out := make([]byte, panels*quant.PanelRows*blocks*f.PackedBytes()), make([]byte, 4*rows*blocks*f.Weights)
	err = k.Run([][]byte{file, matrix, out}, nil)
	return floats(out), err
}

func floats(data []byte) []float32 {
	values := make([]float32, len(data)/4)
	_, _ = binary.Decode(data, binary.LittleEndian, values)
	return values
}

// Random bytes reach every code, and scales that are subnormal, negative or not finite. A codebook gets enough of
// them to name each point some 35 times or more.
func TestFormatsEqualTheGGUFPackage(t *testing.T) {
	const rows = 2*quant.PanelRows + 3
	blocks := func(f quant.Format) int {
		if f.Codebook != nil {
			return len(f.Codebook.Grid.Points) / 64
		}
		return 768 / f.Weights
	}
	dir, files := t.TempDir(), map[string][]byte{}
	cmd := exec.CommandContext(t.Context(), testenv.Python(t, "gguf"), "testdata/dequantize.py")
	for _, f := range quant.All() {
		files[f.Name] = make([]byte, rows*blocks(f)*f.Bytes)
		_, _ = rand.NewChaCha8([32]byte{}).Read(files[f.Name])
		cmd.Args = append(cmd.Args, filepath.Join(dir, f.Name))
		if err := os.WriteFile(filepath.Join(dir, f.Name), files[f.Name], 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, f := range quant.All() {
		t.Run(f.Name, func(t *testing.T) {
			got, err := dequantize(f, files[f.Name], blocks(f))
			if err != nil {
				t.Fatal(err)
			}
			reference, err := os.ReadFile(filepath.Join(dir, f.Name+".f32"))
			if err != nil || len(reference) != 4*len(got) {
				t.Fatalf("%d bytes for %d weights: %v", len(reference), len(got), err)
			}
			for i, want := range floats(reference) {
				bothNaN := math.IsNaN(float64(got[i])) && math.IsNaN(float64(want))
				if math.Float32bits(got[i]) != math.Float32bits(want) && !bothNaN {
					t.Fatalf("weight %d of block %d is %v, want %v", i%f.Weights, i/f.Weights, got[i], want)
				}
			}
		})
	}
}

// Decoding streams the repacked bytes, so any growth is lost speed.
func TestRepackingAddsLittle(t *testing.T) {
	percent := map[string]int{
		"Q3_K":  104,                                                              // sixteen scales of 6 bits take a byte each
		"IQ3_S": 126, "IQ3_XXS": 141, "IQ2_S": 140, "IQ2_XS": 155, "IQ2_XXS": 161, // points are spelled out
	}
	for _, f := range quant.All() {
		if 100*f.PackedBytes() > cmp.Or(percent[f.Name], 103)*f.Bytes {
			t.Errorf("%s grows from %d bytes to %d", f.Name, f.Bytes, f.PackedBytes())
		}
	}
}

// Each width is cut into a different set of planes.
func TestCodesOfEveryWidth(t *testing.T) {
	for width := 1; width <= 8; width++ {
		f := quant.Format{
			Name: "wide", Weights: 32, Bytes: 34, Zero: 1, D: quant.HalfAt(32),
			Code: func(i int) quant.Bits { return quant.Bits{{Byte: i, Shift: 8 - width, Width: width}} },
		}
		file := binary.LittleEndian.AppendUint16(make([]byte, 32), 0x4000)
		_, _ = rand.NewChaCha8([32]byte{}).Read(file[:32])
		weights, err := dequantize(f, file, 1)
		if err != nil {
			t.Fatal(err)
		}
		for i, got := range weights {
			if want := 2 * (float32(file[i]>>(8-width)) - 1); got != want {
				t.Fatalf("%d bits: weight %d is %v, want %v", width, i, got, want)
			}
		}
	}
}

func TestValidate(t *testing.T) {
	always := func(pieces ...quant.Piece) func(int) quant.Bits { return func(int) quant.Bits { return pieces } }
	for _, c := range []struct {
		want   string
		damage func(f *quant.Format)
	}{
		{"a block has 0 weights", func(f *quant.Format) { f.Weights = 0 }},
		{"a block has 48 weights", func(f *quant.Format) { f.Weights = 48 }},
		{"a group has 8 weights", func(f *quant.Format) { f.Group = 8 }},
		{"144 bytes are not 256 floats of type f16", func(f *quant.Format) { f.Float = ir.F16 }},
		{"not one of the floats", func(f *quant.Format) { f.Float, f.Bytes = ir.U8, 256 }},
		{"not one of the floats", func(f *quant.Format) { f.Float = 99 }},
		{"Min needs DMin", func(f *quant.Format) { f.DMin = quant.Half{} }},
		{"Code(0) has a piece outside", func(f *quant.Format) { f.Code = always(quant.Piece{Width: 5}, quant.Piece{Width: -1}) }},
		{"Code(0) has a piece outside", func(f *quant.Format) { f.Code = always(quant.Piece{Width: 4, Flip: 16}) }},
		{"Code and D are required", func(f *quant.Format) { f.Code = nil }},
		{"Code and D are required", func(f *quant.Format) { f.D = quant.Half{} }},
		{"outside the block's 144 bytes", func(f *quant.Format) { f.D = quant.HalfAt(143) }},
		{"outside the block's 144 bytes", func(f *quant.Format) { f.DMin = quant.HalfAt(-1) }},
		{"must fit an int8", func(f *quant.Format) { f.ScaleZero = 129 }},
		{"must fit an int8", func(f *quant.Format) { f.Scale, f.ScaleZero = always(quant.Piece{Width: 8}), 127 }},
		{"Code(0) has 0 bits", func(f *quant.Format) { f.Code = always() }},
		{"Min(0) has 9 bits", func(f *quant.Format) { f.Min = always(quant.Piece{Width: 8}, quant.Piece{Width: 1}) }},
		{"Scale(7) has 5 bits", func(f *quant.Format) { f.Scale = func(g int) quant.Bits { return quant.Bits{{Width: 4 + g/7}} } }},
		{"Code(223) has a piece outside", func(f *quant.Format) { f.Bytes-- }},
		{"Min(0) has a piece outside", func(f *quant.Format) { f.Min = always(quant.Piece{Byte: -1, Width: 4}) }},
		{"Code(0) has a piece outside", func(f *quant.Format) { f.Code = always(quant.Piece{Shift: 5, Width: 4}) }},
	} {
		wantInvalid(t, "Q4_K", c.want, c.damage)
	}
}

func TestValidateTablesAndCodebooks(t *testing.T) {
	for _, c := range []struct {
		name, want string
		damage     func(f *quant.Format)
	}{
		{"IQ4_NL", "the table has 8 entries", func(f *quant.Format) { f.Table = f.Table[:8] }},
		{"IQ4_NL", "the table has 0 entries", func(f *quant.Format) { f.Table = f.Table[:0] }},
		{"IQ4_NL", "must fit an unsigned byte", func(f *quant.Format) { f.Zero = 126 }},
		{"IQ4_NL", "must fit an unsigned byte", func(f *quant.Format) { f.Zero = 143 }},
		{"MXFP4", "outside the block's 17 bytes", func(f *quant.Format) { f.D = quant.PowerAt(17) }},
		{"MXFP4", "must be f16", func(f *quant.Format) { f.DMin = quant.HalfAt(2) }},
		{"IQ2_S", "the table has 0 entries, want 8", func(f *quant.Format) { f.Table = nil }},
		{"IQ2_S", "needs Index and Sign", func(f *quant.Format) { f.Codebook.Sign = nil }},
		{"IQ2_S", "8 weights of 5 magnitudes", func(f *quant.Format) { f.Codebook.Grid.Magnitudes = 5 }},
		{"IQ2_S", "1023 points, but an index has 10 bits", func(f *quant.Format) { f.Codebook.Grid.Points = f.Codebook.Grid.Points[2:] }},
		{"IQ2_XXS", "Sign(0) has 0 bits", func(f *quant.Format) { f.Codebook.Sign = func(int) quant.Bits { return nil } }},
	} {
		wantInvalid(t, c.name, c.want, c.damage)
	}
}

func TestACodebookMustBePrepared(t *testing.T) {
	f, _ := quant.Lookup("IQ3_S")
	_, err := ir.Build("pack", func(b *ir.Builder) {
		f.Block(b, b.Output("w"), b.Int(1), b.Int(0), b.Int(0)).Pack(b.Input("file"), b.Int(0))
	})
	if !strings.Contains(fmt.Sprint(err), "needs ForPacking") {
		t.Errorf("got error %v", err)
	}
}

func wantInvalid(t *testing.T, name, want string, damage func(f *quant.Format)) {
	t.Helper()
	f, _ := quant.Lookup(name)
	damage(&f)
	_, built := dequantize(f, make([]byte, f.Bytes), 1)
	for _, err := range []error{f.Validate(), built} {
		if text := fmt.Sprint(err); !strings.Contains(text, "format "+name+": ") || !strings.Contains(text, want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func TestRecordsFillTheirPanelWithoutOverlap(t *testing.T) {
	const tokens, blocks = 3, 2
	forms := map[string]quant.Activation{}
	for _, f := range quant.All() {
		form := f.Activation()
		if other, ok := forms[form.Name()]; ok && other != form {
			t.Errorf("%+v and %+v are both named %s", form, other, form.Name())
		}
		forms[form.Name()] = form

		k, err := ir.Build("fill", func(b *ir.Builder) {
			panel := b.Output("panel")
			for n := range tokens * blocks {
				touchEachCell(b, form, form.Record(panel, b.Int(tokens), b.Int(n%tokens), b.Int(n/tokens)))
			}
		})
		if err != nil {
			t.Fatal(err)
		}
		uses := make([]byte, tokens*blocks*form.Bytes())
		for n := range ir.Walk(k.Body) {
			if n.Op == ir.OpStore {
				at, _ := n.Args[0].Const()
				for i := range n.Elem.Size() {
					uses[at+i]++
				}
			}
		}
		for record := range slices.Chunk(uses, form.Bytes()) {
			cells := strings.TrimRight(string(record), "\x00")
			if padding := len(record) - len(cells); strings.Trim(cells, "\x01") != "" || padding >= 16 || len(record)%min(form.Block/4, 16) != 0 {
				t.Fatalf("%s: a record's bytes are used %v times", form.Name(), record)
			}
		}
	}
}

func touchEachCell(b *ir.Builder, form quant.Activation, r quant.Record) {
	touch := func(present bool, c quant.Cell) {
		if present {
			c.Store(c.Load())
		}
	}
	touch(!form.Float, r.D())
	for g := range form.Block / form.Group {
		touch(form.Zero != 0, r.Offset(b.Int(g)))
		touch(form.Sums, r.Sum(b.Int(g)))
		for i := range form.Group {
			touch(true, r.Value(b.Int(g), b.Int(i)))
		}
	}
}
