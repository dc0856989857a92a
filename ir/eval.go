package ir

import (
	"fmt"
	"math"

	"github.com/crown/crown/internal/compiler/fused"
)

// evaluate is the meaning of each arithmetic op, on one lane's bits.
func evaluate(n *Node, args *[4]uint32) (uint32, error) {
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

func choose(first bool, a, b uint32) uint32 {
	if first {
		return a
	}
	return b
}
