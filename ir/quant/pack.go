package quant

import "github.com/crown/crown/ir"

// Pack fills the block from the one in the file's layout at byte at. See [Format.ForPacking].
func (w Block) Pack(file ir.Memory, at ir.Value) {
	b, f := w.b, w.format
	if f.unpacked {
		b.Failf("format %s: an unpacked block is filled from a packed one, not from a file", f.Name)
	}
	if f.Float != 0 {
		bits := ir.U16
		if f.Float == ir.F32 {
			bits = ir.I32
		}
		for i := range f.Weights {
			w.field(bits, 0, b.Int(i)).Store(file.Load(bits, at.Add(i*bits.Size())))
		}
		return
	}
	w.field(f.D.bits(), 0, b.Int(0)).Store(file.Load(f.D.bits(), at.Add(f.D.offset)))
	if f.HasMin() {
		w.field(ir.U16, w.layout.dmin, b.Int(0)).Store(file.Load(ir.U16, at.Add(f.DMin.offset)))
	}
	for g := range f.Groups() {
		if w.layout.paired {
			w.field(ir.U8, w.layout.scales, b.Int(g)).Store(f.fileScale(b, file, at, g).Or(f.Min(g).read(b, file, at).Shl(4)))
			continue
		}
		if f.Scale != nil {
			w.field(ir.I8, w.layout.scales, b.Int(g)).Store(f.fileScale(b, file, at, g))
		}
		if f.Min != nil {
			w.field(ir.U8, w.layout.mins, b.Int(g)).Store(f.Min(g).read(b, file, at))
		}
	}
	codes := f.fileCodes(b, file, at)
	for _, p := range w.layout.planes {
		shifts := 8 / p.width
		for word := range f.Weights / 4 / shifts {
			bytes := [4]ir.Value{b.Int(0), b.Int(0), b.Int(0), b.Int(0)}
			for i := range 4 * shifts {
				code := codes(word*4*shifts + i)
				bytes[i%4] = bytes[i%4].Or(code.Shr(p.low).And(1<<p.width - 1).Shl(i / 4 * p.width))
			}
			w.word(p, b.Int(word)).Store(b.Pack(bytes))
		}
	}
}

// Unpack fills a block of an [Format.Unpacked] format from the same block in its usual panel.
func (w Block) Unpack(from Block) {
	b, f := w.b, w.format
	if !f.unpacked || f.Float != 0 {
		b.Failf("format %s has no codes to unpack into", f.Name)
	}
	w.field(ir.F32, 0, b.Int(0)).Store(from.D())
	if f.HasMin() {
		w.field(ir.F32, w.layout.dmin, b.Int(0)).Store(from.DMin())
	}
	b.For("group", f.Groups(), func(g ir.Value) {
		if f.Scale != nil {
			w.field(ir.F32, w.layout.scales, g).Store(from.Scale(g))
		}
		if f.Min != nil {
			w.field(ir.F32, w.layout.mins, g).Store(from.Min(g))
		}
		for quad := range f.GroupSize() / 4 {
			var codes [4]ir.Value
			for i := range codes {
				codes[i] = from.level(g, b.Int(4*quad+i))
			}
			w.word(w.layout.planes[0], g.Mul(f.GroupSize()/4).Add(quad)).Store(b.Pack(codes))
		}
	})
}

func (f Format) scaleBits() int {
	if f.OddScales {
		return f.Scale(0).width() + 1
	}
	return f.Scale(0).width()
}

// fileScale is the scale of group g of the block that starts at byte at, less its zero point.
func (f Format) fileScale(b *ir.Builder, file ir.Memory, at ir.Value, g int) ir.Value {
	scale := f.Scale(g).read(b, file, at)
	if f.OddScales {
		scale = scale.Shl(1).Or(1)
	}
	return scale.Sub(f.ScaleZero)
}
