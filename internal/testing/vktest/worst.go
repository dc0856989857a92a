package vktest

import (
	"encoding/binary"
	"math"
	"slices"
)

// Worst rewrites a shader so that any driver computes it as the least exact one that Vulkan allows, where the shader asks for
// no float controls:
//
//   - A quotient is two places off, and a square root three, in a direction that follows from its bits.
//   - A multiply-add rounds its product.
//   - A conversion to f16 truncates.
//   - Every subnormal operand and result, of f32 or f16, is zero.
//
// Sums and products still round to nearest, and what a matrix unit does is left alone.
func Worst(code []byte) []byte {
	words := make([]uint32, len(code)/4)
	_, _ = binary.Decode(code, binary.LittleEndian, words) // they fit
	const header, bound = 5, 3
	m := &module{next: words[bound], types: map[uint32]instruction{}, typeOf: map[uint32]uint32{}, constants: map[uint32]uint32{}}
	var all []instruction
	for rest := words[header:]; len(rest) > 0; rest = rest[rest[0]>>16:] {
		all = append(all, append(instruction{rest[0] & 0xffff}, rest[1:rest[0]>>16]...))
	}
	types, function := slices.IndexFunc(all, instruction.isType), slices.IndexFunc(all, func(i instruction) bool { return i[0] == opFunction })
	m.read(all[types:])
	for _, i := range all[function:] {
		m.rewrite(i)
	}
	words = slices.Clone(words[:header])
	words[bound] = m.next
	annotations := slices.DeleteFunc(slices.Clone(all[:types]), func(i instruction) bool { return i[0] == opDecorate && i[2] == noContraction })
	for _, i := range slices.Concat(annotations, m.decorations, all[types:function], m.globals, m.code) {
		words = append(append(words, uint32(len(i))<<16|i[0]), i[1:]...)
	}
	code, _ = binary.Append(nil, binary.LittleEndian, words)
	return code
}

// The numbers of SPIR-V and of GLSL.std.450.
const (
	opExtInst, opTypeVoid, opTypeBool, opTypeInt, opTypeFloat, opTypeVector = 12, 19, 20, 21, 22, 23
	opConstant, opFunction, opDecorate, noContraction                       = 43, 54, 71, 42
	opCompositeConstruct, opCompositeExtract, opCopyObject                  = 80, 81, 83
	opFConvert, opBitcast, opIAdd, opFAdd, opFSub, opIMul, opFMul, opFDiv   = 115, 124, 128, 129, 131, 132, 133, 136
	opSelect, opULessThan, opFOrdEqual, opFUnordGreaterThanEqual            = 169, 176, 180, 191
	opBitwiseOr, opBitwiseAnd                                               = 197, 199

	glslSqrt, glslFma, glslPackHalf2x16, glslUnpackHalf2x16 = 31, 50, 58, 62
)

const sign, infinity, leastNormal = 1 << 31, 0xff << 23, 1 << 23

// An instruction is an opcode and its operands.
type instruction []uint32

func (i instruction) isType() bool { return i[0] >= opTypeVoid && i[0] <= opTypeVector }

type module struct {
	next                       uint32 // id
	decorations, globals, code []instruction

	types                map[uint32]instruction
	typeOf               map[uint32]uint32 // of the values
	constants            map[uint32]uint32 // by their bits
	word, float, boolean uint32
	flushed              []bool // by id
}

// read notes the types. The emitter declares all three that the rewriting needs.
func (m *module) read(all []instruction) {
	for _, i := range all {
		switch {
		case i.isType():
			m.types[i[1]] = i
		case len(i) > 2 && m.types[i[1]] != nil && m.typeOf[i[2]] == 0:
			m.typeOf[i[2]] = i[1]
		}
		switch {
		case i[0] == opTypeBool:
			m.boolean = i[1]
		case i[0] == opTypeInt && i[2] == 32 && i[3] == 0:
			m.word = i[1]
		case i[0] == opTypeFloat && i[2] == 32:
			m.float = i[1]
		}
	}
	m.flushed = make([]bool, m.next)
}

func (m *module) emit(op, typ uint32, operands ...uint32) uint32 {
	m.next++
	m.add(append(instruction{op, typ, m.next - 1}, operands...))
	return m.next - 1
}

// add keeps the real driver from fusing or regrouping any arithmetic.
func (m *module) add(i instruction) {
	m.code = append(m.code, i)
	if slices.Contains([]uint32{opFAdd, opFSub, opFMul, opFDiv}, i[0]) {
		m.decorations = append(m.decorations, instruction{opDecorate, i[2], noContraction})
	}
}

func (m *module) constant(bits uint32) uint32 {
	if m.constants[bits] == 0 {
		m.constants[bits], m.globals = m.next, append(m.globals, instruction{opConstant, m.word, m.next, bits})
		m.next++
	}
	return m.constants[bits]
}

func (m *module) with(op, v, bits uint32) uint32 { return m.emit(op, m.word, v, m.constant(bits)) }

func (m *module) ifBelow(v, limit, yes, no uint32) uint32 {
	return m.emit(opSelect, m.word, m.emit(opULessThan, m.boolean, v, m.constant(limit)), yes, no)
}

// onBits applies a function to a float's bits.
func (m *module) onBits(v uint32, f func(bits, magnitude uint32) uint32) uint32 {
	bits := m.emit(opBitcast, m.word, v)
	return m.emit(opBitcast, m.float, f(bits, m.with(opBitwiseAnd, bits, sign-1)))
}

// flushBelow makes zero of a float whose magnitude has lesser bits.
func (m *module) flushBelow(least, v uint32) uint32 {
	return m.onBits(v, func(bits, magnitude uint32) uint32 {
		return m.ifBelow(magnitude, least, m.with(opBitwiseAnd, bits, sign), bits)
	})
}

func (m *module) flush(v uint32) uint32 {
	if int(v) < len(m.flushed) && m.flushed[v] {
		return v
	}
	return m.flushBelow(leastNormal, v)
}

// nudge moves a float by so many places, unless it is at either end of the range.
func (m *module) nudge(v, places uint32) uint32 {
	const golden = 0x9e3779b1
	return m.onBits(v, func(bits, magnitude uint32) uint32 {
		moved := m.emit(opIAdd, m.word, bits, m.ifBelow(m.with(opIMul, bits, golden), sign, m.constant(places), m.constant(-places)))
		return m.ifBelow(magnitude, leastNormal, bits, m.ifBelow(magnitude, infinity-places, moved, bits))
	})
}

var leastNormalHalf, greatestHalf = math.Float32bits(0x1p-14), math.Float32bits(65504)

// truncate returns the next f16 towards zero, as an f32.
func (m *module) truncate(v uint32) uint32 {
	return m.onBits(m.flushBelow(leastNormalHalf, v), func(bits, magnitude uint32) uint32 {
		greatest := m.with(opBitwiseOr, m.with(opBitwiseAnd, bits, sign), greatestHalf)
		return m.ifBelow(magnitude, greatestHalf, m.with(opBitwiseAnd, bits, 1<<32-1<<13), m.ifBelow(magnitude, infinity, greatest, bits))
	})
}

func (m *module) flushHalf(v uint32) uint32 { return m.flushBelow(leastNormalHalf, v) }

// floats is the number of f32s in a type.
func (m *module) floats(typ uint32) uint32 {
	if t := m.types[typ]; t != nil && t[0] == opTypeVector && t[2] == m.float {
		return t[3]
	} else if typ == m.float {
		return 1
	}
	return 0
}

// each applies a function to an f32, or to those of a vector.
func (m *module) each(typ, v uint32, f func(uint32) uint32) uint32 {
	if typ == m.float {
		return f(v)
	}
	var parts []uint32
	for i := range m.floats(typ) {
		parts = append(parts, f(m.emit(opCompositeExtract, m.float, v, i)))
	}
	return m.emit(opCompositeConstruct, typ, parts...)
}

func (m *module) rewrite(i instruction) {
	if v := m.worse(i); v != 0 {
		m.add(instruction{opCopyObject, i[1], i[2], v})
		m.flushed[i[2]] = true
	} else {
		m.add(i)
	}
}

// worse emits what takes the place of an instruction, and returns its result. That is 0 if the instruction stays.
func (m *module) worse(i instruction) uint32 {
	op, extended := i[0], uint32(0)
	if op == opExtInst {
		extended = i[4]
	}
	switch {
	case (op == opFAdd || op == opFSub || op == opFMul) && i[1] == m.float:
		return m.flush(m.emit(op, m.float, m.flush(i[3]), m.flush(i[4])))
	case op == opFDiv && i[1] == m.float:
		return m.flush(m.nudge(m.emit(op, m.float, m.flush(i[3]), m.flush(i[4])), 2))
	case op >= opFOrdEqual && op <= opFUnordGreaterThanEqual && m.typeOf[i[3]] == m.float:
		return m.emit(op, i[1], m.flush(i[3]), m.flush(i[4]))
	case extended == glslSqrt && i[1] == m.float:
		return m.nudge(m.emit(op, m.float, i[3], extended, m.flush(i[5])), 3)
	case extended == glslFma && i[1] == m.float:
		product := m.flush(m.emit(opFMul, m.float, m.flush(i[5]), m.flush(i[6])))
		return m.flush(m.emit(opFAdd, m.float, product, m.flush(i[7])))
	case op == opFConvert && m.floats(i[1]) > 0, extended == glslUnpackHalf2x16:
		return m.each(i[1], m.emit(op, i[1], i[3:]...), m.flushHalf)
	case op == opFConvert && m.floats(m.typeOf[i[3]]) > 0:
		return m.emit(op, i[1], m.each(m.typeOf[i[3]], i[3], m.truncate))
	case extended == glslPackHalf2x16:
		return m.emit(op, i[1], i[3], extended, m.each(m.typeOf[i[5]], i[5], m.truncate))
	}
	return 0
}
