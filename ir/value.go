package ir

// Value is a node of the kernel being built. An operand of its methods is a Value, an int or a float64;
// an int beside a float is a float.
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

// Add is v + x.
func (v Value) Add(x any) Value { return v.apply(OpAdd, x) }

// Sub is v - x.
func (v Value) Sub(x any) Value {
	if v.Node != nil && v.Node.Type == Int {
		return v.Add(v.b.operand(x, Int).Mul(-1))
	}
	return v.apply(OpSub, x)
}

// Mul is v * x.
func (v Value) Mul(x any) Value { return v.apply(OpMul, x) }

// Div is v / x. Integers are divided as in Go, except that a quotient by zero is 0. In an address or an extent, v must not
// be negative or have wrapped round, and x must be positive.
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
func (v Value) IfLess(x any, yes, no Value) Value { return v.apply(OpIfLess, x, yes, no) }

// And is v & x.
func (v Value) And(x any) Value { return v.apply(OpAnd, x) }

// Or is v | x.
func (v Value) Or(x any) Value { return v.apply(OpOr, x) }

// Xor is v ^ x.
func (v Value) Xor(x any) Value { return v.apply(OpXor, x) }

// Shl is v << x, or 0 unless x is from 0 to 31.
func (v Value) Shl(x any) Value { return v.apply(OpShl, x) }

// Shr is v >> x with zeros shifted in, or 0 unless x is from 0 to 31.
func (v Value) Shr(x any) Value { return v.apply(OpShr, x) }

// Float converts an integer.
func (v Value) Float() Value { return v.apply(OpFloat) }

// Round converts a float to the nearest int32, ties to even, and a NaN to 0.
func (v Value) Round() Value { return v.apply(OpRound) }

// Cast reads a float's bits as an integer, or an integer's as a float.
func (v Value) Cast() Value { return v.apply(OpCast) }

// Pack joins the low bytes of four integers, the first lowest.
func (b *Builder) Pack(bytes [4]Value) Value { return b.Emit(Node{Op: OpPack}, bytes[:]...) }
