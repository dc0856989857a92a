package ir

// Type is what a 32-bit lane holds. Two int16 or four bytes travel as an [Int].
type Type uint8

// The types. Statements have type Void.
const (
	Void Type = iota
	Int
	Float

	// A fragment is an operand of [OpMMA]. The lanes of a subgroup hold it together, and which of them has an element
	// is the device's secret. Its one constant is all zeros.
	FragmentA
	FragmentB
	FragmentC
)

// String is the type's name in a listing.
func (t Type) String() string {
	return [...]string{"void", "int", "float", "fragment.a", "fragment.b", "fragment.c"}[t]
}

// Elem is how a value lies in memory. Loads widen it to a lane. Stores narrow it: a float to the nearest even, and an
// integer to its low bits.
type Elem uint8

// The elements. BF16 cannot be stored.
const (
	F32 Elem = iota + 1
	F16
	BF16
	I32
	U16
	I8
	U8

	// These are whole fragments in scratch. They lie in the lines that [Shape.Lines] gives, a node's Stride apart.
	F16A
	F16B
	F32C
)

var elems = [...]struct {
	name  string
	size  int
	typ   Type
	holds Range
}{
	F32:  {"f32", 4, Float, anyInt},
	F16:  {"f16", 2, Float, anyInt},
	BF16: {"bf16", 2, Float, anyInt},
	I32:  {"i32", 4, Int, anyInt},
	U16:  {"u16", 2, Int, Range{0, 65535}},
	I8:   {"i8", 1, Int, Range{-128, 127}},
	U8:   {"u8", 1, Int, Range{0, 255}},
	F16A: {"f16a", 2, FragmentA, anyInt},
	F16B: {"f16b", 2, FragmentB, anyInt},
	F32C: {"f32c", 4, FragmentC, anyInt},
}

// String is the element's name in a listing.
func (e Elem) String() string { return elems[e].name }

// Size is the element's size in bytes.
func (e Elem) Size() int { return elems[e].size }

// Type is the type that the element loads as.
func (e Elem) Type() Type { return elems[e].typ }

// Op is what a [Node] does. Integers wrap; each float op rounds once, to the nearest even.
//
// An op of a description has one result for every input, but for the sign and payload of a NaN. Lowering spells out the
// cases on which instructions disagree, so a lane program never meets them.
type Op uint8

// The ops, with their arguments as a, b, c, d. Later releases may add more at the end.
const (
	OpConst   Op = iota + 1 // the bits in Imm
	OpParam                 // parameter number Imm
	OpLane                  // this lane's number
	OpBase                  // where Buffer starts: zero, except in a machine's address registers
	OpIndex                 // a loop's iteration number
	OpCarried               // a value that a fold hands from one iteration to the next
	OpResult                // a value that leaves a loop

	OpLoop     // runs Loop a times, which may be 0; further arguments start the carried values
	OpLoad     // the Elem in Buffer at byte a + Imm + lane*Stride
	OpStore    // writes b there
	OpLoadIf   // OpLoad in the lanes where b is not 0; the others get 0
	OpStoreIf  // OpStore in the lanes where c is not 0
	OpPrefetch // hints at Buffer's byte a + Imm, which need not exist
	OpBarrier  // orders the lanes' accesses to memory
	OpAssume   // states that a equals b, so that a pass may use b; the interpreter checks it

	OpAdd
	OpSub // floats; integers add a multiple of -1
	OpMul
	OpDiv // integers truncate, and a / 0 is 0
	OpRem // a - a/b*b
	OpMin // a if a < b, else b
	OpMax // a if a > b, else b
	OpFMA // a*b + c, rounded once
	OpSqrt
	OpIfLess // c if a < b, else d

	OpAnd
	OpOr
	OpXor
	OpShl // 0 unless b is from 0 to 31
	OpShr // likewise; shifts zeros in

	OpFloat // the nearest float
	OpRound // the nearest int32, or 0 for a NaN
	OpCast  // the same bits as the other type

	OpShuffle // a from the lane whose number is this one's XOR Imm
	OpPack    // the low bytes of a, b, c and d, a lowest
	OpDot4    // c + the four products of a's and b's bytes; b's are signed, and a's if Imm is 1
	OpPairs   // those products added in pairs, as two int16 that must not overflow
	OpAdd16   // adds each int16 half
	OpWiden   // Imm times the sum of a's two int16 halves
	OpLookup  // the entry of Table that is nearest to a; if Imm is 1, the entries of a's four bytes, which must exist

	OpMMA // c + the matrix product of a and b, in the kernel's Matrix shape; the order of its sums is the device's
)

// A signature spells the argument types, then ':' and the result's. i is Int, f is Float, t and u are either
// but the same wherever they recur, ! is the type that t is not, and A, B and C are the fragments.
var ops = [...]struct{ name, signature string }{
	OpConst: {"const", ""}, OpParam: {"param", ""}, OpLane: {"lane", ":i"}, OpBase: {"base", ":i"},
	OpIndex: {"index", ""}, OpCarried: {"carried", ""}, OpResult: {"result", ""}, OpLoop: {"loop", ""},

	OpLoad: {"load", "i:e"}, OpStore: {"store", "ie:"}, OpPrefetch: {"prefetch", "i:"},
	OpLoadIf: {"loadif", "ii:e"}, OpStoreIf: {"storeif", "iei:"},
	OpBarrier: {"barrier", ":"}, OpAssume: {"assume", "tt:"},

	OpAdd: {"add", "tt:t"}, OpSub: {"sub", "ff:f"}, OpMul: {"mul", "tt:t"}, OpDiv: {"div", "tt:t"},
	OpRem: {"rem", "ii:i"}, OpMin: {"min", "tt:t"}, OpMax: {"max", "tt:t"}, OpFMA: {"fma", "fff:f"},
	OpSqrt: {"sqrt", "f:f"}, OpIfLess: {"ifless", "ttuu:u"},

	OpAnd: {"and", "ii:i"}, OpOr: {"or", "ii:i"}, OpXor: {"xor", "ii:i"}, OpShl: {"shl", "ii:i"}, OpShr: {"shr", "ii:i"},

	OpFloat: {"float", "i:f"}, OpRound: {"round", "f:i"}, OpCast: {"cast", "t:!"},

	OpShuffle: {"shuffle", "t:t"}, OpPack: {"pack", "iiii:i"}, OpDot4: {"dot4", "iii:i"},
	OpPairs: {"pairs", "ii:i"}, OpAdd16: {"add16", "ii:i"}, OpWiden: {"widen", "i:i"}, OpLookup: {"lookup", "i:i"},

	OpMMA: {"mma", "ABC:C"},
}

// String is the op's name in a listing.
func (op Op) String() string {
	if op == 0 || int(op) >= len(ops) {
		return "invalid"
	}
	return ops[op].name
}

// Loads reports whether the op reads memory.
func (op Op) Loads() bool { return op == OpLoad || op == OpLoadIf }

// Stores reports whether the op writes memory.
func (op Op) Stores() bool { return op == OpStore || op == OpStoreIf }

// isArithmetic reports whether the op's result follows from its own lane's arguments alone, as [evaluate] gives it.
func (op Op) isArithmetic() bool { return op >= OpAdd && op != OpShuffle && op != OpMMA }
