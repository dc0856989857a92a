package kernels

import "github.com/crown/crown/ir"

// A recurrent kernel takes runs of consecutive tokens, each as [SpanWords] int32s: its first token, its number of tokens,
// and the seat in which its sequence keeps its state. It advances token by token, so the bits do not depend on where a
// text is cut into runs.

// Taps is how many tokens [Convolve] sees at once.
const Taps = 4

func eachRun(b *ir.Builder, runs ir.Array, count ir.Value, body func(first, tokens, seat ir.Value)) {
	b.For("run", count, func(run ir.Value) {
		field := func(i int) ir.Value { return runs.At(run.Mul(SpanWords).Add(i)) }
		body(field(0), field(1), field(2))
	})
}

// Convolve is out = SiLU of each channel's weighted sum over the last [Taps] tokens. taps is [tap, width], the oldest
// first, and a seat of state holds the inputs before the run in the same way.
func Convolve(b *ir.Builder) {
	runs, x, taps := b.Input("runs").Array(ir.I32), b.Input("x").Array(ir.F32), b.Input("taps").Array(ir.F32)
	state, out := b.Output("state").Array(ir.F32), b.Output("out").Array(ir.F32)
	count, channels, stride, width := b.Size("run_count"), b.Size("chunks").Mul(Chunk), b.Size("stride"), b.Size("width")
	eachRun(b, runs, count, func(first, tokens, seat ir.Value) {
		b.For("channel", channels, func(c ir.Value) {
			kept := func(i int) ir.Value { return seat.Mul(Taps - 1).Add(i).Mul(width).Add(c) }
			past := make([]ir.Value, Taps-1)
			for i := range past {
				past[i] = state.At(kept(i))
			}
			past = b.Fold("time", tokens, past, func(token ir.Value, past []ir.Value) []ir.Value {
				at := first.Add(token).Mul(stride).Add(c)
				seen, sum := append(past[:Taps-1:Taps-1], x.At(at)), b.Float(0)
				for i, v := range seen {
					sum = v.FMA(taps.At(width.Mul(i).Add(c)), sum)
				}
				out.Set(at, gate(sum, sum))
				return seen[1:]
			})
			for i, v := range past {
				state.Set(kept(i), v)
			}
		})
	})
}

// Delta is the gated delta rule. For each token, a head's square state S becomes
//
//	S' = decay S + k ⊗ logistic(beta) (v - decay Sᵀk)        out = S'ᵀq
//
// q and k are [token, head, channel], and are read from head 0 on. The others are read from first_head on: v and out
// likewise, decay and beta as [token, head], and a seat of state as [head, value channel / Chunk, key channel, Chunk].
// A column of S needs no other, so lanes run over value channels.
func Delta(b *ir.Builder) {
	runs, q, k, v := b.Input("runs").Array(ir.I32), b.Input("q").Array(ir.F32), b.Input("k").Array(ir.F32), b.Input("v").Array(ir.F32)
	decays, betas := b.Input("decay").Array(ir.F32), b.Input("beta").Array(ir.F32)
	state, out := b.Output("state").Array(ir.F32), b.Output("out").Array(ir.F32)
	count, heads, firstHead, dim := b.Size("run_count"), b.Size("heads"), b.Size("first_head"), b.Size("chunks").Mul(Chunk)
	keyStride, stride, gateStride, seatSize := b.Size("key_stride"), b.Size("stride"), b.Size("gate_stride"), b.Size("seat_size")
	eachRun(b, runs, count, func(first, tokens, seat ir.Value) {
		b.For("head", heads, func(keyHead ir.Value) {
			head := firstHead.Add(keyHead)
			b.For("column", dim, func(c ir.Value) {
				cell := func(i ir.Value) ir.Value {
					return seat.Mul(seatSize).Add(head.Mul(dim).Mul(dim)).Add(c.Div(Chunk).Mul(dim).Add(i).Mul(Chunk)).Add(c.Rem(Chunk))
				}
				b.Fold("time", tokens, nil, func(token ir.Value, _ []ir.Value) []ir.Value {
					token = first.Add(token)
					key, gates := token.Mul(keyStride).Add(keyHead.Mul(dim)), token.Mul(gateStride).Add(head)
					at, decay := token.Mul(stride).Add(head.Mul(dim)).Add(c), decays.At(gates)
					known := b.OrderedDot("depth", dim, func(i ir.Value) (_, _ ir.Value) { return state.At(cell(i)), k.At(key.Add(i)) })
					news := gating(b)(v.At(at).Sub(known.Mul(decay)), betas.At(gates))
					out.Set(at, b.OrderedDot("depth", dim, func(i ir.Value) (_, _ ir.Value) {
						s := k.At(key.Add(i)).FMA(news, state.At(cell(i)).Mul(decay))
						state.Set(cell(i), s)
						return s, q.At(key.Add(i))
					}))
					return nil
				})
			})
		})
	})
}
