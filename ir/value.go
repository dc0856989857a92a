package ir

// Value is a node of the kernel being built. An operand of its methods is a Value, an int or a float64;
// an int beside a float is a float. Beside a 64-bit value a number keeps all its bits, and may be an int64 or a uint64.
type Value struct {
	b    *Builder
	Node *Node
}

func (v Value) apply(op Op, operands ...any) Value {
	if v.Node == nil {
		fail("%v: argument 1 is not a value of this kernel", op)
	}
	args := []Value{v}
	for _, x := range operands {
		args = append(args, v.b.operand(x, v.Node.Type))
	}
	return v.b.Emit(Node{Op: op}, args...)
}

func (v Value) is(t Type) bool { return v.Node != nil && v.Node.Type == t }

func (v Value) isWide() bool { return v.Node != nil && v.Node.Type.IsWide() }

// Add is v + x.
func (v Value) Add(x any) Value { return v.apply(OpAdd, x) }

// Sub is v - x.
func (v Value) Sub(x any) Value {
	if v.is(Int) {
		return v.Add(v.b.operand(x, Int).Mul(-1))
	}
	return v.apply(OpSub, x)
}

// Mul is v * x.
func (v Value) Mul(x any) Value { return v.apply(OpMul, x) }

// Div is v / x. Integers are divided as in Go, except that a quotient by zero is 0. In an address or an extent, v must not
// be negative or have wrapped round, and x must be positive. An [Int64] cannot be divided.
func (v Value) Div(x any) Value { return v.apply(OpDiv, x) }

// Rem is what [Value.Div] leaves of v: v % x, or v itself if x is 0.
func (v Value) Rem(x any) Value { return v.apply(OpRem, x) }

// Min is v if it is less than x, and otherwise x. So it is x if either is a NaN.
func (v Value) Min(x any) Value { return v.apply(OpMin, x) }

// Max is v if it is greater than x, and otherwise x. So it is x if either is a NaN.
func (v Value) Max(x any) Value { return v.apply(OpMax, x) }

// FMA is v*x + y, rounded once.
func (v Value) FMA(x, y any) Value { return v.apply(OpFMA, x, y) }

// Sqrt is the correctly rounded square root.
func (v Value) Sqrt() Value { return v.apply(OpSqrt) }

// IfLess is yes where v < x, and no elsewhere.
func (v Value) IfLess(x any, yes, no Value) Value {
	switch {
	case v.Node == nil || yes.Node == nil || v.isWide() == yes.isWide():
		return v.apply(OpIfLess, x, yes, no)
	case v.isWide():
		return v.IfLess(x, v.b.Int64(0), v.b.Int64(1)).Int().IfLess(1, yes, no)
	}
	return v.widen().IfLess(v.b.operand(x, v.Node.Type).widen(), yes, no)
}

// widen keeps a value's kind and order.
func (v Value) widen() Value {
	if v.is(Float) || v.is(Float64) {
		return v.Float64()
	}
	return v.Int64()
}

// And is v & x.
func (v Value) And(x any) Value { return v.apply(OpAnd, x) }

// Or is v | x.
func (v Value) Or(x any) Value { return v.apply(OpOr, x) }

// Xor is v ^ x.
func (v Value) Xor(x any) Value { return v.apply(OpXor, x) }

// Shl is v << x, or 0 unless x is from 0 to 31, or to 63 if v is an [Int64].
func (v Value) Shl(x any) Value { return v.shift(OpShl, x) }

// Shr is v >> x with zeros shifted in, or 0 unless x is from 0 to 31, or to 63 if v is an [Int64].
func (v Value) Shr(x any) Value { return v.shift(OpShr, x) }

func (v Value) shift(op Op, x any) Value {
	if !v.is(Int64) {
		return v.apply(op, x)
	}
	count := v.b.operand(x, Int)
	if count.is(Int) && count.Node.Op != OpConst {
		count = count.Int64()
	}
	return v.apply(op, count)
}

// PopCount is how many of an integer's bits are 1. It has the integer's type.
func (v Value) PopCount() Value { return v.apply(OpPopCount) }

// Float converts an [Int] or a [Float64] to the nearest float.
func (v Value) Float() Value {
	if v.is(Int) {
		return v.apply(OpFloat)
	}
	return v.convert(Float)
}

// Float64 converts an [Int] or a [Float], exactly.
func (v Value) Float64() Value { return v.convert(Float64) }

// Int is the low 32 bits of an [Int64].
func (v Value) Int() Value { return v.convert(Int) }

// Int64 converts an [Int], with its sign.
func (v Value) Int64() Value { return v.convert(Int64) }

func (v Value) convert(to Type) Value {
	if v.Node == nil {
		fail("%v: argument 1 is not a value of this kernel", OpConvert)
	}
	if v.is(to) {
		return v
	}
	return v.b.Emit(Node{Op: OpConvert, Type: to}, v)
}

// Round converts a float to the nearest int32, ties to even, and a NaN to 0.
func (v Value) Round() Value { return v.apply(OpRound) }

// Cast reads a float's bits as an integer, or an integer's as a float, of the same width.
func (v Value) Cast() Value { return v.apply(OpCast) }

// Pack joins the low bytes of four integers, the first lowest.
func (b *Builder) Pack(bytes [4]Value) Value { return b.Emit(Node{Op: OpPack}, bytes[:]...) }
