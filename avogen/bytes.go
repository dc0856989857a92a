package avogen

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	avo "github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// appendInstruction appends the bytes of any instruction but a branch.
func appendInstruction(code []byte, in *avo.Instruction) ([]byte, error) {
	for _, form := range encodings[in.Opcode] {
		f := fields{encoding: form, reg: int(form.digit)}
		if f.fill(in) {
			return f.appendTo(code), nil
		}
	}
	return code, fmt.Errorf("the encoder lacks this form of %s", in.OpcodeWithSuffixes())
}

// fields is an instruction's operands, each in the place that an encoding gives it. Registers are their numbers.
type fields struct {
	encoding
	reg, vvvv, mask int
	rm              int // a register, or the base of an address
	index           int
	displacement    int

	hasRM, memory, indexed bool
	broadcast, zeroing     bool
	needsEVEX              bool
	vectorBytes            int // of the widest vector register

	immediate      int64
	immediateBytes int
}

// fill reports whether the encoding fits the instruction.
func (f *fields) fill(in *avo.Instruction) bool {
	if len(in.Operands) != len(f.operands) {
		return false
	}
	for i, o := range in.Operands {
		if !f.place(f.operands[i], o) {
			return false
		}
	}
	for _, suffix := range in.Suffixes {
		switch {
		case suffix == "BCST" && f.memory:
			f.broadcast, f.needsEVEX = true, true
		case suffix == "Z" && f.mask != 0:
			f.zeroing = true
		default:
			return false
		}
	}
	return !f.needsEVEX || f.scheme&evex != 0
}

func (f *fields) place(role byte, o operand.Op) bool {
	switch o := o.(type) {
	case reg.Physical:
		return f.placeRegister(role, o)
	case operand.Mem:
		return (role == 'm' || role == 'a' || role == 's') && f.placeAddress(o, role == 's')
	case operand.U8:
		return f.placeNumber(role, int64(o))
	case operand.U32:
		return f.placeNumber(role, int64(o))
	case operand.U64:
		return f.placeNumber(role, int64(o))
	case operand.I32:
		return f.placeNumber(role, int64(o))
	case operand.I64:
		return f.placeNumber(role, int64(o))
	}
	return false
}

func (f *fields) placeRegister(role byte, r reg.Physical) bool {
	n, kind := int(r.PhysicalIndex()), r.Kind()
	if wantsScalar := f.scheme == 0 || role == 'g'; wantsScalar != (kind == reg.KindGP) {
		return false
	}
	if kind == reg.KindVector {
		f.vectorBytes = max(f.vectorBytes, int(r.Size()))
	}
	f.needsEVEX = f.needsEVEX || n >= 16 || f.vectorBytes == 64 || kind == reg.KindOpmask
	switch role {
	case 'r':
		f.reg = n
	case 'm', 'g':
		f.rm, f.hasRM = n, true
	case 'o':
		f.rm, f.opcode = n, f.opcode|byte(n&7)
	case 'v':
		f.vvvv = n
	case 'k':
		f.mask = n
	case 'x':
		f.immediate, f.immediateBytes = int64(n<<4), 1
	default:
		return false
	}
	return true
}

const (
	stackPointer = 4 // which in ModRM.rm calls for a SIB byte, and in SIB.index means none
	framePointer = 5 // which as a base always has a displacement
)

func (f *fields) placeAddress(m operand.Mem, vectorIndex bool) bool {
	f.hasRM, f.memory, f.displacement = true, true, m.Disp
	if m.Base == reg.FramePointer { // The arguments of a function with no frame follow its return address.
		f.rm, f.displacement = stackPointer, m.Disp+8
		return m.Index == nil
	}
	base, ok := m.Base.(reg.Physical)
	if !ok || base.Kind() != reg.KindGP || m.Disp < math.MinInt32 || m.Disp > math.MaxInt32 {
		return false
	}
	f.rm = int(base.PhysicalIndex())
	if m.Index == nil {
		return !vectorIndex
	}
	index, ok := m.Index.(reg.Physical)
	if !ok || vectorIndex != (index.Kind() == reg.KindVector) || m.Scale != 1 {
		return false
	}
	f.index, f.indexed = int(index.PhysicalIndex()), true
	return vectorIndex || f.index != stackPointer
}

func (f *fields) placeNumber(role byte, n int64) bool {
	var fits bool
	f.immediate = n
	switch role {
	case '1':
		fits = n == 1
	case 'b':
		f.immediateBytes, fits = 1, n == int64(int8(n))
	case 'i':
		f.immediateBytes, fits = 1, n == int64(uint8(n))
	case 'd':
		f.immediateBytes, fits = 4, n == int64(int32(n))
	case 'u':
		f.immediateBytes, fits = 4, n == int64(uint32(n))
	case 'q':
		f.immediateBytes, fits = 8, true
	}
	return fits
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (f *fields) appendTo(code []byte) []byte {
	unit := 1
	switch {
	case f.scheme == 0:
		code = f.appendREX(code)
	case f.scheme == evex || f.needsEVEX:
		code, unit = f.appendEVEX(code), f.memoryBytes()
	default:
		f.wide = f.wide && !f.onlyEVEXWide
		code = f.appendVEX(code)
	}
	code = append(code, f.opcode)
	if f.hasRM {
		code = f.appendModRM(code, unit)
	}
	for i := range f.immediateBytes {
		code = append(code, byte(f.immediate>>(8*i)))
	}
	return code
}

func (f *fields) memoryBytes() int {
	switch {
	case f.broadcast:
		return 4 << bit(f.wide)
	case f.size > 0:
		return f.size
	}
	return f.vectorBytes >> -f.size
}

// rxb is the fourth bits of the numbers in ModRM.reg, SIB.index and ModRM.rm.
func (f *fields) rxb() int { return f.reg>>3&1<<2 | f.index>>3&1<<1 | f.rm>>3&1 }

// pp is the prefix as VEX and EVEX abbreviate it.
func (f *fields) pp() int { return slices.Index([]byte{0, 0x66, 0xf3, 0xf2}, f.prefix) }

func (f *fields) appendREX(code []byte) []byte {
	if f.prefix != 0 {
		code = append(code, f.prefix)
	}
	// Without a REX prefix, the byte registers 4 to 7 are AH, CH, DH and BH.
	if rex := bit(f.wide)<<3 | f.rxb(); rex != 0 || f.byteReg && f.reg >= 4 {
		code = append(code, byte(0x40|rex))
	}
	if f.table == map0F {
		code = append(code, 0x0f)
	}
	return code
}

func (f *fields) appendVEX(code []byte) []byte {
	last := ^f.vvvv&15<<3 | f.vectorBytes/32<<2 | f.pp()
	if f.table == map0F && !f.wide && f.rxb()&3 == 0 {
		return append(code, 0xc5, byte(^f.rxb()&4<<5|last))
	}
	return append(code, 0xc4, byte(^f.rxb()&7<<5)|f.table, byte(bit(f.wide)<<7|last))
}

func (f *fields) appendEVEX(code []byte) []byte {
	rxb := f.rxb() | f.rm>>4<<1 // X has the fifth bit of a register in ModRM.rm.
	return append(code, 0x62,
		byte(^rxb&7<<5|^f.reg&16)|f.table,
		byte(bit(f.wide)<<7|^f.vvvv&15<<3|1<<2|f.pp()),
		byte(bit(f.zeroing)<<7|f.vectorBytes/32<<5|bit(f.broadcast)<<4|^(f.vvvv|f.index)&16>>1|f.mask))
}

// appendModRM also appends the SIB byte and the displacement, which counts in units if it is one byte.
func (f *fields) appendModRM(code []byte, unit int) []byte {
	const noDisplacement, oneByte, fourBytes, register = 0, 1, 2, 3
	mod, units := fourBytes, f.displacement/unit
	switch {
	case !f.memory:
		mod = register
	case f.displacement == 0 && f.rm&7 != framePointer:
		mod = noDisplacement
	case int(int8(units))*unit == f.displacement:
		mod = oneByte
	}
	switch head := mod<<6 | f.reg&7<<3; {
	case f.indexed:
		code = append(code, byte(head|stackPointer), byte(f.index&7<<3|f.rm&7))
	case f.memory && f.rm&7 == stackPointer:
		code = append(code, byte(head|stackPointer), stackPointer<<3|stackPointer)
	default:
		code = append(code, byte(head|f.rm&7))
	}
	switch mod {
	case oneByte:
		code = append(code, byte(units))
	case fourBytes:
		code = binary.LittleEndian.AppendUint32(code, uint32(f.displacement))
	}
	return code
}
