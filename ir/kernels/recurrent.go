package kernels

import (
	"strconv"

	"github.com/crown/crown/ir"
)

// A recurrent kernel takes runs of consecutive tokens, each as [SpanWords] int32s: its first token, its number of tokens,
// and the index of its sequence's state. It advances token by token, so the bits do not depend on where a
// text is cut into runs.

// Taps is how many tokens [Convolve] sees at once.
const Taps = 4

func eachRun(b *ir.Builder, runs ir.Tensor, count ir.Value, body func(first, tokens, own ir.Value)) {
	b.For("run", count, func(run ir.Value) { body(runs.At(run, 0), runs.At(run, 1), runs.At(run, 2)) })
}

// convolution is the arguments of [Convolve].
type convolution struct {
	runs, x, taps, state, out ir.Tensor
	count, channels           ir.Value
}

func newConvolution(b *ir.Builder) convolution {
	count, tokens, states, channels := b.Size("run_count"), b.Size("tokens"), b.Size("states"), b.Size("chunks").Mul(Chunk)
	byToken, width := apart(b, tokens, "stride"), b.Size("width")
	runs, x := b.Input("runs").Tensor(ir.I32, count, SpanWords), b.Input("x").Tensor(ir.F32, byToken, channels)
	taps := b.Input("taps").Tensor(ir.F32, ir.Strided(Taps, width), channels)
	state, out := b.Output("state").Tensor(ir.F32, states, ir.Strided(Taps-1, width), channels), b.Output("out").Tensor(ir.F32, byToken, channels)
	return convolution{runs, x, taps, state, out, count, channels}
}

func (c convolution) past(own, channel ir.Value) (inputs []ir.Value) {
	for i := range Taps - 1 {
		inputs = append(inputs, c.state.At(own, i, channel))
	}
	return inputs
}

func (c convolution) filter(b *ir.Builder, seen []ir.Value, channel ir.Value) ir.Value {
	sum := b.Float(0)
	for i, v := range seen {
		sum = v.FMA(c.taps.At(i, channel), sum)
	}
	return gate(sum, sum)
}

// Convolve is out = SiLU of each channel's weighted sum over the last [Taps] tokens. The oldest tap comes first, and a
// state holds the inputs before the run in the same way.
var Convolve = register("Convolve", "", func(b *ir.Builder) {
	c := newConvolution(b)
	eachRun(b, c.runs, c.count, func(first, tokens, own ir.Value) {
		b.For("channel", c.channels, func(channel ir.Value) {
			past := b.Fold("time", tokens, c.past(own, channel), func(token ir.Value, past []ir.Value) []ir.Value {
				seen := append(past[:Taps-1:Taps-1], c.x.At(first.Add(token), channel))
				c.out.Set(c.filter(b, seen, channel), first.Add(token), channel)
				return seen[1:]
			})
			for i, v := range past {
				c.state.Set(v, own, i, channel)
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

// ConvolveBatch is [Convolve] with a run's tokens side by side, for a device with more threads than there are channels.
var ConvolveBatch = register("ConvolveBatch", "Convolve", func(b *ir.Builder) {
	c := newConvolution(b)
	eachRun(b, c.runs, c.count, func(first, tokens, own ir.Value) {
		b.For("channel", c.channels, func(channel ir.Value) {
			past := c.past(own, channel)
			input := func(token ir.Value) ir.Value { // which may be from before the run
				v := c.x.At(first.Add(token.Max(0)), channel)
				for age := 1; age < Taps; age++ {
					v = token.IfLess(1-age, past[Taps-1-age], v)
				}
				return v
			}
			window := func(last ir.Value) (seen []ir.Value) {
				for i := range Taps {
					seen = append(seen, input(last.Add(i+1-Taps)))
				}
				return seen
			}
			b.For("time", tokens, func(token ir.Value) { c.out.Set(c.filter(b, window(token), channel), first.Add(token), channel) })
			for i, v := range window(tokens.Sub(1))[1:] {
				c.state.Set(v, own, i, channel)
			}
		})
	})
})

// DeltaBatch is [Delta] for all heads of dim channels, which take turns among the key heads. It reads and writes a state once for a
// whole run: a strip of its columns stays in scratch, and each use of that is a loop of its own, which a schedule can split.
func DeltaBatch(dim int) *Kernel {
	return declare(Kernel{Name: "DeltaBatch", Format: strconv.Itoa(dim), Heads: Heads{Dim: dim}, Describe: func(b *ir.Builder) { deltaBatch(b, dim) }})
}

func deltaBatch(b *ir.Builder, dim int) {
	if dim < Chunk || dim > MaxDim || dim%Chunk != 0 {
		b.Failf("heads of %d channels: want whole chunks of %d up to %d", dim, Chunk, MaxDim)
	}
	columns := 8 // of a strip, which is 32 bytes of each of a state's rows
	if dim > MaxDim/2 {
		columns = 4
	}
	count, tokens, states, heads, keyHeads := b.Size("run_count"), b.Size("tokens"), b.Size("states"), b.Size("heads"), b.Size("key_heads")
	runs, keys, gates := b.Input("runs").Tensor(ir.I32, count, SpanWords), tokens.Mul(keyHeads), []any{apart(b, tokens, "gate_stride"), heads}
	q, k, v := b.Input("q").Tensor(ir.F32, keys, dim), b.Input("k").Tensor(ir.F32, keys, dim), b.Input("v").Tensor(ir.F32, tokens, heads, dim)
	decays, betas := b.Input("decay").Tensor(ir.F32, gates...), b.Input("beta").Tensor(ir.F32, gates...)
	state, out := b.Output("state").Tensor(ir.F32, states, heads, dim/Chunk, dim, Chunk), b.Output("out").Tensor(ir.F32, tokens, heads, dim)
	held := b.Scratch("held", 4*columns*(dim+4)).Tensor(ir.F32, ir.Strided(columns, dim+4), dim) // the gap spreads the columns over banks

	eachRun(b, runs, count, func(first, tokens, own ir.Value) {
		b.For("head", heads, func(head ir.Value) {
			b.For("strip", dim/columns, func(strip ir.Value) {
				eachCell := func(move func(inState, inScratch []any)) {
					b.For("cell", dim*columns, func(cell ir.Value) {
						i, j := cell.Div(columns), cell.Rem(columns)
						c := strip.Mul(columns).Add(j)
						move([]any{own, head, c.Div(Chunk), i, c.Rem(Chunk)}, []any{j, i})
					})
				}
				eachCell(func(from, to []any) { held.Set(state.At(from...), to...) })
				b.For("column", columns, func(j ir.Value) {
					c := strip.Mul(columns).Add(j)
					b.Fold("time", tokens, nil, func(token ir.Value, _ []ir.Value) []ir.Value {
						token = first.Add(token)
						key, decay := token.Mul(keyHeads).Add(head.Rem(keyHeads)), decays.At(token, head)
						recall := func(x ir.Tensor) ir.Value {
							return b.OrderedDot("depth", dim, func(i ir.Value) (_, _ ir.Value) { return held.At(j, i), x.At(key, i) })
						}
						news := gateBy(b, v.At(token, head, c).Sub(recall(k).Mul(decay)), betas.At(token, head))
						b.For("depth", dim, func(i ir.Value) { held.Set(k.At(key, i).FMA(news, held.At(j, i).Mul(decay)), j, i) })
						out.Set(recall(q), token, head, c)
						return nil
					})
				})
				eachCell(func(to, from []any) { state.Set(held.At(from...), to...) })
			})
		})
	})
}
