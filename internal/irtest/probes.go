package irtest

import (
	"github.com/crown/crown/internal/probe"
	"github.com/crown/crown/ir"
	"github.com/crown/crown/ir/quant"
)

// CPUCases returns [Cases], then the descriptions that only a CPU runs.
func CPUCases() []Case {
	cases := append(append(Cases(), Lookups()), probes()...)
	for _, f := range Formats() {
		cases = append(cases, f.UnpackedCases()...)
	}
	return cases
}

// Lookups has both forms of [ir.OpLookup] along the axis "column". The shipped kernels have only one on each target.
func Lookups() Case {
	const columns = 64
	table := []byte{0x81, 0, 0xff, 0x7f, 0x80, 1, '"', '\\', '%', 0xc3, 0xa9, 0x5a, 13, 10, 0xf0, 0x0f}
	return Case{"Lookups", func(b *ir.Builder) {
		x, out := b.Input("x").Array(ir.I32), b.Output("out").Array(ir.I32)
		b.For("column", columns, func(i ir.Value) {
			entry := func(shift int) ir.Value { return x.At(i).Shr(shift).And(15).Lookup(table) }
			out.Set(i, entry(28))
			out.Set(i.Add(columns), b.Pack([4]ir.Value{entry(3), entry(7), entry(12), entry(20)}))
		})
	}, func(_ T, s *Source) Args {
		return Args{"x": s.codes(4*columns, ir.Range{Max: 255}), "out": Poison(8 * columns)}
	}}
}

func probes() []Case {
	cases := []Case{{"Read", probe.Read, func(_ T, s *Source) Args {
		streams, lines := s.Extent(3, "stream"), s.Extent(5)
		x := Floats(s.Normal(streams*lines*probe.Line, 1)...)
		return Args{"x": x, "out": Poison(4 * streams * probe.Line), "streams": streams, "lines": lines}
	}}}
	for _, f := range quant.All() {
		for _, m := range []probe.Mix{probe.MixOf(f, false), probe.MixOf(f, true)} {
			cases = append(cases, Case{"Peak/" + m.String(), func(b *ir.Builder) { probe.Peak(b, m) }, func(_ T, s *Source) Args {
				rows, tokens := s.Extent(3, "row"), s.Extent(2, "token")
				w, x := Floats(s.Normal(rows, 1)...), Floats(s.Normal(2*tokens*probe.Depth, 1)...)
				if m != (probe.Mix{}) {
					w, x = s.codes(len(w), ir.Range(m)), s.codes(len(x)/4, ir.Range{Min: -quant.MaxCode, Max: quant.MaxCode})
				}
				return Args{"w": w, "x": x, "out": Poison(4 * rows * tokens), "rows": rows, "tokens": tokens, "rounds": 3}
			}})
		}
	}
	return cases
}

func (s *Source) codes(n int, r ir.Range) []byte {
	data := make([]byte, n)
	for i := range data {
		if data[i] = byte(r.Max); !s.Extreme {
			data[i] = byte(r.Min + s.Int64N(r.Max-r.Min+1))
		}
	}
	return data
}
