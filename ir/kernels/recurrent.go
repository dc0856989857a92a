package kernels

import "github.com/crown/crown/ir"

// A recurrent kernel takes runs of consecutive tokens, each as [SpanWords] int32s: its first token, its number of tokens,
// and the index of its sequence's state. It advances token by token, so the bits do not depend on where a
// text is cut into runs.

// Taps is how many tokens [Convolve] sees at once.
const Taps = 4

func eachRun(b *ir.Builder, runs ir.Tensor, count ir.Value, body func(first, tokens, own ir.Value)) {
	b.For("run", count, func(run ir.Value) { body(runs.At(run, 0), runs.At(run, 1), runs.At(run, 2)) })
}

// Convolve is out = SiLU of each channel's weighted sum over the last [Taps] tokens. The oldest tap comes first, and a
// state holds the inputs before the run in the same way.
var Convolve = register("Convolve", "", func(b *ir.Builder) {
	count, tokens, states, channels := b.Size("run_count"), b.Size("tokens"), b.Size("states"), b.Size("chunks").Mul(Chunk)
	byToken, width := apart(b, tokens, "stride"), b.Size("width")
	runs, x := b.Input("runs").Tensor(ir.I32, count, SpanWords), b.Input("x").Tensor(ir.F32, byToken, channels)
	taps := b.Input("taps").Tensor(ir.F32, ir.Strided(Taps, width), channels)
	state, out := b.Output("state").Tensor(ir.F32, states, ir.Strided(Taps-1, width), channels), b.Output("out").Tensor(ir.F32, byToken, channels)
	eachRun(b, runs, count, func(first, tokens, own ir.Value) {
		b.For("channel", channels, func(c ir.Value) {
			past := make([]ir.Value, Taps-1)
			for i := range past {
				past[i] = state.At(own, i, c)
			}
			past = b.Fold("time", tokens, past, func(token ir.Value, past []ir.Value) []ir.Value {
				seen, sum := append(past[:Taps-1:Taps-1], x.At(first.Add(token), c)), b.Float(0)
				for i, v := range seen {
					sum = v.FMA(taps.At(i, c), sum)
				}
				out.Set(gate(sum, sum), first.Add(token), c)
				return seen[1:]
			})
			for i, v := range past {
				state.Set(v, own, i, c)
			}
		})
	})
})

// Delta is the gated delta rule. For each token, a head's square state S becomes
//
//	S' = decay S + k ⊗ logistic(beta) (v - decay Sᵀk)        out = S'ᵀq
//
// q and k are read from head 0 on, and the others from first_head on. A column of S needs no other, so lanes run over
// value channels, and the state keeps each chunk of those together.
var Delta = register("Delta", "", func(b *ir.Builder) {
	count, tokens, states := b.Size("run_count"), b.Size("tokens"), b.Size("states")
	heads, firstHead, chunks := b.Size("heads"), b.Size("first_head"), b.Size("chunks")
	dim, valueHeads := chunks.Mul(Chunk), firstHead.Add(heads)
	keys, values := []any{apart(b, tokens, "key_stride"), heads, dim}, []any{apart(b, tokens, "stride"), valueHeads, dim}
	gates := []any{apart(b, tokens, "gate_stride"), valueHeads}
	runs := b.Input("runs").Tensor(ir.I32, count, SpanWords)
	q, k, v := b.Input("q").Tensor(ir.F32, keys...), b.Input("k").Tensor(ir.F32, keys...), b.Input("v").Tensor(ir.F32, values...)
	decays, betas := b.Input("decay").Tensor(ir.F32, gates...), b.Input("beta").Tensor(ir.F32, gates...)
	state := b.Output("state").Tensor(ir.F32, apart(b, states, "state_size"), valueHeads, chunks, dim, Chunk)
	out := b.Output("out").Tensor(ir.F32, values...)
	eachRun(b, runs, count, func(first, tokens, own ir.Value) {
		b.For("head", heads, func(keyHead ir.Value) {
			head := firstHead.Add(keyHead)
			b.For("column", dim, func(c ir.Value) {
				cell := func(i ir.Value) []any { return []any{own, head, c.Div(Chunk), i, c.Rem(Chunk)} }
				b.Fold("time", tokens, nil, func(token ir.Value, _ []ir.Value) []ir.Value {
					token = first.Add(token)
					decay := decays.At(token, head)
					known := b.OrderedDot("depth", dim, func(i ir.Value) (_, _ ir.Value) { return state.At(cell(i)...), k.At(token, keyHead, i) })
					news := gateBy(b, v.At(token, head, c).Sub(known.Mul(decay)), betas.At(token, head))
					out.Set(b.OrderedDot("depth", dim, func(i ir.Value) (_, _ ir.Value) {
						s := k.At(token, keyHead, i).FMA(news, state.At(cell(i)...).Mul(decay))
						state.Set(s, cell(i)...)
						return s, q.At(token, keyHead, i)
					}), token, head, c)
					return nil
				})
			})
		})
	})
})
