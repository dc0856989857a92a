package ir

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/crown/crown/internal/compiler/fused"
	"github.com/crown/crown/internal/compiler/half"
)

// evaluate is the meaning of each arithmetic op, on one lane's bits. Those above a value's width are 0.
func evaluate(n *Node, args *[4]uint64) (uint64, error) {
	switch from := n.Args[0].Type; {
	case n.Op == OpConvert:
		return convert(from, n.Type, args[0]), nil
	case n.Op == OpJoin:
		return args[0] | args[1]<<32, nil
	case from == Int64:
		return evaluateInt64(n.Op, args)
	case from == Float64:
		return evaluateFloat64(n.Op, args)
	}
	result, err := evaluate32(n, &[4]uint32{uint32(args[0]), uint32(args[1]), uint32(args[2]), uint32(args[3])})
	return uint64(result), err
}

func evaluate32(n *Node, args *[4]uint32) (uint32, error) {
	if n.Args[0].Type == Float {
		return evaluateFloat(n.Op, args)
	}
	a, b := int32(args[0]), int32(args[1])
	switch n.Op {
	case OpAdd:
		return uint32(a + b), nil
	case OpMul:
		return uint32(a * b), nil
	case OpDiv, OpRem:
		if b == 0 {
			return choose(n.Op == OpDiv, 0, args[0]), nil
		}
		return choose(n.Op == OpDiv, uint32(a/b), uint32(a%b)), nil
	case OpMin:
		return uint32(min(a, b)), nil
	case OpMax:
		return uint32(max(a, b)), nil
	case OpIfLess:
		return choose(a < b, args[2], args[3]), nil
	case OpAnd:
		return args[0] & args[1], nil
	case OpOr:
		return args[0] | args[1], nil
	case OpXor:
		return args[0] ^ args[1], nil
	case OpShl, OpShr:
		return choose(n.Op == OpShl, args[0]<<args[1], args[0]>>args[1]), nil
	case OpFloat:
		return math.Float32bits(float32(a)), nil
	case OpCast:
		return args[0], nil
	case OpPopCount:
		return uint32(bits.OnesCount32(args[0])), nil
	case OpLookup:
		return lookup(n, args[0])
	}
	return evaluatePacked(n, args)
}

func evaluateFloat(op Op, args *[4]uint32) (uint32, error) {
	a, b := math.Float32frombits(args[0]), math.Float32frombits(args[1])
	switch op {
	case OpAdd:
		a += b
	case OpSub:
		a -= b
	case OpMul:
		a *= b
	case OpDiv:
		a /= b
	case OpFMA:
		a = fused.MulAdd(a, b, math.Float32frombits(args[2]))
	case OpSqrt:
		a = float32(math.Sqrt(float64(a)))
	case OpMin:
		return choose(a < b, args[0], args[1]), nil
	case OpMax:
		return choose(a > b, args[0], args[1]), nil
	case OpIfLess:
		return choose(a < b, args[2], args[3]), nil
	case OpRound:
		if math.IsNaN(float64(a)) {
			return 0, nil
		}
		return uint32(int32(min(max(math.RoundToEven(float64(a)), math.MinInt32), math.MaxInt32))), nil
	case OpHalves:
		return uint32(half.FromFloat32(a)) | uint32(half.FromFloat32(b))<<16, nil
	case OpCast:
	default:
		return 0, fmt.Errorf("%v has no meaning for floats", op)
	}
	return math.Float32bits(a), nil
}

func evaluatePacked(n *Node, args *[4]uint32) (uint32, error) {
	a, b := args[0], args[1]
	pair := func(shift int) (sum int32) {
		for _, s := range [...]int{shift, shift + 8} {
			x := int32(uint8(a >> s))
			if n.Imm == 1 {
				x = int32(int8(x))
			}
			sum += x * int32(int8(b>>s))
		}
		return sum
	}
	halves := func(low, high int32) (uint32, error) {
		if low != int32(int16(low)) || high != int32(int16(high)) {
			return 0, fmt.Errorf("%v overflows an int16", n.Op)
		}
		return uint32(uint16(low)) | uint32(high)<<16, nil
	}
	switch n.Op {
	case OpPack:
		return a&0xff | b&0xff<<8 | args[2]&0xff<<16 | args[3]<<24, nil
	case OpDot4:
		return args[2] + uint32(pair(0)+pair(16)), nil
	case OpPairs:
		return halves(pair(0), pair(16))
	case OpAdd16:
		return halves(int32(int16(a))+int32(int16(b)), int32(a)>>16+int32(b)>>16)
	case OpWiden:
		return uint32((int32(int16(a)) + int32(a)>>16) * n.Imm), nil
	}
	return 0, fmt.Errorf("%v has no meaning for integers", n.Op)
}

func evaluateInt64(op Op, args *[4]uint64) (uint64, error) {
	a, b := args[0], args[1]
	switch op {
	case OpAdd:
		a += b
	case OpSub:
		a -= b
	case OpMul:
		a *= b
	case OpMin:
		a = uint64(min(int64(a), int64(b)))
	case OpMax:
		a = uint64(max(int64(a), int64(b)))
	case OpIfLess:
		a = choose(int64(a) < int64(b), args[2], args[3])
	case OpAnd:
		a &= b
	case OpOr:
		a |= b
	case OpXor:
		a ^= b
	case OpShl:
		a <<= b
	case OpShr:
		a >>= b
	case OpPopCount:
		a = uint64(bits.OnesCount64(a))
	case OpCast:
	default:
		return 0, fmt.Errorf("%v has no meaning for %v", op, Int64)
	}
	return a, nil
}

func evaluateFloat64(op Op, args *[4]uint64) (uint64, error) {
	a, b := math.Float64frombits(args[0]), math.Float64frombits(args[1])
	switch op {
	case OpAdd:
		a += b
	case OpSub:
		a -= b
	case OpMul:
		a *= b
	case OpDiv:
		a /= b
	case OpFMA:
		a = math.FMA(a, b, math.Float64frombits(args[2]))
	case OpSqrt:
		a = math.Sqrt(a)
	case OpMin:
		return choose(a < b, args[0], args[1]), nil
	case OpMax:
		return choose(a > b, args[0], args[1]), nil
	case OpIfLess:
		return choose(a < b, args[2], args[3]), nil
	case OpCast:
	default:
		return 0, fmt.Errorf("%v has no meaning for %v", op, Float64)
	}
	return math.Float64bits(a), nil
}

func convert(from, to Type, a uint64) uint64 {
	switch {
	case to == Int:
		return uint64(uint32(a))
	case to == Int64:
		return uint64(int32(a))
	case to == Float:
		return fromFloat(float32(math.Float64frombits(a)))
	case from == Int:
		return math.Float64bits(float64(int32(a)))
	}
	return math.Float64bits(float64(toFloat(a)))
}

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
