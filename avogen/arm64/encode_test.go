package arm64_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/crown/crown/avogen/arm64"
	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/catalogue/irtest"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// oddities uses the instructions that the catalogue's kernels may not, at offsets near, far, odd and negative.
func oddities(b *ir.Builder) {
	x, out, n := b.Input("x"), b.Output("out"), b.Size("n")
	out.Store(ir.U8, n.Min(9), out.Load(ir.U8, n).Add(out.Load(ir.U16, n)))
	b.For("i", n, func(i ir.Value) {
		for _, offset := range []int{0, 3, 48, -16, 1 << 20} {
			at := func(stride int) ir.Value { return i.Mul(stride).Add(offset) }
			for _, e := range []ir.Elem{ir.F32, ir.F16, ir.I32, ir.U16, ir.I8, ir.U8} {
				v := x.Load(e, at(e.Size()))
				out.Store(e, at(e.Size()), v)
				out.Store(e, at(64), v)
				if e.Type() == ir.Int {
					out.Store(ir.I32, at(4).Add(x.Load(e, n)), v.Shl(v).Shr(v).Min(v.Max(n)).IfLess(i, v, n))
				}
			}
			out.Store(ir.F32, at(4), x.Load(ir.BF16, at(2)).Min(1))
			out.Store(ir.I32, at(4).Add(n.Xor(5).Or(n.Div(2)).And(n.Shl(2)).Mul(n)), i)
		}
		long, double := x.Load(ir.I64, i.Mul(24)), x.Load(ir.F64, i.Mul(8))
		out.Store(ir.I64, i.Mul(24), long.Mul(long).Sub(long.Shl(long)).Min(long.Shr(long)).Xor(long.PopCount()))
		double = double.Add(i.Div(n).Float64()).Sub(x.Load(ir.F64, n)).Mul(double).FMA(double, double).Sqrt().Max(double)
		out.Store(ir.F64, i.Mul(8), double.Float().Float64())
		word := x.Load(ir.I32, i.Mul(4))
		out.Store(ir.I32, i.Mul(4), b.Emit(ir.Node{Op: ir.OpWiden, Imm: 16}, word))
	})
}

// listings returns the assembly of oddities and of the catalogue's kernels.
func listings(t *testing.T) (all []string) {
	isa := arm64.ISA{}
	s := codegen.Schedule{Axes: map[string]codegen.Split{"i": {Lanes: isa.Target().Lanes}}}
	k, err := codegen.Lower(irtest.Build(t, oddities), s, isa.Target(), nil)
	if err != nil {
		t.Fatal(err)
	}
	text, _, err := isa.Assemble("oddities", k)
	if err != nil {
		t.Fatal(err)
	}
	entries := slices.DeleteFunc(catalogue.Entries(quant.All()), func(e catalogue.Entry) bool { return e.ISA.Arch != "arm64" })
	matrix, _ := catalogue.Named("matmul_q4_k_i8mm_16x8")
	sources, err := catalogue.EmitAll(append(entries, matrix))
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range sources {
		all = append(all, source.Code)
	}
	return append(all, text)
}

var (
	// An opcode in the encoder's source is 32 bits, and then on the same line its text.
	opcodeInSource = regexp.MustCompile(`0x[0-9a-f]{8}\b[^"\n]*"([^"]+)"`)
	verb           = regexp.MustCompile(`%(\\\[\d\\\])?d`) // once quoted
)

// opcodes returns a pattern for the text of every instruction that the package can write.
func opcodes(t *testing.T) (patterns []*regexp.Regexp) {
	names, _ := filepath.Glob("*.go")
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		source, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range opcodeInSource.FindAllStringSubmatch(string(source), -1) {
			patterns = append(patterns, regexp.MustCompile("^"+verb.ReplaceAllLiteralString(regexp.QuoteMeta(match[1]), `\d+`)))
		}
	}
	if len(patterns) < 60 {
		t.Fatalf("found only %d opcodes in the source", len(patterns))
	}
	return patterns
}

func TestEveryWordIsWhatItsCommentSays(t *testing.T) {
	testenv.Tool(t, "llvm-mc")
	distinct := map[string]bool{}
	for _, listing := range listings(t) {
		for line := range strings.Lines(listing) {
			if rest, ok := strings.CutPrefix(strings.TrimSpace(line), "WORD $"); ok {
				distinct[rest] = true
			}
		}
	}
	var words, comments []string
	for _, line := range slices.Sorted(maps.Keys(distinct)) {
		word, comment, _ := strings.Cut(line, " // ")
		words, comments = append(words, word), append(comments, comment)
	}
	wrong := map[string]bool{} // one report for each mnemonic
	for i, code := range testenv.Assemble(t, "aarch64", "+dotprod,+i8mm", comments) {
		mnemonic, _, _ := strings.Cut(comments[i], " ")
		if want := fmt.Sprintf("0x%08x", binary.LittleEndian.Uint32(code)); words[i] != want && !wrong[mnemonic] {
			wrong[mnemonic] = true
			t.Errorf("%s is written as %s, want %s", comments[i], words[i], want)
		}
	}
	for _, pattern := range opcodes(t) {
		if !slices.ContainsFunc(comments, pattern.MatchString) {
			t.Errorf("no kernel has %v: add it to oddities", pattern)
		}
	}
}
