package kernels

import (
	"fmt"
	"math"
	"slices"

	"github.com/crown/crown/ir"
)

// A KV head's keys are one pool, and its values another. A pool is tiles, each with a chunk of channels for the positions
// of a page. A slot is page*Page + offset.
//
//	keys    [page][chunk] of [channel][offset]     lanes run over positions
//	values  [chunk][page] of [offset][channel]     lanes run over channels
//
// So neither of attention's products needs a sum across lanes.

// Codec is how a pool keeps its numbers. The quantized ones round as GGUF's formats of their names do, and a tile ends
// with a scale for each of its positions: an f16 for keys, and for values an f32, which a CPU can give to all lanes as it
// loads it.
type Codec int

// The codecs.
const (
	F16 Codec = iota
	Q8        // a signed byte each
	Q4        // a byte has a channel of the chunk's first half, and above it its like in the second, each raised by 8
)

var codecNames = []string{"f16", "q8_0", "q4_0"}

// Codecs lists them.
func Codecs() []Codec { return []Codec{F16, Q8, Q4} }

// CodecNamed is the inverse of [Codec.String].
func CodecNamed(name string) (Codec, bool) {
	i := slices.Index(codecNames, name)
	return Codec(max(i, 0)), i >= 0
}

// String is the name of GGUF's like format, in lower case.
func (c Codec) String() string {
	if !c.valid() {
		return fmt.Sprintf("codec%d", int(c))
	}
	return codecNames[c]
}

func (c Codec) valid() bool { return c >= 0 && int(c) < len(codecNames) }

// Tag is the codec's part in a variant's name. The usual one has none.
func (c Codec) Tag() string {
	if c == F16 {
		return ""
	}
	return c.String()
}

// Limit is the greatest magnitude that the codec keeps: an f16's, or its greatest code times an f16 scale.
func (c Codec) Limit() float32 {
	const maxHalf = 65504
	return maxHalf * map[Codec]float32{F16: 1, Q8: 127, Q4: 8}[c]
}

// TileBytes is the size of a tile of keys, or of values.
func (c Codec) TileBytes(values bool) int {
	if c == F16 {
		return 2 * Page * Chunk
	}
	return Page * (c.codeBytes() + scaleElem(values).Size())
}

func scaleElem(values bool) ir.Elem {
	if values {
		return ir.F32
	}
	return ir.F16
}

// codeBytes is the size of a chunk's codes, in a quantized codec.
func (c Codec) codeBytes() int {
	if c == Q4 {
		return Chunk / 2
	}
	return Chunk
}

// A pool is one or more heads' keys or values.
type pool struct {
	ir.Memory
	b             *ir.Builder
	codec         Codec
	values        bool
	chunks, pages ir.Value // of a head
	head          ir.Value
}

// A block is a chunk of one position's channels.
type block struct {
	pool
	tile, offset ir.Value
}

func (p pool) block(page, offset, chunk ir.Value) block {
	if !p.codec.valid() {
		p.b.Failf("there is no %v: use one of %v", p.codec, Codecs())
	}
	tile := page.Mul(p.chunks).Add(chunk)
	if p.values {
		tile = chunk.Mul(p.pages).Add(page)
	}
	return block{p, p.head.Mul(p.chunks).Mul(p.pages).Add(tile).Mul(p.codec.TileBytes(p.values)), offset}
}

// at is the place of element i, where a block has n of a size.
func (k block) at(i ir.Value, n, size int) ir.Value {
	if k.values {
		return k.offset.Mul(n).Add(i).Mul(size).Add(k.tile)
	}
	return i.Mul(Page).Add(k.offset).Mul(size).Add(k.tile)
}

func (k block) scaleAt() (ir.Elem, ir.Value) {
	e := scaleElem(k.values)
	return e, k.offset.Mul(e.Size()).Add(Page * k.codec.codeBytes()).Add(k.tile)
}

func (k block) setScale(d ir.Value) {
	e, at := k.scaleAt()
	k.Store(e, at, d)
}

// get is channel i of one half of the block. A code is masked where it lies, and its scale makes up for that, because a
// CPU's shifts must be constants.
func (k block) get(half, i ir.Value) ir.Value {
	switch c := half.Mul(Chunk / 2).Add(i); k.codec {
	case F16:
		return k.Load(ir.F16, k.at(c, Chunk, 2))
	case Q8:
		return k.Load(ir.I8, k.at(c, Chunk, 1)).Float().Mul(k.Load(k.scaleAt()))
	}
	d, code := k.Load(k.scaleAt()), k.Load(ir.U8, k.at(i, Chunk/2, 1)).And(half.Mul(0xf0-0x0f).Add(0x0f))
	return code.Float().FMA(half.Float().FMA(1./16-1, 1), -8).Mul(d)
}

// set fills the block.
func (k block) set(x func(i ir.Value) ir.Value) {
	const tiny = 1e-20 // keeps the reciprocal finite for a block of zeros
	b := k.b
	switch k.codec {
	case F16:
		b.For("channel", Chunk, func(i ir.Value) { k.Store(ir.F16, k.at(i, Chunk, 2), x(i)) })
	case Q8:
		largest := rowMax(b, 1, tiny, func(i ir.Value) ir.Value { return x(i).Abs() })
		k.setScale(largest.Mul(1. / 127))
		b.For("channel", Chunk, func(i ir.Value) { k.Store(ir.I8, k.at(i, Chunk, 1), x(i).Mul(b.Float(127).Div(largest)).Round()) })
	case Q4: // the value of greatest magnitude gets the code of -8
		high, low := rowMax(b, 1, tiny, x), rowMax(b, 1, tiny, func(i ir.Value) ir.Value { return x(i).Mul(-1) })
		d := high.IfLess(low, low, high.Mul(-1)).Mul(1. / 8)
		k.setScale(d)
		code := func(i ir.Value) ir.Value { return x(i).FMA(b.Float(1).Div(d), 8).Min(15).Round() }
		b.For("channel", Chunk/2, func(i ir.Value) { k.Store(ir.U8, k.at(i, Chunk/2, 1), code(i).Or(code(i.Add(Chunk/2)).Shl(4))) })
	}
}

// StoreKeys writes each token's heads to its int32 slot in their pools of keys, which lie one after another.
//
// It is also shown the tokens' values, which are laid out alike, and the [Codec.Limit] of their pools. Where a key or its
// value is past its limit or is a NaN, it writes an infinite key, which spoils the attention of all who see it.
func StoreKeys(b *ir.Builder, c Codec) {
	x, values := b.Input("x").Array(ir.F32), b.Input("values").Array(ir.F32)
	write := store(b, c, false)
	valueLimit, spoiled := b.Scalar("value_limit"), b.Float(math.Inf(1))
	write(func(i ir.Value) ir.Value {
		return within(values.At(i), valueLimit, within(x.At(i), b.Float(float64(c.Limit())), x.At(i), spoiled), spoiled)
	})
}

// StoreValues is [StoreKeys] for the pools of values. Those stay finite, because a position that is masked, or was another
// sequence's, still meets its weight of zero.
func StoreValues(b *ir.Builder, c Codec) {
	x := b.Input("x").Array(ir.F32)
	store(b, c, true)(func(i ir.Value) ir.Value { return within(x.At(i), b.Float(float64(c.Limit())), x.At(i), b.Float(0)) })
}

// within is yes where x lies between -limit and limit, and no elsewhere.
func within(x, limit, yes, no ir.Value) ir.Value { return limit.Cast().IfLess(magnitude(x), no, yes) }

// store declares the pools and their sizes, and returns what fills them from the elements of x.
func store(b *ir.Builder, c Codec, values bool) func(x func(i ir.Value) ir.Value) {
	slotOf, memory := b.Input("slots").Array(ir.I32), b.Output("pool")
	tokens, chunks, stride, pages := b.Size("tokens"), b.Size("chunks"), b.Size("stride"), b.Size("pool_pages")
	heads, firstHead := b.Size("heads"), b.Size("first_head") // of x's heads, those that the pools are for
	return func(x func(i ir.Value) ir.Value) {
		b.For("token", tokens, func(token ir.Value) {
			b.For("head", heads, func(head ir.Value) {
				b.For("block", chunks, func(chunk ir.Value) {
					slot, first := slotOf.At(token), token.Mul(stride).Add(firstHead.Add(head).Mul(chunks).Add(chunk).Mul(Chunk))
					to := pool{memory, b, c, values, chunks, pages, head}.block(slot.Div(Page), slot.Rem(Page), chunk)
					to.set(func(i ir.Value) ir.Value { return x(first.Add(i)) })
				})
			})
		})
	}
}
