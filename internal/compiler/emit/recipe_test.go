package emit_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/crown/crown/codegen"
	"github.com/crown/crown/internal/catalogue"
	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

func matMul(isa emit.ISA, f quant.Format, vectors, tokens int) emit.Recipe {
	axes := map[string]codegen.Split{"row": {Tile: vectors, Lanes: isa.Target.Lanes}, "token": {Tile: tokens}}
	name := fmt.Sprintf("large_%s_%s_%dx%d", f.Name, isa.Name, vectors, tokens)
	return emit.Recipe{Name: name, Description: "matmul", Describe: kernels.MatMul(f).Describe, Schedule: codegen.Schedule{Axes: axes}, ISA: isa}
}

func mustEmit(t *testing.T, emitter func(func(string, *ir.Kernel)) (emit.Source, error)) emit.Source {
	t.Helper()
	source, err := emitter(nil)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestBytesAreWhatGosAssemblerMakesOfTheCode(t *testing.T) {
	sources := map[string][]emit.Source{}
	for i, e := range catalogue.Entries(quant.All()) {
		if testenv.Full() || i%23 == 0 {
			sources[e.ISA.Arch] = append(sources[e.ISA.Arch], mustEmit(t, e.Emit))
		}
	}
	for _, isa := range emit.ISAs()[1:] {
		for name, tokens := range map[string]int{"Q4_K": isa.Registers/4 + 1, "F16": isa.Registers/2 + 1} {
			f, _ := quant.Lookup(name)
			source := mustEmit(t, matMul(isa, f, 2, tokens).Emit)
			if source.Spills() == 0 {
				t.Errorf("%d tokens of %s fit the registers of %s", tokens, name, isa.Name)
			}
			sources[isa.Arch] = append(sources[isa.Arch], source)
		}
	}
	for _, source := range sources[""] {
		if source.Bytes != nil {
			t.Fatalf("Go has bytes: %.80s", source.Code)
		}
	}
	for _, arch := range []string{"amd64", "arm64"} {
		var text strings.Builder
		for _, source := range sources[arch] {
			text.WriteString(source.Code + "\n")
		}
		assembled := testenv.GoAssemble(t, arch, text.String())
		for i, source := range sources[arch] {
			// On arm64 the assembler pads a function with zeros.
			if want := bytes.TrimRight(assembled[i], "\x00"); len(want) == 0 || !bytes.Equal(source.Bytes, want) {
				t.Fatalf("%.80s\nis   %x\nwant %x", source.Code, source.Bytes, want)
			}
		}
		t.Logf("%d functions on %s", len(assembled), arch)
	}
}

// crowded holds 40 vectors through a loop, which either adds to them all or leaves them alone.
func crowded(isa emit.ISA, touches bool) emit.Recipe {
	describe := func(b *ir.Builder) {
		x, out, n, scale := b.Input("x"), b.Output("out"), b.Size("n"), b.Scalar("scale")
		b.For("i", n, func(i ir.Value) {
			var held []ir.Value
			for j := range 40 {
				held = append(held, out.Load(ir.F32, i.Add(1024*j).Mul(4)))
			}
			b.For("k", n, func(k ir.Value) {
				v := x.Load(ir.F32, k.Mul(4)).Mul(scale)
				for _, h := range held {
					if touches {
						v = v.Add(h)
					}
				}
				out.Store(ir.F32, k.Mul(n).Add(i).Mul(4), v)
			})
			for j, h := range held {
				out.Store(ir.F32, i.Add(1024*j).Mul(4), h.Mul(h))
			}
		})
	}
	s := codegen.Schedule{Axes: map[string]codegen.Split{"i": {Lanes: isa.Target.Lanes}}}
	return emit.Recipe{Name: "crowded", Description: "crowded", Describe: describe, Schedule: s, ISA: isa}
}

func TestInnerSpillsCountsOnlyInnermostLoops(t *testing.T) {
	for _, isa := range emit.ISAs()[1:] {
		if s := mustEmit(t, crowded(isa, false).Emit); s.Spills() == 0 || s.InnerSpills != 0 {
			t.Errorf("%s, around the loop: %d spills, %d inner", isa.Name, s.Spills(), s.InnerSpills)
		}
		if s := mustEmit(t, crowded(isa, true).Emit); s.InnerSpills < 40-isa.Registers || s.InnerSpills > s.Spills() {
			t.Errorf("%s, in the loop: %d spills, %d inner", isa.Name, s.Spills(), s.InnerSpills)
		}
	}
}

func TestLegendNamesTheOffsetsThatTheCodeReads(t *testing.T) {
	s := mustEmit(t, crowded(emit.ISAs()[1], true).Emit)
	for offset, meaning := range map[int]string{
		8: "out: pointer to output", 64: "n: int parameter", 72: "scale: float parameter", 224: "spilled values",
	} {
		if !strings.Contains(s.Legend, fmt.Sprintf(" %d  %s", offset, meaning)) || !strings.Contains(s.Code, fmt.Sprintf(" %d(DI)", offset)) {
			t.Errorf("%d should be %s:\n%s", offset, meaning, s.Legend)
		}
	}
}
