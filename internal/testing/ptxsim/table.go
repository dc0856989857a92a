package ptxsim

import (
	"fmt"
	"math/bits"
	"strings"

	"github.com/crown/crown/internal/compiler/half"
)

// A row of the table is an instruction: its spellings, its signature and what it does to a warp.
//
// In a signature, the results stand before "=". The letters are
//
//	p  a predicate       h  16 bits       n  16 or 32 bits, not a float       w  64 bits
//	i  a 32-bit integer  f  a float32     b  any 32 bits
//	[G], [S]  a global and a shared address       [P]  a parameter       L  a label       Z  zero       C  a copy's size
type row struct {
	names, signature string
	run              func(c call)
}

// Each row calls a small loop with a literal or named function, so that the compiler makes one tight loop of the two.
var table = []row{
	// 9.7.1, integer arithmetic.
	{"add.s32 add.u32", "i=i,i", func(c call) { c.two(func(a, b uint32) uint32 { return a + b }) }},
	{"sub.s32 sub.u32", "i=i,i", func(c call) { c.two(func(a, b uint32) uint32 { return a - b }) }},
	{"add.s64 add.u64", "w=w,w", call.addWide},
	{"mul.lo.s32 mul.lo.u32", "i=i,i", func(c call) { c.two(func(a, b uint32) uint32 { return a * b }) }},
	{"mad.lo.s32 mad.lo.u32", "i=i,i,i", func(c call) { c.three(func(a, b, c uint32) uint32 { return a*b + c }) }},
	{"mul.wide.s32", "w=i,i", func(c call) { c.widen(func(a, b uint32) int64 { return int64(int32(a)) * int64(int32(b)) }) }},
	{"div.u32", "i=i,i", func(c call) { c.divide(func(a, b uint32) uint32 { return a / b }) }},
	{"rem.u32", "i=i,i", func(c call) { c.divide(func(a, b uint32) uint32 { return a % b }) }},
	{"min.s32", "i=i,i", func(c call) { c.two(func(a, b uint32) uint32 { return uint32(min(int32(a), int32(b))) }) }},
	{"max.s32", "i=i,i", func(c call) { c.two(func(a, b uint32) uint32 { return uint32(max(int32(a), int32(b))) }) }},
	{"popc.b32", "i=b", func(c call) { c.one(func(a uint32) uint32 { return uint32(bits.OnesCount32(a)) }) }},
	{"bfe.u32", "i=i,i,i", func(c call) { c.three(func(a, at, n uint32) uint32 { return a >> uint8(at) & (1<<uint8(n) - 1) }) }},
	{"bfe.s32", "i=i,i,i", func(c call) { c.three(signedField) }},
	{"dp4a.u32.s32", "i=i,i,i", func(c call) { c.dot(0) }},
	{"dp4a.s32.s32", "i=i,i,i", func(c call) { c.dot(1) }},

	// 9.7.3, floats. Without .rn, ptxas may fuse a product with a sum, so those spellings are left out.
	{"add.rn.f32", "f=f,f", func(c call) { c.two(func(a, b uint32) uint32 { return raw(float(a) + float(b)) }) }},
	{"sub.rn.f32", "f=f,f", func(c call) { c.two(func(a, b uint32) uint32 { return raw(float(a) - float(b)) }) }},
	{"mul.rn.f32", "f=f,f", func(c call) { c.two(func(a, b uint32) uint32 { return raw(float(a) * float(b)) }) }},
	{"div.rn.f32", "f=f,f", func(c call) { c.two(func(a, b uint32) uint32 { return raw(float(a) / float(b)) }) }},
	{"fma.rn.f32", "f=f,f,f", call.mulAdd},
	{"sqrt.rn.f32", "f=f", func(c call) { c.one(squareRoot) }},

	// 9.7.6, selection. The comparisons are made by comparisons().
	{"selp.b32", "b=b,b,p", call.choose},
	{"selp.s32 selp.u32", "i=i,i,p", call.choose},
	{"selp.f32", "f=f,f,p", call.choose},

	// 9.7.8, logic. A shift by more than 32 acts as one by 32, as in Go.
	{"and.b32", "b=b,b", func(c call) { c.two(func(a, b uint32) uint32 { return a & b }) }},
	{"or.b32", "b=b,b", func(c call) { c.two(func(a, b uint32) uint32 { return a | b }) }},
	{"xor.b32", "b=b,b", func(c call) { c.two(func(a, b uint32) uint32 { return a ^ b }) }},
	{"shl.b32", "b=b,i", func(c call) { c.two(func(a, n uint32) uint32 { return a << n }) }},
	{"shr.u32", "i=i,i", func(c call) { c.two(func(a, n uint32) uint32 { return a >> n }) }},

	// 9.7.9, moves and conversions. Above its 16 bits a narrow register holds anything, so its readers cut it.
	// Loads and stores are made by accesses().
	{"mov.b16", "h=h", call.move},
	{"mov.b32", "b=b", call.move},
	{"mov.u32 mov.s32", "i=i", call.move},
	{"mov.f32", "f=f", call.move},
	{"mov.b64 mov.u64 cvta.to.global.u64", "w=w", call.move},
	{"mov.b32", "{h,h}=b", call.unpack},
	{"mov.b32", "b={h,h}", func(c call) { c.two(func(low, high uint32) uint32 { return low&0xffff | high<<16 }) }},
	{"ld.param.u64", "w=[P]", call.param},
	{"ld.param.u32 ld.param.s32", "i=[P]", call.param},
	{"ld.param.f32", "f=[P]", call.param},
	{"prmt.b32", "b=b,b,b", func(c call) { c.three(permute) }},
	{"shfl.sync.bfly.b32", "b=b,i,i,i", call.butterfly},
	{"cvt.s64.s32", "w=i", func(c call) { c.widen(func(a, _ uint32) int64 { return int64(int32(a)) }) }},
	{"cvt.u64.u32", "w=i", func(c call) { c.widen(func(a, _ uint32) int64 { return int64(a) }) }},
	{"cvt.u16.u32", "n=i", func(c call) { c.one(func(a uint32) uint32 { return a & 0xffff }) }},
	{"cvt.u32.u16", "i=n", func(c call) { c.one(func(a uint32) uint32 { return a & 0xffff }) }},
	{"cvt.rn.f32.s32", "f=i", func(c call) { c.one(func(a uint32) uint32 { return raw(float32(int32(a))) }) }},
	{"cvt.rni.s32.f32", "i=f", func(c call) { c.one(nearestInteger) }},
	{"cvt.f32.f16", "f=n", func(c call) { c.one(func(a uint32) uint32 { return raw(half.ToFloat32(uint16(a))) }) }},
	{"cvt.rn.f16.f32", "n=f", func(c call) { c.one(func(a uint32) uint32 { return uint32(half.FromFloat32(float(a))) }) }},
	{"cvt.rn.f16x2.f32", "b=f,f", func(c call) { c.two(twoHalves) }},
	{"cp.async.wait_all", "", call.waitForCopies},

	// 9.7.12 and 9.7.13, control.
	{"bra bra.uni", "L", call.branch},
	{"ret", "", call.exit},
	{"bar.sync", "Z", call.barrier},

	// 9.7.14.5.14, matrices.
	{mma8, "{f,f,f,f}={b,b},{b},{f,f,f,f}", func(c call) { c.multiply(1) }},
	{mma16, "{f,f,f,f}={b,b,b,b},{b,b},{f,f,f,f}", func(c call) { c.multiply(2) }},
	{mmaBytes16, "{i,i,i,i}={b,b},{b},{i,i,i,i}", func(c call) { c.multiplyBytes(1) }},
	{mmaBytes32, "{i,i,i,i}={b,b,b,b},{b,b},{i,i,i,i}", func(c call) { c.multiplyBytes(2) }},
}

const (
	mma8  = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
	mma16 = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"

	mmaBytes16 = "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32"
	mmaBytes32 = "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
)

// needs has the instructions that sm_75 or its first version of PTX lacks, by the start of their names.
var needs = map[string]struct{ target, version int }{
	"ldmatrix": {75, 65}, mma8: {75, 65},
	mma16: {80, 70}, mmaBytes16: {80, 70}, mmaBytes32: {80, 70}, "cp.async": {80, 70}, "cvt.rn.f16x2": {80, 70},
}

// A form is one spelling of a row, ready for the parser.
type form struct {
	run func(c call)
	access
	name            string
	shape           string // as parser.operands gives it
	letters         string // one for each operand
	written         int    // how many of those are results
	masked          bool   // run itself leaves idle lanes alone
	target, version int
}

// forms holds the forms of each name.
var forms = map[string][]*form{}

func init() {
	for _, r := range append(comparisons(), table...) {
		define(r, access{})
	}
	accesses()
}

func define(r row, a access) {
	for name := range strings.FieldsSeq(r.names) {
		f := &form{run: r.run, access: a, name: name, masked: a.size > 0 || strings.HasPrefix(r.signature, "p=")}
		for _, c := range r.signature {
			switch c {
			case '=':
				f.shape, f.written = f.shape+",", len(f.letters)
			case ',', '{', '}', '[', ']':
				f.shape += string(c)
			default:
				f.shape, f.letters = f.shape+"x", f.letters+string(c)
			}
		}
		for prefix, need := range needs {
			if strings.HasPrefix(name, prefix) {
				f.target, f.version = need.target, need.version
			}
		}
		forms[name] = append(forms[name], f)
	}
}

// comparisons returns the rows of setp (9.7.6.2). All are ordered, so even ne is false of a NaN.
func comparisons() (rows []row) {
	for name, r := range map[string]relation{
		"lt": {1, 0, 0}, "le": {1, 1, 0}, "eq": {0, 1, 0}, "ge": {0, 1, 1}, "gt": {0, 0, 1}, "ne": {1, 0, 1},
	} {
		rows = append(rows,
			row{"setp." + name + ".s32", "p=i,i", func(c call) { c.compare(r, func(a uint32) float64 { return float64(int32(a)) }) }},
			row{"setp." + name + ".u32", "p=i,i", func(c call) { c.compare(r, func(a uint32) float64 { return float64(a) }) }},
			row{"setp." + name + ".f32", "p=f,f", func(c call) { c.compare(r, func(a uint32) float64 { return float64(float(a)) }) }})
	}
	return rows
}

// accesses defines ld (9.7.9.8), ld.global.nc (9.7.9.9), st (9.7.9.11), cp.async (9.7.9.25.3) and ldmatrix (9.7.14.5.15).
func accesses() {
	define(row{"cp.async.ca.shared.global cp.async.cg.shared.global", "[S],[G],C", call.copyAsync}, access{space: shared, size: 16, stores: true})
	vector := func(letter string, n int) string { return "{" + strings.Repeat(letter+",", n-1) + letter + "}" }
	for n, suffix := range map[int]string{1: "", 2: ".v2", 4: ".v4"} {
		for kind, element := range map[string]struct {
			letter string
			bytes  int
		}{
			".u8": {"n", 1}, ".b8": {"n", 1}, ".u16": {"n", 2}, ".b16": {"n", 2},
			".u32": {"i", 4}, ".s32": {"i", 4}, ".b32": {"b", 4}, ".f32": {"f", 4},
		} {
			data := element.letter
			if n > 1 {
				data = vector(data, n)
			}
			for s, address := range [spaces]string{global: "[G]", shared: "[S]"} {
				a := access{space: space(s), size: n * element.bytes, element: element.bytes}
				load, store := a, a
				store.stores = true
				define(row{"ld." + spaceNames[s] + suffix + kind, data + "=" + address, call.load}, load)
				define(row{"st." + spaceNames[s] + suffix + kind, address + "," + data, call.store}, store)
				if load.cached = true; a.space == global {
					define(row{"ld.global.nc" + suffix + kind, data + "=" + address, call.load}, load)
				}
			}
		}
		for _, trans := range []string{"", ".trans"} {
			name := fmt.Sprintf("ldmatrix.sync.aligned.m8n8.x%d%s.shared.b16", n, trans)
			define(row{name, vector("b", n) + "=[S]", func(c call) { c.loadMatrices(trans != "") }}, access{space: shared, size: 16})
		}
	}
}
