package avogen

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	avo "github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"

	"github.com/crown/crown/internal/compiler/machine"
	"github.com/crown/crown/internal/testing/testenv"
	"github.com/crown/crown/ir"
)

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// anyInst draws an instruction of the kinds that package machine selects, with any registers and awkward numbers.
func anyInst(r *rand.Rand, isa ISA) *machine.Inst {
	type operands = []machine.Operand
	register := func(c machine.Class) machine.Operand {
		return machine.Operand{Reg: machine.Reg{Class: c, N: r.IntN(forms(isa).Registers(c))}}
	}
	v, s := func() machine.Operand { return register(machine.Vector) }, func() machine.Operand { return register(machine.Scalar) }
	number := func() machine.Operand {
		return machine.Operand{Imm: oneOf[int64](r, 0, 1, -1, 3, 127, 128, -128, -129)*oneOf[int64](r, 1, 1, 4, 8, 16, 32, 64, 1<<20) + oneOf[int64](r, 0, 0, 0, 1)}
	}
	memory := func(uniform bool, elems ...ir.Elem) machine.Operand {
		return machine.Operand{Reg: oneOf(r, s().Reg, s().Reg, machine.Args), Imm: number().Imm, Memory: true, Uniform: uniform, Elem: oneOf(r, elems...)}
	}
	wide := machine.Operand{Imm: oneOf[int64](r, math.MaxInt32, 1<<31, 1<<32-1, 1<<32, math.MinInt32, math.MinInt32-1, r.Int64())}
	count := machine.Operand{Imm: oneOf[int64](r, 1, 2, 31)}
	move := func(dst machine.Operand, src ...machine.Operand) *machine.Inst {
		return &machine.Inst{Kind: machine.Move, Dst: dst, Src: operands{oneOf(r, src...)}, Temp: v().Reg}
	}
	keys := slices.SortedFunc(maps.Keys(simpleOps), func(a, b opKey) int { return cmp.Or(cmp.Compare(a.op, b.op), cmp.Compare(a.typ, b.typ)) })
	key, sum, total := oneOf(r, keys...), v(), s()
	simple := &machine.Inst{Op: key.op, Type: key.typ, Dst: v(), Src: operands{v(), v()}}
	if key.op == ir.OpSqrt || key.op == ir.OpRound || key.op == ir.OpFloat || key.op == ir.OpPopCount && isa.PopCount {
		simple.Src = simple.Src[:1]
	} else if key.op == ir.OpPopCount {
		simple.Src, simple.Temp = operands{simple.Dst, v(), v()}, v().Reg
	}
	conversion := oneOf(r, [2]ir.Type{ir.Int, ir.Int64}, [2]ir.Type{ir.Int, ir.Float64}, [2]ir.Type{ir.Float, ir.Float64})
	maskable := []ir.Elem{ir.F32}
	if isa.AVX512 {
		maskable = append(maskable, ir.F16, ir.U16, ir.I8, ir.U8)
	}
	distinct := r.Perm(forms(isa).Registers(machine.Vector))
	nth := func(i int) machine.Operand {
		return machine.Operand{Reg: machine.Reg{Class: machine.Vector, N: distinct[i]}}
	}
	in := oneOf(r, simple, simple, simple, simple,
		move(v(), v(), s(), number(), memory(true, ir.F32, ir.F64, ir.F16, ir.BF16, ir.I8), memory(false, 0, ir.F16, ir.BF16, ir.I8, ir.U8)),
		move(s(), s(), v(), number(), wide, memory(true, 0, ir.I32, ir.U16, ir.I8, ir.U8)),
		move(oneOf(r, memory(true, ir.F32, ir.F64), memory(false, 0, ir.F16, ir.U16, ir.U8)), v()),
		move(memory(true, 0, ir.I32, ir.U16, ir.U8), s()),
		&machine.Inst{Op: oneOf(r, ir.OpAdd, ir.OpMul, ir.OpAnd, ir.OpOr, ir.OpXor), Dst: total, Src: operands{total, oneOf(r, s(), number())}},
		&machine.Inst{Op: oneOf(r, ir.OpAdd, ir.OpMul), Dst: s(), Src: operands{s(), number()}},
		&machine.Inst{Op: ir.OpAdd, Dst: s(), Src: operands{s(), s()}},
		&machine.Inst{Op: oneOf(r, ir.OpShl, ir.OpShr), Dst: total, Src: operands{total, count}},
		&machine.Inst{Op: oneOf(r, ir.OpShl, ir.OpShr), Type: oneOf(r, ir.Int, ir.Int64), Dst: v(), Src: operands{v(), count}},
		&machine.Inst{Op: ir.OpFMA, Type: oneOf(r, ir.Float, ir.Float64), Dst: sum, Src: oneOf(r, operands{sum, v(), v()}, operands{v(), v(), sum})},
		&machine.Inst{Op: ir.OpDot4, Type: ir.Int, Dst: sum, Src: operands{v(), v(), sum}},
		&machine.Inst{Op: ir.OpIfLess, Type: oneOf(r, ir.Int, ir.Float, ir.Int64, ir.Float64), Dst: v(), Src: operands{v(), v(), v(), v()}, Temp: v().Reg},
		&machine.Inst{Op: ir.OpShuffle, Imm: int32(1 + r.IntN(isa.Target().Lanes-1)), Dst: v(), Src: operands{v()}},
		&machine.Inst{Op: ir.OpLookup, Dst: v(), Src: operands{v(), v()}},
		&machine.Inst{Op: ir.OpConst, Dst: v(), Src: operands{wide, number()}},
		&machine.Inst{Op: ir.OpIfLess, Dst: total, Src: operands{s(), oneOf(r, s(), number()), oneOf(r, s(), number()), total}},
		&machine.Inst{Op: ir.OpLoadIf, Dst: v(), Src: operands{memory(false, maskable...), v()}},
		&machine.Inst{Op: ir.OpLoadIf, Type: oneOf(r, ir.Float, ir.Float64), Dst: nth(0), Src: operands{memory(false, ir.F32), v(), nth(1), nth(0)}, Temp: nth(2).Reg},
		&machine.Inst{Op: ir.OpStoreIf, Dst: memory(false, maskable...), Src: operands{v(), v()}},
		&machine.Inst{Op: ir.OpConvert, Type: conversion[0], To: conversion[1], Imm: r.Int32N(2), Dst: v(), Src: operands{v()}},
		&machine.Inst{Op: ir.OpConvert, Type: conversion[1], To: conversion[0], Dst: v(), Src: operands{v(), v()}, Temp: v().Reg},
		&machine.Inst{Op: ir.OpLane, Dst: v()},
		&machine.Inst{Op: ir.OpPrefetch, Src: operands{memory(true, ir.U8)}},
		&machine.Inst{Kind: machine.Branch, Name: "top", Src: operands{s(), oneOf(r, s(), number())}},
	)
	if form := forms(isa).Form(in); len(form.Memory) > 0 && r.IntN(2) == 0 {
		if i := oneOf(r, form.Memory...); i < len(in.Src) && in.Src[i] != in.Dst && !in.Src[i].IsImm() {
			in.Src[i] = memory(form.Broadcast && r.IntN(2) == 0, ir.I32)
		}
	}
	return in
}

func TestEveryFormIsEncodedAsByGosAssembler(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var texts []string
	var got [][]byte
	unused := map[string]bool{}
	for name, rows := range encodings {
		for _, row := range rows {
			unused[name+" "+row.operands] = true
		}
	}
	for n := range 1000 {
		e := &encoder{ISA: ISA{AVX512: n%2 == 0, VNNI: true, PopCount: n%4 == 0}, function: avo.NewFunction(fmt.Sprint("f", n))}
		count := 1 + r.IntN(60) // so that branches both ways are about as long as a byte can say
		for i, top := 0, r.IntN(count); i < count; i++ {
			if i == top {
				e.encode(&machine.Inst{Kind: machine.Label, Name: "top"})
			}
			in := anyInst(r, e.ISA)
			if e.encode(in); e.err != nil {
				t.Fatalf("%v: %v", in, e.err)
			}
		}
		e.add(x86.VZEROUPPER())
		e.add(x86.RET())
		for _, in := range e.function.Instructions() {
			if at := slices.IndexFunc(encodings[in.Opcode], func(row encoding) bool { return (&fields{encoding: row}).fill(in) }); at >= 0 {
				delete(unused, in.Opcode+" "+encodings[in.Opcode][at].operands)
			}
		}
		text, err := e.print()
		if err != nil {
			t.Fatal(err)
		}
		texts, got = append(texts, text), append(got, e.layout.link())
	}
	want := testenv.GoAssemble(t, "amd64", strings.Join(texts, "\n"))
	for i := range got {
		if !bytes.Equal(got[i], want[i]) {
			t.Fatalf("%s\nis   %x\nwant %x", texts[i], got[i], want[i])
		}
	}
	if len(unused) > 0 {
		t.Errorf("no instruction took these forms: %q", slices.Sorted(maps.Keys(unused)))
	}
}

func TestAnUnknownFormIsAnError(t *testing.T) {
	at := operand.Mem{Base: reg.RBX}
	for _, in := range []*avo.Instruction{
		{Opcode: "VPSUBD", Operands: []operand.Op{reg.Y0, reg.Y1, reg.Y2}},
		{Opcode: "VPSLLD", Operands: []operand.Op{reg.X0, reg.Y1, reg.Y2}},
		{Opcode: "VPAND", Operands: []operand.Op{reg.Y0, reg.Y1, reg.Y17}},
		{Opcode: "VADDPS", Operands: []operand.Op{reg.Z0, reg.Z1, reg.K1, reg.Z2}},
		{Opcode: "VADDPS", Suffixes: []string{"RZ_SAE"}, Operands: []operand.Op{reg.Z0, reg.Z1, reg.Z2}},
		{Opcode: "MOVQ", Operands: []operand.Op{reg.X0, reg.RBX}},
		{Opcode: "ADDQ", Operands: []operand.Op{operand.I64(1 << 31), reg.RBX}},
		{Opcode: "LEAQ", Operands: []operand.Op{at.Idx(reg.RCX, 2), reg.RBX}},
		{Opcode: "VMOVUPS", Operands: []operand.Op{at.Offset(math.MaxInt), reg.Y0}},
	} {
		if code, err := appendInstruction(nil, in); err == nil {
			t.Errorf("%s %v became %x", in.Opcode, in.Operands, code)
		}
	}
}
