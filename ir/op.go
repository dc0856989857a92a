package ir

// Type is what a lane holds: 32 bits, unless it [Type.IsWide]. Two int16 or four bytes travel as an [Int].
type Type uint8

// The types. Statements have type Void.
const (
	Void Type = iota
	Int
	Float

	// A fragment is an operand of [OpMMA]. The lanes of a subgroup hold it together, and which of them has an element
	// is the device's secret. Its one constant is all zeros. The factors of one kernel are all halves or all bytes.
	//
	// [OpAdd] and [OpMul] work on each element of two fragments of sums, and [OpFMA], which may round twice there, on those of
	// floats. [OpFloat] makes a FragmentC of a FragmentI.
	FragmentA
	FragmentB
	FragmentC // sums as floats
	FragmentI // sums as int32

	// These have no constant and no parameter: [OpJoin] makes one of two words.
	Int64
	Float64
)

// String is the type's name in a listing.
func (t Type) String() string {
	return [...]string{"void", "int", "float", "fragment.a", "fragment.b", "fragment.c", "fragment.i", "int64", "float64"}[t]
}

// IsWide reports whether a value of the type has 64 bits.
func (t Type) IsWide() bool { return t == Int64 || t == Float64 }

func (t Type) bits() int {
	if t.IsWide() {
		return 64
	}
	return 32
}

// IsFloat reports whether the type is a float of either width.
func (t Type) IsFloat() bool { return t == Float || t == Float64 }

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

	I64
	F64

	// These are fragments of integers. A CPU's may lie anywhere in any buffer, and only a CPU has U8A; see [Shape.LinesOf].
	U8A
	I8B
	I32C

	// These fragments can only be loaded.
	I8A
	F16AT // transposed: K lines of M

	// So can these broadcasts, which have one line and a Stride of 0. Element (m, n) is the line's value m, or its value n.
	F32M
	I32M
	F32N
	I32N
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
	I64:  {"i64", 8, Int64, anyInt},
	F64:  {"f64", 8, Float64, anyInt},
	U8A:  {"u8a", 1, FragmentA, anyInt},
	I8B:  {"i8b", 1, FragmentB, anyInt},
	I32C: {"i32c", 4, FragmentI, anyInt},

	I8A:   {"i8a", 1, FragmentA, anyInt},
	F16AT: {"f16at", 2, FragmentA, anyInt},
	F32M:  {"f32m", 4, FragmentC, anyInt},
	I32M:  {"i32m", 4, FragmentI, anyInt},
	F32N:  {"f32n", 4, FragmentC, anyInt},
	I32N:  {"i32n", 4, FragmentI, anyInt},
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
	OpSub // not of an Int, which adds a multiple of -1
	OpMul
	OpDiv // an Int truncates, and a / 0 is 0; an Int64 has none
	OpRem // a - a/b*b
	OpMin // a if a < b, else b
	OpMax // a if a > b, else b
	OpFMA // a*b + c, rounded once
	OpSqrt
	OpIfLess // c if a < b, else d; all four have one width

	OpAnd
	OpOr
	OpXor
	OpShl // 0 unless b is from 0 to 31, or to 63 for an Int64, whose b is an Int64 or a constant Int
	OpShr // likewise; shifts zeros in

	OpFloat // the nearest float
	OpRound // the nearest int32, or 0 for a NaN
	OpCast  // the same bits as the other type of that width

	OpShuffle // a from the lane whose number is this one's XOR Imm
	OpPack    // the low bytes of a, b, c and d, a lowest
	OpDot4    // c + the four products of a's and b's bytes; b's are signed, and a's if Imm is 1
	OpPairs   // those products added in pairs, as two int16 that must not overflow
	OpAdd16   // adds each int16 half
	OpWiden   // Imm times the sum of a's two int16 halves
	OpLookup  // the entry of Table that is nearest to a; if Imm is 1, the entries of a's four bytes, which must exist

	OpMMA // c + the matrix product of a and b, in the kernel's Matrix shape; of bytes if c is a FragmentI, and else in the device's order

	OpConvert  // a as the node's Type, of the other width: an Int's sign is extended, an Int64 cut, and a Float64 rounded
	OpJoin     // the Int64 whose low word is a and whose high word is b
	OpPopCount // how many of a's bits are 1

	// These work on each four lanes apart.
	OpZip  // half of a's lanes and half of b's, in turns; see [ZipUpper] and [ZipPairs]
	OpDot8 // in lane 2i+j, c + the eight products of the signed bytes in half i of a and half j of b

	// Only a GPU's lane program has these.
	OpHalves // a and b as two f16, a lowest; a driver may round them either way
	OpPost   // OpStore of an I32 to scratch, at any time up to the next barrier: until then no lane may touch those bytes
)

// classes has the types that each letter of a signature may stand for. It stands for the same one wherever it recurs.
var classes = [128][]Type{
	'i': {Int}, 'l': {Int64}, 'f': {Float}, 'z': {Int, Int64}, 'r': {Float, Float64},
	's': {Float, Float64, Int64}, 'd': {Int, Float, Float64},
	't': {Int, Float, Int64, Float64}, 'u': {Int, Float, Int64, Float64},
	'A': {FragmentA}, 'B': {FragmentB}, 'C': {FragmentC}, 'I': {FragmentI}, 'S': {FragmentC, FragmentI},
}

// conversions has what [OpConvert] can make of each type, and casts what [OpCast] does make.
var (
	conversions = map[Type][]Type{Int: {Int64, Float64}, Int64: {Int}, Float: {Float64}, Float64: {Float}}
	casts       = map[Type]Type{Int: Float, Float: Int, Int64: Float64, Float64: Int64}
)

// A signature spells the argument types, then ':' and the result's. A letter is one of the [classes], or e for the
// element's type. [typeOf] knows the results that are left as ?.
var ops = [...]struct{ name, signature string }{
	OpConst: {"const", ""}, OpParam: {"param", ""}, OpLane: {"lane", ":i"}, OpBase: {"base", ":i"},
	OpIndex: {"index", ""}, OpCarried: {"carried", ""}, OpResult: {"result", ""}, OpLoop: {"loop", ""},

	OpLoad: {"load", "i:e"}, OpStore: {"store", "ie:"}, OpPrefetch: {"prefetch", "i:"},
	OpLoadIf: {"loadif", "ii:e"}, OpStoreIf: {"storeif", "iei:"},
	OpBarrier: {"barrier", ":"}, OpAssume: {"assume", "tt:"},

	OpAdd: {"add", "tt:t"}, OpSub: {"sub", "ss:s"}, OpMul: {"mul", "tt:t"}, OpDiv: {"div", "dd:d"},
	OpRem: {"rem", "ii:i"}, OpMin: {"min", "tt:t"}, OpMax: {"max", "tt:t"}, OpFMA: {"fma", "rrr:r"},
	OpSqrt: {"sqrt", "r:r"}, OpIfLess: {"ifless", "ttuu:u"},

	OpAnd: {"and", "zz:z"}, OpOr: {"or", "zz:z"}, OpXor: {"xor", "zz:z"}, OpShl: {"shl", "zz:z"}, OpShr: {"shr", "zz:z"},

	OpFloat: {"float", "i:f"}, OpRound: {"round", "f:i"}, OpCast: {"cast", "t:?"},

	OpShuffle: {"shuffle", "t:t"}, OpPack: {"pack", "iiii:i"}, OpDot4: {"dot4", "iii:i"},
	OpPairs: {"pairs", "ii:i"}, OpAdd16: {"add16", "ii:i"}, OpWiden: {"widen", "i:i"}, OpLookup: {"lookup", "i:i"},

	OpMMA: {"mma", "ABS:S"},

	OpConvert: {"convert", "t:?"}, OpJoin: {"join", "ii:l"}, OpPopCount: {"popcount", "z:z"},

	OpZip: {"zip", "ii:i"}, OpDot8: {"dot8", "iii:i"},

	OpHalves: {"halves", "ff:i"}, OpPost: {"post", "ie:"},
}

// elementwise has the signatures of the ops that also work on fragments of sums.
var elementwise = map[Op]string{OpAdd: "SS:S", OpMul: "SS:S", OpFMA: "CCC:C", OpFloat: "I:C"}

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
func (op Op) Stores() bool { return op == OpStore || op == OpStoreIf || op == OpPost }

// isArithmetic reports whether the op's result follows from its own lane's arguments alone, as [evaluate] gives it.
func (op Op) isArithmetic() bool {
	return op >= OpAdd && op != OpShuffle && op != OpMMA && op != OpZip && op != OpDot8 && op != OpPost
}
