// Extremesgen writes package extremes: the kernels with which package launch scans a call's indexes. Package generate
// cannot, as what it writes imports launch.
package main

import (
	"log"
	"strings"

	"github.com/crown/crown/internal/compiler/emit"
	"github.com/crown/crown/internal/compiler/plan"
	"github.com/crown/crown/ir"
)

// describe writes the least and then the greatest of n integers.
func describe(e ir.Elem) func(*ir.Builder) {
	return func(b *ir.Builder) {
		x, out, n := b.Input("x").Array(e), b.Output("out").Array(ir.I32), b.Size("n")
		out.Set(b.Int(0), b.Reduce(ir.OpMin, "i", n, x.At))
		out.Set(b.Int(1), b.Reduce(ir.OpMax, "i", n, x.At))
	}
}

func main() {
	var members []emit.Member
	for _, e := range []ir.Elem{ir.I32, ir.U16} {
		k := must(ir.Build(strings.ToUpper(e.String()), describe(e)))
		for _, isa := range emit.ISAs() {
			if isa.OnlyDot {
				continue
			}
			isa.Target.Exact = true
			schedule := must(must(plan.For(k, isa, nil)).Choose())
			r := emit.Recipe{Name: e.String() + "_" + isa.Name, Description: k.Name, Schedule: schedule, ISA: isa}
			src := must(r.EmitFrom(k, nil))
			members = append(members, emit.Member{ISA: isa, Stem: "extremes", Code: src.Code, Row: r.Variant(k, src)})
		}
	}
	if err := emit.Write("internal/extremes", must(emit.Package("extremes", members))); err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
