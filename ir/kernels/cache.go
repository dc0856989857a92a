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
// So neither of attention's products needs a sum across lanes. In Q8 each lane has a word, with four terms of its sum.

// Codec is how a pool keeps its numbers. The quantized ones round as GGUF's formats of their names do, and a tile ends
// with a scale for each of its positions: an f16 for keys, and for values an f32, which a CPU can give to all lanes as it
// loads it. Q8's values have one scale for a whole head, which every tile repeats, so that it can join the position's weight.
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

// newPool gives a buffer the size of so many heads' pools.
func newPool(b *ir.Builder, m ir.Memory, c Codec, values bool, heads any, chunks, pages ir.Value) pool {
	if !c.valid() {
		b.Failf("there is no %v: use one of %v", c, Codecs())
	}
	return pool{m.Tensor(ir.U8, heads, chunks.Mul(pages), c.TileBytes(values)).Memory, b, c, values, chunks, pages, b.Int(0)}
}

// of is the pool of one head.
func (p pool) of(head ir.Value) pool {
	p.head = head
	return p
}

// forCodec declares a kernel for one codec.
func forCodec(name string, c Codec, describe func(*ir.Builder)) *Kernel {
	return declare(Kernel{Name: name, Format: c.Tag(), Codec: c, Describe: describe})
}

// A block is a chunk of one position's channels.
type block struct {
	pool
	tile, offset ir.Value
}

func (p pool) block(page, offset, chunk ir.Value) block {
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

// codeAt is the place of a Q8 block's code i.
func (k block) codeAt(i ir.Value) ir.Value {
	lane, term := k.offset, i
	if k.values {
		lane, term = i, k.offset
	}
	return term.Div(4).Mul(Chunk).Add(lane).Mul(4).Add(term.Rem(4)).Add(k.tile)
}

// code is a Q8 block's. A value's is never -128, which a weight's seven bits count on.
func (k block) code(i ir.Value) ir.Value {
	if k.values {
		return k.LoadIn(ir.I8, k.codeAt(i), ir.Range{Min: -127, Max: 127})
	}
	return k.Load(ir.I8, k.codeAt(i))
}

func (k block) scaleAt() (ir.Elem, ir.Value) {
	e := scaleElem(k.values)
	return e, k.offset.Mul(e.Size()).Add(Page * k.codec.codeBytes()).Add(k.tile)
}

func (k block) scale() ir.Value { return k.Load(k.scaleAt()) }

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
		return k.code(c).Float().Mul(k.scale())
	}
	d, code := k.scale(), k.Load(ir.U8, k.at(i, Chunk/2, 1)).And(half.Mul(0xf0-0x0f).Add(0x0f))
	return code.Float().FMA(half.Float().FMA(1./16-1, 1), -8).Mul(d)
}

// element is channel c of the position at an offset in a page.
func (p pool) element(page, offset, c ir.Value) ir.Value {
	half, i := p.b.Int(0), c.Rem(Chunk)
	if p.codec == Q4 {
		half, i = c.Div(Chunk/2).Rem(2), c.Rem(Chunk/2)
	}
	return p.block(page, offset, c.Div(Chunk)).get(half, i)
}

// set fills the block with one chunk of a head.
func (k block) set(head func(c ir.Value) ir.Value, chunk ir.Value) {
	const tiny = 1e-20 // keeps the reciprocal finite for a block of zeros
	x := func(i ir.Value) ir.Value { return head(chunk.Mul(Chunk).Add(i)) }
	b := k.b
	switch k.codec {
	case F16:
		b.For("channel", Chunk, func(i ir.Value) { k.Store(ir.F16, k.at(i, Chunk, 2), x(i)) })
	case Q8:
		scaled, chunks := x, b.Int(1)
		if k.values {
			scaled, chunks = head, k.chunks
		}
		largest := rowMax(b, chunks, tiny, func(i ir.Value) ir.Value { return scaled(i).Abs() })
		k.setScale(largest.Mul(1. / 127))
		b.For("channel", Chunk, func(i ir.Value) { k.Store(ir.I8, k.codeAt(i), x(i).Mul(b.Float(127).Div(largest)).Round()) })
	case Q4: // the value of greatest magnitude gets the code of -8
		high, low := rowMax(b, 1, tiny, x), rowMax(b, 1, tiny, func(i ir.Value) ir.Value { return x(i).Mul(-1) })
		d := high.IfLess(low, low, high.Mul(-1)).Mul(1. / 8)
		k.setScale(d)
		code := func(i ir.Value) ir.Value { return x(i).FMA(b.Float(1).Div(d), 8).Min(15).Round() }
		b.For("channel", Chunk/2, func(i ir.Value) { k.Store(ir.U8, k.at(i, Chunk/2, 1), code(i).Or(code(i.Add(Chunk/2)).Shl(4))) })
	}
}

// StoreKeys writes each token's heads to its slot in their pools of keys, which lie one after another.
//
// It is also shown the tokens' values, which are laid out alike, and the [Codec.Limit] of their pools. Where a key or its
// value is past its limit or is a NaN, it writes an infinite key, which spoils the attention of all who see it.
func StoreKeys(c Codec) *Kernel {
	return forCodec("StoreKeys", c, func(b *ir.Builder) {
		s := newStore(b, c, false)
		values, valueLimit := b.Input("values").Tensor(ir.F32, s.shape...), b.Scalar("value_limit")
		s.write(func(key ir.Value, index []any) ir.Value {
			spoiled := b.Float(math.Inf(1))
			return within(values.At(index...), valueLimit, within(key, b.Float(float64(c.Limit())), key, spoiled), spoiled)
		})
	})
}

// StoreValues is [StoreKeys] for the pools of values. Those stay finite, because a position that is masked, or was another
// sequence's, still meets its weight of zero.
func StoreValues(c Codec) *Kernel {
	return forCodec("StoreValues", c, func(b *ir.Builder) {
		newStore(b, c, true).write(func(v ir.Value, _ []any) ir.Value { return within(v, b.Float(float64(c.Limit())), v, b.Float(0)) })
	})
}

// within is yes where x lies between -limit and limit, and no elsewhere.
func within(x, limit, yes, no ir.Value) ir.Value { return limit.Cast().IfLess(magnitude(x), no, yes) }

// A store has the pools for some of x's heads, from first_head on.
type store struct {
	pool
	x, slots                 ir.Tensor
	shape                    []any // of x
	tokens, heads, firstHead ir.Value
}

func newStore(b *ir.Builder, c Codec, values bool) store {
	s := store{tokens: b.Size("tokens"), heads: b.Size("heads"), firstHead: b.Size("first_head")}
	chunks, pages := b.Size("chunks"), b.Size("pool_pages")
	s.shape = []any{apart(b, s.tokens, "stride"), s.firstHead.Add(s.heads), chunks.Mul(Chunk)}
	s.x, s.slots = b.Input("x").Tensor(ir.F32, s.shape...), b.Input("slots").Tensor(ir.I32, s.tokens).Below(pages.Mul(Page))
	s.pool = newPool(b, b.Output("pool"), c, values, s.heads, chunks, pages)
	return s
}

// write stores what kept makes of each element of x.
func (s store) write(kept func(x ir.Value, index []any) ir.Value) {
	s.b.For("token", s.tokens, func(token ir.Value) {
		eachBlock(s.b, "head", s.heads, s.chunks, func(head, chunk ir.Value) {
			at := func(i ir.Value) ir.Value {
				index := []any{token, s.firstHead.Add(head), i}
				return kept(s.x.At(index...), index)
			}
			slot := s.slots.At(token)
			s.of(head).block(slot.Div(Page), slot.Rem(Page), chunk).set(at, chunk)
		})
	})
}
