package graph

import (
	"fmt"
	"strings"
	"testing"

	"github.com/crown/crown/ir/kernels"
	"github.com/crown/crown/ir/quant"
)

// spell lists a plan's ops. A projection has its bands in brackets, and an arrow marks an op that feeds the next.
func spell(p *Plan) string {
	var words []string
	for _, op := range p.Ops {
		word := op.Name()
		for _, b := range op.Bands {
			var names []string
			for _, fused := range b.Epilogue {
				names = append(names, fused.Name())
			}
			word += fmt.Sprint(names)
		}
		if op.Feeds != nil {
			word += ">"
		}
		if !op.Fused {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}

func TestFusion(t *testing.T) {
	const width = 64
	format, _ := quant.Lookup("Q8_0")
	plain := Linear{Matrix: &Matrix{Format: format, Rows: width, Columns: width}}
	biased, norm := Linear{plain.Matrix, make([]float32, width)}, Norm{Kernel: kernels.RMSNorm, Gain: make([]float32, width)}
	for want, forward := range map[string]func(g *Graph, x Tensor) Tensor{
		"Project[Add Add SiLUMul]> Project[Add]": func(g *Graph, x Tensor) Tensor {
			return g.Add(x, g.FeedForward(x, Gated{Activation: kernels.SiLU, Gate: biased, Up: biased, Down: plain}))
		},
		"Project[AddGELU]> Project[]": func(g *Graph, x Tensor) Tensor {
			return g.Project(g.Activate(kernels.GELU, g.Project(x, biased)), plain)
		},
		"SiLU Mul": func(g *Graph, x Tensor) Tensor { return g.Gate(kernels.SiLU, x, x) },
		"Project[Add][][Add] RMSNorm Project[SoftCap]": func(g *Graph, x Tensor) Tensor {
			return g.SoftCap(g.Project(g.Norm(g.ProjectAll(x, biased, plain, biased)[0], norm), plain), 3)
		},
		"Project[] RMSNorm Add": func(g *Graph, x Tensor) Tensor { return g.Add(x, g.Norm(g.Project(x, plain), norm)) },
		"Project[] GateRows":    func(g *Graph, x Tensor) Tensor { return g.GateRows(x, g.Project(x, plain)) },
		"Project[] Scale Add": func(g *Graph, x Tensor) Tensor { // the sum must wait for an op that is in no band
			y := g.Project(x, plain)
			return g.Add(y, g.Scale(x, 2))
		},
		"Project[] Project[Add]": func(g *Graph, x Tensor) Tensor { return g.Add(g.Project(x, plain), g.Project(x, plain)) },
		"Store Attend> Project[]": func(g *Graph, x Tensor) Tensor {
			cache := &Cache{Heads: 1, Dim: width, Keys: kernels.Codecs()[0], Values: kernels.Codecs()[0]}
			return g.Project(g.Attend(Attention{Cache: cache}, x, x, x), plain)
		},
	} {
		g := new(Graph)
		g.Logits = forward(g, g.Embed(plain.Matrix))
		if got := spell(g.Lower(Placement{Tokens: 1, Context: 1})); got != "Embed "+want {
			t.Errorf("got %s, want Embed %s", got, want)
		}
	}
}
